"""An analysis in plain sentences."""

from regretless.analysis.findings import Findings
from regretless.analysis.verdict import INCONCLUSIVE, PERSONALIZE, SINGLE_ACTION
from regretless.core.errors import listed
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import percentages

_NAMED = 3  # losers that get a sentence each
_SHARES_NAMED = 5


def headline(found: Findings) -> str:
    text = {
        PERSONALIZE: "Personalize",
        SINGLE_ACTION: f"Use one action: {found.best_action}",
        INCONCLUSIVE: "Inconclusive",
    }[found.verdict]
    if found.verdict == SINGLE_ACTION and found.best_action in found.max_share:
        text = f"Use {found.best_action}, up to its cap"
        if not found.max_share[found.best_action]:
            text = f"The best single action is {found.best_action}, which its cap rules out"
    elif found.verdict == SINGLE_ACTION and found.policy_kind != SINGLE_ACTION:
        text = f"The best single action is {found.best_action}; personalizing is not shown"
    return f"{text} (observational, not certified)" if found.observational else text


def sentences(found: Findings) -> list[str]:
    if found.verdict == PERSONALIZE:
        lines = [*_personalizing(found), *_control(found)]
    else:
        lines = [*_actions(found), *_control(found), *_personalizing(found)]
    if found.max_share:
        at_random = (
            ", at random" if found.policy_kind == SINGLE_ACTION and len(found.shares) > 1 else ""
        )
        lines.append(f"Within the caps, the policy gives {shares(found)}{at_random}.")
    if moved := [name for name, lift in found.guardrails.items() if lift.low > 0 or lift.high < 0]:
        lines.append(f"The policy is shown to move {listed(moved)}: see the guardrails.")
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


def shares(found: Findings) -> str:
    """Who gets what from the policy, the commonest actions first."""
    given = sorted(found.shares.items(), key=lambda each: -each[1])
    parts = [f"{name!r} to {share:.0%}" for name, share in given[:_SHARES_NAMED]]
    if rest := given[_SHARES_NAMED:]:
        parts.append(f"others to {sum(share for _, share in rest):.0%}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + " of the rows"


def _stated(found: Findings, change: Estimate) -> str:
    kind = "range" if found.observational else f"{100 * found.confidence:g}% interval"
    return f"{found.style.change(change.value)} ({kind} {found.style.changes(change)})"


def _margin(found: Findings, lead: Estimate) -> str:
    """A lead is positive, whichever way is better."""
    return _stated(found, lead.times(found.log.objective.sign))


def _actions(found: Findings) -> list[str]:
    name, best = found.best_action, found.singles[found.best_action]
    reward = f"{found.log.reward_name!r}" + " net of margin and costs" * found.log.is_net
    reward += " (lower is better)" * found.minimize
    where = "" if best.everywhere else " in the contexts where it was tried"
    lines = [
        f"{name!r} leads: it averages {found.style.level(best.value.value)} in {reward}{where}, "
        f"against {found.style.level(found.logged)} for the mix of actions in the log."
    ]
    others = [other for other in found.losers if other != found.control]
    if found.control != name:
        lines += [
            f"It beats {other!r} by {_margin(found, found.leads[other])}."
            for other in others[:_NAMED]
        ]
        if others[_NAMED:]:
            lines.append(f"It also beats {listed(others[_NAMED:], 5)}.")
    elif others:
        lines.append(f"It beats {listed(others, 5)}.")
    if close := [other for other in found.leads if other not in found.losers]:
        lines.append(
            f"It is not told apart from {listed(close, 5)}. They may still differ: its "
            f"lead over {close[0]!r} is {_margin(found, found.leads[close[0]])}."
        )
    return lines


def _control(found: Findings) -> list[str]:
    if found.control is None:
        return []
    name = next(iter(found.against_control))
    relative = found.relative_to_control[name]
    lines = [
        f"Against the control, {found.control!r}, {name!r} gives "
        f"{_stated(found, found.against_control[name])}"
        + (f", which is {percentages(relative)}." if relative else ".")
    ]
    if found.policy_against_control and (
        found.policy_kind != SINGLE_ACTION or len(found.shares) > 1
    ):
        lines.append(f"The policy gives {_stated(found, found.policy_against_control)} against it.")
    return lines


def _personalizing(found: Findings) -> list[str]:
    if found.personalized is None or found.detectable_lift is None:
        return []
    own, single = (
        found.contenders[found.personalized],
        f"the best single action, {found.best_action!r},",
    )
    if found.max_share.get(found.best_action):
        single = f"giving {found.best_action!r} at random within its cap"
    elif found.best_action in found.max_share:
        single = "the best action that the caps allow"
    lift = _stated(found, found.lift)
    lift += f", or {found.style.change(own.uncut_lift)} with no reward cut" * found.capped
    if found.verdict == PERSONALIZE:
        return [
            f"Choosing by context beats {single} by {lift}." + " Lower is better." * found.minimize,
            f"That was measured on {found.held_out_rows:,} rows, each scored by a policy that was "
            "learned without it.",
        ]
    least = found.style.change(found.detectable_lift, "")
    unseen = f"A gain under about {least} could have gone unseen."
    if not own.varies:
        return [f"No way of choosing by context was found. {unseen}"]
    return [
        f"Choosing by context is the best guess, but is not shown to beat "
        f"{single.removesuffix(',')}: its lift is {lift}. {unseen}"
    ]
