"""An analysis as tables of text, for the terminal and for the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from regretless.analysis.result import Analysis
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style, percentages

TITLES = {
    "segments": "Best action per segment",
    "tree": "Policy tree",
    "flexible": "Flexible model",
}


class FigureTable(NamedTuple):
    title: str
    caption: str
    rows: list[list[str]]  # a header first
    drawn: list[Estimate]  # for each row, on one axis; none if the rows have different units
    axis: str = "Lift (dashed: zero)"
    mark: float = 0.0
    strong: int | None = None  # the row that matters most


def tables_of(found: Analysis) -> Iterator[FigureTable]:
    style, confidence = found.style, f"{100 * found.confidence:g}%"
    yield _actions(found)
    if found.control is not None:
        rows = [["Action", "Lift", "Interval", "Relative"]]
        for name, lift in found.against_control.items():
            relative = found.relative_to_control[name]
            rows.append([name, *_change(style, lift), percentages(relative) if relative else ""])
        caption = f"The intervals hold together, with {confidence} confidence."
        yield FigureTable(
            f"Against the control, {found.control}",
            caption,
            rows,
            [*found.against_control.values()],
        )
    if any(each.varies for each in found.contenders.values()):
        yield _policies(found)
    against = "the mix of actions in the log" if found.reference is None else repr(found.reference)
    caption = (
        f"The policy against {against}. The intervals hold together, with {confidence} confidence."
    )
    if found.by is not None:
        rows = [[name, *_change(style, lift)] for name, lift in found.segments.items()]
        header = [found.by, "Lift", "Interval"]
        yield FigureTable(
            f"The lift by {found.by}", caption, [header, *rows], [*found.segments.values()]
        )
    for title, effects in {"Each outcome": found.outcomes, "Guardrails": found.guardrails}.items():
        rows = [["Outcome", "Change", "Interval", "Finding"]]
        for name, lift in effects.items():
            finding = "Rises" if lift.low > 0 else "Falls" if lift.high < 0 else "No change shown"
            rows.append([name, *_change(Style.showing(False, lift), lift), finding])
        if effects:
            yield FigureTable(title, caption, rows, [])


def _change(style: Style, change: Estimate) -> list[str]:
    return [style.change(change.value), style.changes(change)]


def _actions(found: Analysis) -> FigureTable:
    style = found.style
    rows = [["Action", "Rows", "Mean", "Interval", "Against the leader", "Interval"]]
    rows[0] += ["Uncut mean"] * found.capped
    for name, each in found.singles.items():
        lead = found.leads.get(name)
        rows.append(
            [name, f"{each.rows:,}", style.level(each.value.value), style.levels(each.value)]
        )
        rows[-1] += _change(style, lead.times(-1)) if lead else ["", ""]
        rows[-1] += [style.level(each.uncut)] * found.capped
    caption = (
        f"An interval is the range that the true figure lies in, with "
        f"{100 * found.confidence:g}% confidence"
        + " if the estimated propensities are right" * found.observational
        + ". Those against the leader hold for all actions at once."
    )
    values, axis = [*found.actions.values()], "Mean (dashed: the log’s)"
    return FigureTable(
        "Each action, if everyone got it", caption, rows, values, axis, found.logged, 0
    )


def _policies(found: Analysis) -> FigureTable:
    style = found.style
    rows = [["Policy", "Mean", "Interval", "Against the best action", "Interval"]]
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
    lifts = [each.lift for each in shown.values()]
    return FigureTable("Policies that choose by context", caption, rows, lifts, strong=strong)
