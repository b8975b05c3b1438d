"""What is wrong with a bandit, since when, and what to do about it."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import json

from regretless.core.arrays import Ints
from regretless.logs.exports import late_shares
from regretless.service.learning.progress import Progress
from regretless.service.status_fields import Alert, PastChange, Status
from regretless.service.store.schema import Row
from regretless.service.store.stretches import is_long
from regretless.service.times import iso, moment

_BEHIND_SECONDS = 60
_NEWS_SECONDS = 86_400  # for which a replaced model, or harm that has passed, is mentioned
_LATE = _UNMATCHED = 10  # rewards, below which nothing is made of them
_UNACTIVATED = 100  # in a row


def alerts_of(
    status: Status,
    row: Row,
    progress: Progress,
    changes: list[PastChange],
    lateness: Sequence[Row],
    too_new: bool,
) -> list[Alert]:
    """The worst first. `changes` are the latest changes, and `lateness` the latest rewards."""
    found = [*_harm(status, changes), *_rewards(status, progress)]
    found += (*_lateness(status, lateness), *_limits(status))
    found += _learning(status, row, progress, changes, too_new)
    return sorted(found, key=lambda alert: alert.level != "critical")


def _harm(status: Status, changes: list[PastChange]) -> Iterator[Alert]:
    harms = [at for at, each in enumerate(changes) if each.kind in ("fell back", "harm found")]
    found, after = (changes[harms[0]], changes[: harms[0]]) if harms else (None, [])
    repair = next((each for each in after if "after" in each.detail), None)
    route = f"POST /bandits/{status.name}"
    if status.fell_back:
        problem = "The learner did worse than the baseline, which now serves all traffic"
        advice = (
            "Find what changed in the rewards, the contexts or the settings. Roll back if it "
            f"learned from bad data. Then resume: {route}/resume."
        )
        if repair:
            advice = (
                "The model has since been changed, and gets no traffic until you resume: "
                f"{route}/resume."
            )
        yield Alert("critical", problem, advice, status.fell_back)
    elif status.harm:
        problem = "The learner is doing worse than uniform play, and still serves all traffic"
        advice = f"Set a baseline to fall back to, or roll back: {route}/rollback."
        yield Alert("critical", problem, advice, found.time if found else None)
    elif found and found.kind == "harm found" and _is_news(found):
        problem = f"The learner was found to do worse than uniform play at {moment(found.time)}"
        yield Alert("warning", problem, "That no longer shows. Keep an eye on the recent lift.")


def _limits(status: Status) -> Iterator[Alert]:
    for limit in status.limits:
        if not limit.reachable:
            advice = "Loosen the limit, or offer an action that meets it."
            yield Alert("warning", limit.words.removesuffix("."), advice)


def _rewards(status: Status, progress: Progress) -> Iterator[Alert]:
    ended, late = status.decisions - status.waiting, status.late_rewards
    silent, unshown, poor = progress.unrewarded, progress.unactivated, progress.poor
    is_quiet = progress.arrived == status.rewards + late
    advice = "Check that rewards are still sent."
    if progress.is_outage(silent):
        problem = f"No reward has arrived for the {silent.decisions:,} latest finished decisions"
        yield Alert("critical", problem, advice, iso(silent.since or 0))
    elif is_quiet and progress.feed_is_dead(time.time(), status.report_lag_seconds):
        problem = f"No reward has arrived while {progress.lull.decisions:,} decisions were made"
        yield Alert("critical", problem, advice, iso(progress.lull.since or 0))
    elif progress.is_slump(poor):
        problem = f"All of the {poor.decisions:,} latest finished decisions did worse than is usual"
        advice = "Check whether every action is failing, or a feed is sending one value."
        yield Alert("warning", problem, advice, iso(poor.since or 0))
    if unshown.decisions >= _UNACTIVATED or unshown.decisions == ended > 0:
        problem = f"The latest {unshown.decisions:,} decisions were deferred and never activated"
        advice = "Nothing is learned from them. Activate those that are shown."
        yield Alert("critical", problem, advice, iso(unshown.since or 0))
    if status.rewards + late == 0 and (ended > status.never_activated or status.decisions >= 1000):
        advice = "Check that rewards are sent, with the decision's id."
        since = iso(silent.since) if silent.since else None
        yield Alert("warning", "No reward has ever arrived", advice, since)
    if (unmatched := status.unmatched_rewards) > max(status.rewards + late, _UNMATCHED):
        problem = f"Most rewards ({unmatched:,}) name a unit that had no decision within the wait"
        yield Alert("warning", problem, "Check that decisions and rewards spell units alike.")
    if status.unanswered > ended / 2 and not progress.good:  # or just a sample may be judged
        problem = f"Most decisions ({status.unanswered:,}) got no reward and were not learned from"
        yield Alert("warning", problem, "If silence means failure, set default_reward.")
    if status.lift and (share := progress.monitor.share_cut) > 0.01:
        problem = f"{share:.0%} of rewards fall outside the reward range"
        yield Alert("warning", problem, "The lift counts them as its ends. Widen reward_range.")
    if progress.monitor.rests_on_outliers and status.lift and not status.harm:
        problem = "The learner does worse than the control, but for a few very large rewards"
        yield Alert("warning", problem, "If they are mistakes, set reward_range to cut them.")


def _lateness(status: Status, lateness: Sequence[Row]) -> Iterator[Alert]:
    advice = "Raise reward_wait_seconds, or report_lag_seconds if they were only reported late."
    if status.settings.reward_wait_seconds is None:
        advice = f"The wait grows by itself, and is now {status.wait_seconds:,.0f} seconds."
    problem = f"{status.late_rewards:,} rewards arrived after the wait and were not learned from"
    counts: dict[str, Ints] = defaultdict(lambda: np.zeros(2, np.int64))
    for (action, is_late), count in Counter(
        (r.action, r.status == "late") for r in lateness
    ).items():
        if action:
            counts[str(json.decode(action))] += count * is_late, count
    if shares := sum(late for late, _ in counts.values()) >= _LATE and late_shares(counts):
        problem += f". Their share differs by action: {shares}, which favours the quicker"
    if shares or status.late_rewards > 0.01 * status.rewards:
        yield Alert("warning", problem, advice)


def _learning(
    status: Status, row: Row, progress: Progress, changes: list[PastChange], too_new: bool
) -> Iterator[Alert]:
    def when(kind: str) -> str | None:
        return next((each.time for each in changes if each.kind == kind), None)

    if too_new:
        problem = (
            f"Version {row.pinned or row.latest} is from a later release, and this one cannot "
            "serve it or learn on from it"
        )
        yield Alert("critical", problem, "Upgrade regretless, or roll back.")
    if progress.baseline_missed and progress.monitor.epoch == row.epoch:
        problem = f"The baseline was not on offer in {progress.baseline_missed:,} decisions"
        advice = (
            "The model made them, and the lift leaves them out. Check the baseline, or send one "
            "with each request."
        )
        yield Alert("warning", problem, advice)
    if actions := status.settings.actions:
        for problem in status.settings.objective.mismatches(list(actions)):
            yield Alert("warning", problem.removesuffix("."), "Check the spelling.")
    if is_long(row) and progress.lacks_times(time.time(), row.lag):
        problem = "Rewards come in daily loads, so decisions are learned only once their wait ends"
        advice = (
            "To learn sooner, give each reward its time, and let report_lag_seconds cover a day."
        )
        yield Alert("warning", problem, advice)
    if restart := next(
        (c for c in changes if c.kind == "learning restarted" and _is_news(c)), None
    ):
        problem = "The outcomes are all new, so learning started afresh"
        advice = "Earlier decisions tell nothing of them. Export with --since to leave those out."
        yield Alert("warning", problem, advice, restart.time)
    if status.refused:
        problem = f"The learner refused {status.refused:,} decisions as past its limits"
        yield Alert("warning", problem, "Compare recent decisions with the learner's limits.")
    if (behind := status.seconds_behind) > _BEHIND_SECONDS:
        problem = f"Learning is {behind:,.0f} seconds behind"
        yield Alert("warning", problem, "The server's log may say why.", iso(time.time() - behind))
    if row.pinned:
        problem = f"Version {row.pinned} is pinned, so what is being learned is not served"
        yield Alert("warning", problem, "Unpin it to serve the latest.", when("pinned"))
    last = next((c for c in changes if c.kind in ("model replaced", "rolled back")), None)
    if last and last.detail.get("learned") and _is_news(last):
        problem = (
            f"A file replaced a model that had learned from {last.detail['learned']:,} decisions"
        )
        undo = f'POST /bandits/{status.name}/rollback with {{"version": {last.detail["before"]}}}'
        yield Alert("warning", problem, f"To undo that: {undo}.", last.time)


def _is_news(change: PastChange) -> bool:
    return change.time > iso(time.time() - _NEWS_SECONDS)
