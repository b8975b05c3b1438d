"""An analysis as tables of text, for the terminal and for the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from regretless.analysis.differences import Difference
from regretless.analysis.explanation import p_value, reference, subject
from regretless.analysis.findings import Effect
from regretless.analysis.result import Analysis
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style, percentages

TITLES = {
    "segments": "Best action per segment",
    "tree": "Policy tree",
    "flexible": "Flexible model",
}
_FINDINGS = {1: "Rises", -1: "Falls", 0: "No change shown"}


class FigureTable(NamedTuple):
    title: str
    caption: str
    rows: list[list[str]]  # a header first
    drawn: list[Estimate]  # for each row, on one axis; none if the rows have different units
    axis: str = "Lift (dashed: zero)"
    mark: float = 0.0
    strong: int | None = None  # the row that matters most


def tables_of(found: Analysis) -> Iterator[FigureTable]:
    together = "The intervals and p-values allow for the number of comparisons."
    versus = f"{subject(found).replace('the policy', 'The policy')} against {reference(found)}."
    yield _actions(found)
    if lifts := found.against_control:
        rows = [["Action", "Lift", "Interval", "p", "Relative"]]
        for name, relative in found.relative_to_control.items():
            rows.append([name, *_change(found.style, lifts[name])])
            rows[-1].append(percentages(relative) if relative else "")
        yield FigureTable(
            f"Against the control, {found.control}", together, rows, [*lifts.values()]
        )
    if any(each.varies for each in found.contenders.values()):
        yield _policies(found)
    if found.by is not None:
        rows = [[found.by, f"{found.counted.title()}s", "Lift", "Interval", "p"]]
        for name, lift in found.segments.items():
            rows.append([name, f"{found.segment_rows[name]:,}", *_change(found.style, lift)])
        lifts = found.segments
        yield FigureTable(
            f"The gain by {found.by}", f"{versus} {together}", rows, [*lifts.values()]
        )
    unadjusted = " Unlike the gain, these are not adjusted by the context." * bool(found.contenders)
    if effects := found.outcome_effects:
        yield _effects("Each outcome", f"{versus} {together}{unadjusted}", effects)
        yield _outcomes_by_action(effects)
    if effects := found.guardrail_effects:
        yield _effects("Guardrails", f"{versus} {together}", effects)


def _change(style: Style, change: Difference) -> list[str]:
    return [style.change(change.value), style.changes(change), p_value(change)]


def _actions(found: Analysis) -> FigureTable:
    style, counted = found.style, f"{found.counted.title()}s"
    rows = [["Action", counted, "Mean", "Interval", "Against the leader", "Interval", "p"]]
    rows[0] += ["Uncut mean"] * found.capped
    for name, each in found.singles.items():
        lead = found.leads.get(name)
        rows.append(
            [name, f"{each.rows:,}", style.level(each.value.value), style.levels(each.value)]
        )
        rows[-1] += _change(style, lead.times(-1)) if lead else [""] * 3
        rows[-1] += [style.level(each.uncut)] * found.capped
    caption = (
        f"An interval is the range that the true figure lies in, with "
        f"{100 * found.confidence:g}% confidence"
        + " if the estimated propensities are right" * found.observational
        + ". The comparisons allow for the number of actions."
    )
    title, values = "Each action, if everyone got it", [*found.actions.values()]
    if not all(each.always_offered for each in found.singles.values()):
        title, values = "Each action, where it was on offer", []
        caption += " Each is made on the rows that offered both. The means are of different rows."
    return FigureTable(title, caption, rows, values, "Mean (dashed: the log’s)", found.logged, 0)


def _policies(found: Analysis) -> FigureTable:
    style = found.style
    rows = [["Policy", "Mean", "Interval", "Against the best action", "Interval", "p"]]
    rows[0] += ["Uncut lift"] * found.capped
    shown = {name: each for name, each in found.contenders.items() if each.varies}
    for name, each in shown.items():
        title = TITLES[name] + " *" * (name == found.personalized)
        rows.append([title, style.level(each.value.value), style.levels(each.value)])
        rows[-1] += [*_change(style, each.lift), *[style.change(each.uncut_lift)] * found.capped]
    caption = (
        "* The simplest that does nearly as well as the model. The verdict rests on it alone: its "
        "interval against the best action must not hold zero."
    )
    strong = [*shown].index(found.personalized) if found.personalized in shown else None
    lifts: list[Estimate] = [each.lift for each in shown.values()]
    return FigureTable("Policies that choose by context", caption, rows, lifts, strong=strong)


def _effects(title: str, caption: str, effects: dict[str, Effect]) -> FigureTable:
    rows = [["Outcome", "From", "To", "Change", "Interval", "p", "Finding"]]
    for name, (change, before, after, _, is_rate) in effects.items():
        style = Style.showing(is_rate, change)
        levels = style.level(before), style.level(after)
        rows.append([name, *levels, *_change(style, change), _FINDINGS[change.direction]])
    return FigureTable(title, caption, rows, [])


def _outcomes_by_action(effects: dict[str, Effect]) -> FigureTable:
    columns = [["Action", *next(iter(effects.values())).by_action]]
    for name, effect in effects.items():
        style = Style.showing(effect.is_rate, *effect.by_action.values())
        columns.append([name, *(style.level(each.value) for each in effect.by_action.values())])
    rows = [list(row) for row in zip(*columns, strict=True)]
    return FigureTable("Each action's outcomes", "Their means, if everyone got it.", rows, [])
