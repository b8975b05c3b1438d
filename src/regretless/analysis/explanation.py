"""An analysis in plain sentences. Each claim is read off the interval that stands beside it."""

from collections.abc import Mapping
from typing import Any

from regretless.analysis.differences import Difference
from regretless.analysis.findings import Findings
from regretless.analysis.verdict import PERSONALIZE, SINGLE_ACTION
from regretless.core.errors import listed
from regretless.core.objective import PER_DECISION
from regretless.core.usage import BUDGET, Limit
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
    if any(_is_broken(*each) for each in found.limits.items()):
        text += "; no policy keeps the limits"
    return f"{text} (observational, not certified)" if found.observational else text


def _winner(found: Findings) -> str:
    best = found.best_action
    if {*found.singles} - {best, *found.losers, *_barred(found)}:
        beaten = "the control" if found.control in found.losers else "the mix in the log"
        return f"{best} beats {beaten}, but is not shown to be the best action"
    if not found.allowed:
        return f"The best single action is {best}, which {_bound(found)} rules out"
    guesses = found.policy_kind != SINGLE_ACTION
    if found.allowed < 1:
        return f"Use {best}, up to {_bound(found)}" + "; who gains most is not shown" * guesses
    if guesses:
        return f"The best single action is {best}; personalizing is not shown"
    if not found.singles[best].always_offered:
        return f"Use {best} where it is on offer"
    return f"Use one action: {best}"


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
    if (found.gain_without_outlier or 0) * found.gain.value < 0 and not found.capped:
        return "the lead rests on one row"
    if found.gain.direction == found.log.objective.sign and not found.capped:
        return f"the policy beats {reference(found)}, but the best action is not settled"
    return None


def sentences(found: Findings) -> list[str]:
    return [*caveats(found), gain(found), *reasons(found), *filter(None, [terms(found)])]


def caveats(found: Findings) -> list[str]:
    """What to know before reading the gain."""
    lines = _change(found)
    if found.reference == found.control == found.best_action and found.allowed < 1:
        lines.append("Giving everyone the control would break the limits, so a loss may remain.")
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
    first, *others = found.shares
    is_plain = found.policy_kind == SINGLE_ACTION and not (found.policy.rationing and others)
    return repr(first) if is_plain else "the policy"


def figures(found: Findings) -> list[tuple[str, str, str]]:
    """The gain for each row, in all, and relative: a value, its interval, and what it is."""
    log, gain, style = found.log, found.gain, found.style
    each = f"for each {log.design.unit if log.design.per_unit else found.counted}"
    each = f"for each of {log.options.over!r}" if log.options.over else each
    each = f"net {each}" if log.is_net else f"in {log.reward_name!r} {each}"
    each += " that had the choice" * (found.gain_rows < sum(s.rows for s in found.singles.values()))
    tiles = [(style.change(gain.value), f"{style.changes(gain)}, p {p_value(gain, '= ')}", each)]
    # One huge row would be multiplied, and the action may change a ratio's denominator.
    if (found.capped or not found.outlier) and not log.options.over:
        total, every = found.total_gain, f"over {found.gain_rows:,} {found.counted}s"
        style = Style(False, 0) if log.is_rate else Style.showing(False, total)
        tiles.append((style.change(total.value), style.changes(total), every))
    if found.relative_gain:
        value, _, interval = percentages(found.relative_gain).partition(" ")
        tiles.append((value, interval.strip("()"), "relative"))
    return tiles


def gain(found: Findings) -> str:
    (*_, each), *others = figures(found)
    text = f"Against {reference(found)}, {subject(found)} gives {stated(found, found.gain)}"
    also = ", or ".join("{} ({}) {}".format(*e).removesuffix(" relative") for e in others)
    return f"{text} {each}." + f" That is {also}." * bool(others)


def reasons(found: Findings) -> list[str]:
    lines = [*(_actions(found) if found.verdict != PERSONALIZE else []), *_personalizing(found)]
    lines += _uses(found)
    for name, effect in found.guardrail_effects.items():
        if effect.change.direction:
            style, moves = Style.showing(effect.is_rate, effect.change), effect.change.direction > 0
            lines.append(
                f"The guardrail {name!r} {'rises' if moves else 'falls'}, from "
                f"{style.level(effect.before)} to {style.level(effect.after)}."
            )
    needed = f"{found.rows_needed or 0:,} {found.counted}s"
    if found.rows_needed_is_more:
        lines.append(f"More than {needed} would be needed to settle so small a lead.")
    elif found.rows_needed:
        lines.append(
            f"About {needed} in all would settle it, if the lead is real and the log goes on as it "
            "began."
        )
    return lines


def terms(found: Findings) -> str:
    """What was counted, what it cost, and what was capped, if that is not plain."""
    objective, lines = found.policy.objective, []
    worths = objective.worth or {found.log.reward_name: objective.margin}
    if found.log.is_net:
        parts = [f"{name!r}{_worth(worth)}" for name, worth in worths.items() if worth]
        lines.append(f"The figures count {_joined(parts or ['nothing'])}")
        if costs := [f"{_cost(cost)} for {action!r}" for action, cost in objective.costs.items()]:
            lines[0] += f", {'plus' if found.minimize else 'less'} costs of {_joined(costs)}"
        elif any(found.log.summary.paid):
            lines[0] += ", net of the costs in the log"
    if caps := [f"{100 * cap:g}% may get {name!r}" for name, cap in found.max_share.items()]:
        lines.append(f"At most {_joined(caps)}")
    if found.capped:
        lines.append("Rewards are cut to lie from {:,g} to {:,g}".format(*found.reward_range))
    return " ".join(f"{line}." for line in lines + ["Lower is better"] * found.minimize)


def _worth(worth: Any) -> str:
    if isinstance(worth, Mapping):
        return " at a worth by action"
    return "" if worth == 1 else f" at {worth:,g} each"


def _cost(cost: Any) -> str:
    parts = cost if isinstance(cost, Mapping) else {PER_DECISION: cost}
    return " + ".join(f"{x:,g}" + f" per {n}" * (n != PER_DECISION) for n, x in parts.items())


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


def stated(found: Findings, change: Difference, sign: str = "+") -> str:
    kind = "range" if found.observational else f"{100 * found.confidence:g}% interval"
    interval = f"{kind} {found.style.changes(change)}, p {p_value(change, '= ')}"
    return f"{found.style.change(change.value, sign)} ({interval})"


def _restated(found: Findings, change: Difference) -> str:
    """The gain has had its interval."""
    is_gain = found.gain in (change, change.times(-1))
    return found.style.change(change.value) if is_gain else stated(found, change)


def over_time(found: Findings) -> str:
    what = "{!r} against {!r}".format(*_pair(found)) if found.change else "That gain"
    marked = " The orange line marks the change." * bool(found.change)
    return f"{what} over time. The band is each period's interval." + marked


def _pair(found: Findings) -> list[str]:
    assert found.change is not None
    return [found.log.actions[code] for code in found.change.pair]


def _change(found: Findings) -> list[str]:
    if (change := found.change) is None:
        return []
    (first, second), start = _pair(found), change.time_bins.label(change.period)

    def standing(lead: Difference, is_late: bool) -> str:
        """The rows that count get their interval further down."""
        verb = {1: "beat", -1: "lost to", 0: "was not told apart from"}[lead.direction]
        lead = lead.times(lead.direction or 1)
        counts = change.window and change.window.late == is_late
        sign = "" if verb == "lost to" else "+"
        margin = found.style.change(lead.value, sign) if counts else stated(found, lead, sign)
        return f"{first!r} {verb} {second!r}{' by' if lead.direction else ':'} {margin}"

    lately = change.time_bins.since(change.period)
    early, late = standing(change.early, False), standing(change.late, True)
    text = f"Before {start}, {early}. In {lately}, {late}."
    if change.unripe:
        text += " Outcomes are much rarer there, and may not have had time to come."
    if change.unripe and change.unsettles:
        text += " Any lead may then be only a head start. Analyze again later."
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
    who = f"{name!r}" if found.allowed == 1 else f"With no limits, {name!r}"
    lines = [f"{who} leads: it averages {found.style.level(best.value.value)}{where or mix}."]

    def margin(other: str, sign: int = sign) -> str:
        """A lead is positive, whichever way is better."""
        return _restated(found, found.leads[other].times(sign))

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
    close = [n for n, lead in found.leads.items() if not (lead.direction or n in _barred(found))]
    if close:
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
    if found.allowed == 1:
        return f"the best single action, {found.best_action!r}"
    if found.allowed:
        return f"giving {found.best_action!r} at random within {_bound(found)}"
    return "the best action that is allowed"


def _personalizing(found: Findings) -> list[str]:
    if found.personalized is None or found.detectable_lift is None:
        return []
    contender, single = found.contenders[found.personalized], _single(found)
    lift = _restated(found, found.lift)
    lift += f", or {found.style.change(contender.uncut_lift)} with no reward cut" * found.capped
    least = found.style.change(found.detectable_lift, "")
    unseen = f"A gain under about {least} could have gone unseen."
    if found.verdict == PERSONALIZE:
        return [f"Choosing by context beats {single}{',' * (',' in single)} by {lift}."]
    if not contender.varies:
        return [f"No way of choosing by context was found. {unseen}"]
    if found.lift.direction == found.log.objective.sign:  # cutting or time casts doubt on it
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
        what = "costs" if limit.kind == BUDGET else f"brings {limit.name!r} to"
        missed = " No policy was found that keeps it, and this is the nearest."
        lines.append(
            f"The policy {what} {amount} a {found.counted}, against a limit of {limit.most:,g}."
            + missed * _is_broken(limit, use)
        )
    return lines


def _is_broken(limit: Limit, use: Estimate) -> bool:
    return use.low > 1.001 * limit.most + 1e-12
