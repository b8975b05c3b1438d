"""An analysis in plain sentences. Each claim is read off the interval that stands beside it."""

from collections.abc import Mapping
from typing import Any

from regretless.analysis.differences import Difference
from regretless.analysis.findings import Findings
from regretless.analysis.verdict import PERSONALIZE, SINGLE_ACTION
from regretless.core.errors import listed
from regretless.core.objective import PER_DECISION
from regretless.core.usage import BUDGET
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style, percentages

_NAMED = 3  # losers that get a sentence each
_MOST_LISTED = 5


def headline(found: Findings) -> str:
    if found.verdict == PERSONALIZE:
        text = "Personalize"
    elif found.verdict == SINGLE_ACTION:
        text = _winner(found)
    else:
        text = ": ".join(filter(None, ["Inconclusive", _doubt(found)]))
    return f"{text} (observational, not certified)" if found.observational else text


def _winner(found: Findings) -> str:
    best = found.best_action
    if {*found.singles} - {best, *found.losers, *_barred(found)}:
        beaten = "the control" if found.control in found.losers else "the mix in the log"
        return f"{best} beats {beaten}, but is not shown to be the best action"
    if best not in found.shares and (found.max_share or found.limits):
        return f"The best single action is {best}, which {_bound(found)} rules out"
    if found.shares.get(best, 0) < 1 and (best in found.max_share or found.limits):
        return f"Use {best}, up to {_bound(found)}"
    if found.policy_kind != SINGLE_ACTION:
        return f"The best single action is {best}; personalizing is not shown"
    return (
        f"Use {best} where it is on offer" if len(found.shares) > 1 else f"Use one action: {best}"
    )


def _barred(found: Findings) -> list[str]:
    return [name for name, cap in found.max_share.items() if not cap]


def _bound(found: Findings) -> str:
    return "its cap" if found.best_action in found.max_share else "the limit"


def _doubt(found: Findings) -> str | None:
    if (change := found.change) and (change.unsettles or change.window):
        (first, second), lately = _pair(found), change.time_bins.since(change.period)
        if not change.early.direction:
            return f"{first} leads only in {lately}"
        if change.late.direction < 0:
            return f"{first} led at first, but has lost to {second} in {lately}"
        if change.unsettles:
            return f"{first}'s lead is mostly in {lately}"
        if not change.unripe:
            return f"{first} led at first, but its lead has faded"
    if _disputed(found):
        return "the leader changes if no reward is cut"
    if found.gain.direction == found.log.objective.sign and not found.capped:
        return f"the policy beats {reference(found)}, but the best action is not settled"
    return None


def sentences(found: Findings) -> list[str]:
    is_net = found.log.is_net or found.minimize or found.capped or bool(found.max_share)
    return [*caveats(found), gain(found), *reasons(found), *[terms(found)] * is_net]


def caveats(found: Findings) -> list[str]:
    """What to know before reading the gain."""
    lines = _change(found)
    if found.outlier and found.gain_without_outlier is not None:
        outcome, size, share = found.outlier
        name = found.log.objective.outcomes[outcome] or found.log.reward_name
        rest = found.gain_without_outlier
        style = Style.showing(False, Estimate(0, 0, abs(rest)))
        without = f" Without it, the gain below is {style.change(rest)}."
        lines.append(
            f"One row, of {size:,.10g}, is {share:.0%} of all {name!r}. Check that it is real."
            + without * (not found.capped)
        )
    return lines


def reference(found: Findings) -> str:
    if found.reference is None:
        return "the mix of actions in the log"
    if found.reference == found.control:
        return f"the control, {found.control!r}"
    return _single(found) if found.policy_kind != SINGLE_ACTION else repr(found.reference)


def subject(found: Findings) -> str:
    """What the gain is that of."""
    leaf = found.rule.leaves[0]
    return "the policy" if leaf.conditions or not found.rule_is_exact else repr(leaf.action)


def each(found: Findings) -> str:
    log = found.log
    if log.design.per_unit:
        return f"for each {log.design.unit}"
    column = log.options.over or log.options.trials
    return f"for each of {column!r}" if column else "for each row"


def totals(found: Findings) -> list[tuple[str, str, str]]:
    """The gain in all and the relative one: a value, its interval, and what it is."""
    figures = []
    # One huge row would be multiplied, and the action may change a ratio's denominator.
    if (found.capped or not found.outlier) and not found.log.options.over:
        total, count = found.total_gain, f"{found.gain_rows:,}"
        style = Style(False, 0) if found.log.is_rate else Style.showing(False, total)
        every = f"over {count} rows" if each(found) == "for each row" else f"over all {count}"
        figures.append((style.change(total.value), style.changes(total), every))
    if found.relative_gain:
        value, _, interval = percentages(found.relative_gain).partition(" ")
        figures.append((value, interval.strip("()"), "relative"))
    return figures


def gain(found: Findings) -> str:
    reward = f" in {found.log.reward_name!r}" * (not found.log.is_net)
    text = f"Against {reference(found)}, {subject(found)} gives {stated(found, found.gain)}"
    others = ", or ".join("{} ({}) {}".format(*figure) for figure in totals(found))
    return f"{text}{reward} {each(found)}." + f" That is {others}.".replace(" relative", "") * bool(
        others
    )


def reasons(found: Findings) -> list[str]:
    lines = []
    if found.max_share or found.limits:
        at_random = ", at random" * (not found.policy.bins and bool(found.policy.rationing))
        lines += [f"Within the limits, the policy gives {shares(found)}{at_random}.", *_uses(found)]
    lines += [*(_actions(found) if found.verdict != PERSONALIZE else []), *_personalizing(found)]
    for name, effect in found.guardrail_effects.items():
        if effect.change.direction:
            style, moves = Style.showing(effect.is_rate, effect.change), effect.change.direction > 0
            lines.append(
                f"The guardrail {name!r} {'rises' if moves else 'falls'}, from "
                f"{style.level(effect.before)} to {style.level(effect.after)}."
            )
    if found.rows_needed_is_more:
        lines.append(
            f"More than {found.rows_needed:,} rows would be needed to settle so small a lead."
        )
    elif found.rows_needed:
        lines.append(
            f"About {found.rows_needed:,} rows in all would settle it, if the lead is real and the "
            "log goes on as it began."
        )
    return lines


def terms(found: Findings) -> str:
    """What was counted, what it cost, and what was capped."""
    objective, parts = found.policy.objective, []
    for name, worth in (objective.worth or {found.log.reward_name: objective.margin}).items():
        amount = "a worth by action" if isinstance(worth, Mapping) else f"{worth:,g} each"
        parts.append(repr(name) + f" at {amount}" * bool(objective.worth or worth != 1))
    text = f"The figures count {_joined(parts)}"
    if costs := [f"{_cost(cost)} for {action!r}" for action, cost in objective.costs.items()]:
        text += f", {'plus' if found.minimize else 'less'} costs of {_joined(costs)}"
    elif any(found.log.summary.paid):
        text += ", net of the costs in the log"
    if caps := [f"{100 * cap:g}% may get {name!r}" for name, cap in found.max_share.items()]:
        text += f". At most {_joined(caps)}"
    if found.capped:
        text += ". Rewards are cut to lie from {:,g} to {:,g}".format(*found.reward_range)
    return text + "." + " Lower is better." * found.minimize


def _cost(cost: Any) -> str:
    parts = cost if isinstance(cost, Mapping) else {PER_DECISION: cost}
    return " + ".join(
        f"{x:,g}" + f" a {name}" * (name != PER_DECISION) for name, x in parts.items()
    )


def _joined(parts: list[str]) -> str:
    if rest := len(parts[_MOST_LISTED + 1 :]):
        parts = [*parts[:_MOST_LISTED], f"{rest + 1:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def shares(found: Findings) -> str:
    """Who gets what from the policy, the commonest actions first."""
    given = sorted(found.shares.items(), key=lambda each: -each[1])
    parts = [f"{name!r} to {share:.0%}" for name, share in given[:_MOST_LISTED]]
    if rest := given[_MOST_LISTED:]:
        parts.append(f"others to {sum(share for _, share in rest):.0%}")
    return f"{_joined(parts)} of the rows"


def p_value(change: Difference, relation: str = "") -> str:
    digits = 2 if change.p_value >= 0.1 else 3
    return "< 0.001" if change.p_value < 0.001 else f"{relation}{change.p_value:.{digits}f}"


def stated(found: Findings, change: Difference) -> str:
    kind = "range" if found.observational else f"{100 * found.confidence:g}% interval"
    interval = f"{kind} {found.style.changes(change)}, p {p_value(change, '= ')}"
    return f"{found.style.change(change.value)} ({interval})"


def over_time(found: Findings) -> str:
    what = "{!r} against {!r}".format(*_pair(found)) if found.change else "That gain"
    return f"{what} over time, in UTC. The band is each period's interval."


def _pair(found: Findings) -> list[str]:
    assert found.change is not None
    return [found.log.actions[code] for code in found.change.pair]


def _change(found: Findings) -> list[str]:
    if (change := found.change) is None:
        return []
    (first, second), start = _pair(found), change.time_bins.label(change.period)

    def standing(lead: Difference) -> str:
        verb = {1: "beat", -1: "lost to", 0: "was not told apart from"}[lead.direction]
        margin = stated(found, lead.times(lead.direction or 1))
        return f"{first!r} {verb} {second!r}{' by' if lead.direction else ':'} {margin}"

    lately = change.time_bins.since(change.period)
    text = f"Before {start}, {standing(change.early)}. In {lately}, {standing(change.late)}."
    if change.unripe:
        text += " Outcomes are much rarer there, and may not have had time to come."
    if change.unripe and change.unsettles:
        text += " The earlier lead may then be only a head start too. Analyze again later."
    if window := change.window:
        which = f"from {start} on" if window.late else f"before {start}"
        text += f" The figures below count only the rows {which}."
    return [text]


def _disputed(found: Findings) -> list[str]:
    """The actions that the leader beats only once rewards are cut to the stated range."""
    sign = found.log.objective.sign
    return [
        n for n, lead in found.leads.items() if lead.direction == sign and n not in found.losers
    ]


def _actions(found: Findings) -> list[str]:
    name, best, sign = found.best_action, found.singles[found.best_action], found.log.objective.sign
    where = "" if best.everywhere else " in the contexts where it was tried"
    where += " where it was on offer" * (not where and not best.always_offered)
    mix = f", against {found.style.level(found.logged)} for the mix of actions in the log"
    lines = [
        f"{name!r} leads: it averages {found.style.level(best.value.value)}{where}"
        + f"{mix * (not where)}."
    ]

    def margin(other: str, sign: int = sign) -> str:
        """A lead is positive, whichever way is better. The gain has had its interval."""
        lead = found.leads[other].times(sign)
        is_gain = other == found.reference and subject(found) == repr(name)
        return found.style.change(lead.value) if is_gain else stated(found, lead)

    lines += [f"It beats {other!r} by {margin(other)}." for other in found.losers[:_NAMED]]
    if found.losers[_NAMED:]:
        lines.append(f"It also beats {listed(found.losers[_NAMED:], _MOST_LISTED)}.")
    for other in _disputed(found)[:_NAMED]:
        uncut = found.style.change(sign * (found.singles[other].uncut - best.uncut))
        lines.append(
            f"With rewards cut to the stated range, it beats {other!r} by {margin(other)}. With "
            f"none cut, {other!r} is ahead by {uncut}."
        )
    for other in [n for n, lead in found.leads.items() if lead.direction == -sign][:_NAMED]:
        lines.append(f"Where both were on offer, {other!r} beats it by {margin(other, -sign)}.")
    if close := [
        n for n, lead in found.leads.items() if not (lead.direction or n in _barred(found))
    ]:
        lines.append(
            f"It is not told apart from {listed(close, _MOST_LISTED)}. They may still differ: its "
            f"lead over {close[0]!r} is {margin(close[0])}."
        )
    if apart := [other for other in found.singles if other not in (name, *found.leads)]:
        lines.append(
            f"It cannot be compared with {listed(apart, _MOST_LISTED)}: they were not tried on "
            "the same rows."
        )
    return lines


def _single(found: Findings) -> str:
    if found.max_share.get(found.best_action) or (found.limits and len(found.shares) > 1):
        return f"giving {found.best_action!r} at random within {_bound(found)}"
    if found.best_action in found.max_share:
        return "the best action that the caps allow"
    return f"the best single action, {found.best_action!r}"


def _personalizing(found: Findings) -> list[str]:
    if found.personalized is None or found.detectable_lift is None:
        return []
    contender, single = found.contenders[found.personalized], _single(found)
    is_gain = found.lift == found.gain
    lift = found.style.change(found.lift.value) if is_gain else stated(found, found.lift)
    lift += f", or {found.style.change(contender.uncut_lift)} with no reward cut" * found.capped
    if found.verdict == PERSONALIZE:
        return [
            f"Choosing by context beats {single}{',' * (',' in single)} by {lift}.",
            f"That was measured on {found.held_out_rows:,} rows, each scored by a policy that was "
            "learned without it.",
        ]
    least = found.style.change(found.detectable_lift, "")
    unseen = f"A gain under about {least} could have gone unseen."
    if not contender.varies:
        return [f"No way of choosing by context was found. {unseen}"]
    if (
        found.lift.direction == found.log.objective.sign
    ):  # the cutting or the time casts doubt on it
        return [f"Choosing by context is the best guess. Its lift over {single} is {lift}."]
    return [
        f"Choosing by context is the best guess, but is not shown to beat {single}: its lift is "
        f"{lift}. {unseen}"
    ]


def _uses(found: Findings) -> list[str]:
    lines = []
    for limit, use in found.limits.items():
        style = Style.showing(False, use._replace(low=0.99 * min(use.low, 0.9 * use.high)))
        amount = style.level(use.value) + f" ({style.levels(use)})" * (use.low < use.high)
        what = "Its costs are" if limit.kind == BUDGET else f"Its mean of {limit.name!r} is"
        missed = " No policy was found that keeps it, and this is the nearest."
        lines.append(
            f"{what} {amount} for each row, against a limit of {limit.most:,g}."
            + missed * (use.low > 1.001 * limit.most + 1e-12)
        )
    return lines
