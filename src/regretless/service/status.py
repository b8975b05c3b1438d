"""What the service tells of a bandit."""

import time

from msgspec import json
from msgspec.structs import replace

from regretless.core.model_file import FORMAT_VERSION
from regretless.service.alerts import alerts_of
from regretless.service.learning.monitoring import compares_with_baseline
from regretless.service.learning.progress import Progress, progress_from
from regretless.service.learning.training import LONGEST_SECONDS, UNSETTLED_SECONDS
from regretless.service.models import format_of
from regretless.service.status_fields import LimitUse, OutcomeMeans, PastChange, Status, Version
from regretless.service.store import bandits as store
from regretless.service.store import history, stretches, usage, versions
from regretless.service.store.closing import next_due
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, Connection, Row
from regretless.service.times import iso

_CHANGES_RECALLED, _REWARDS_RECALLED = 100, 2_000


def names(database: Database) -> list[str]:
    with database.reading() as connection:
        return [row.name for row in store.existing(connection)]


def status_of(database: Database, name: str) -> tuple[Status, Progress]:
    """It reads a few rows, however long the log is."""
    with store.reading(database, name) as (connection, row):
        made, rewards, late, unmatched = store.counts_of(connection, row)
        lateness = history.latest_rewards(connection, row.key, _REWARDS_RECALLED) if late else []
        limits = usage.statuses(connection, row, time.time())
        progress = progress_from(row.progress)
        is_early = rewards > 0 and not progress.lacks_times(time.time(), row.lag)
        behind = _seconds_behind(connection, row, is_early and stretches.is_long(row))
        version = versions.served_version(connection, row)
        findings, *_, start = versions.summary_of(connection, row, version) or (None, b"")
        past = _changes(connection, row, _CHANGES_RECALLED)
    settings = store.settings_of(row)
    monitor, named = progress.monitor, settings.objective.outcomes if settings.worth else ()
    current = monitor if monitor.epoch == row.epoch or row.fell_back else None
    ended = progress.finished + progress.unanswered + progress.never_activated + row.erased
    status = Status(
        name=name,
        state="warming up" if progress.watch_from is None else "live",
        decisions=made,
        rewards=rewards,
        late_rewards=late,
        unmatched_rewards=unmatched,
        wait_seconds=row.wait,
        report_lag_seconds=row.lag,
        waiting=made - ended,
        unanswered=progress.unanswered,
        never_activated=progress.never_activated,
        repeats=progress.repeats,
        left_out=progress.left_out,
        learned=row.learned,
        refused=row.refused,
        model_version=version,
        latest_version=row.latest,
        pinned=row.pinned is not None,
        holdout=row.holdout,
        fell_back=row.fell_back and iso(row.fell_back),
        lift=current.lift if current else None,
        recent_lift=current.recent if current else None,
        gained=monitor.gained,
        lift_against="baseline" if compares_with_baseline(row, progress) else "uniform play",
        reward_range=settings.reward_range or (current.reward_range if current else None),
        harm=current.harm if current else None,
        outcomes={name: _means(progress, name) for name in named},
        limits=[LimitUse(*limit, words=str(limit)) for limit in limits],
        alerts=[],
        warnings=[],
        rule=progress.rule,
        findings=json.decode(findings) if findings else None,
        seconds_behind=behind,
        settings=replace(settings, holdout=row.holdout),
    )
    if row.fell_back or row.holdout == 1:
        status.state = "fallen back" if row.fell_back else "shadow"
    too_new = version != (row.pinned or row.latest) or format_of(start) > FORMAT_VERSION
    status.alerts = alerts_of(status, row, progress, past, lateness, too_new)
    status.warnings = list(map(str, status.alerts))
    return status, progress


def _means(progress: Progress, outcome: str) -> OutcomeMeans:
    sides = zip(*progress.outcomes.get(outcome, [[0.0] * 3] * 2), strict=True)
    return OutcomeMeans(*(total / weight if weight else None for weight, total in sides))


def _seconds_behind(connection: Connection, row: Row, learns_early: bool) -> float:
    """How overdue the end of a wait or a stretch is, or the version that should follow it."""
    latest = versions.summary_of(connection, row, row.latest)
    unlearned = (latest.through_batch if latest else row.batches) + 1
    now, behind = time.time(), 0.0
    for batch, allowed in ((WAITING, 0.0), (unlearned, LONGEST_SECONDS)):
        if (due := next_due(connection, row.key, batch)) is not None:
            behind = max(behind, now - due - row.lag - allowed)
    if latest and learns_early:
        age, allowed = stretches.AGES[0], row.lag + UNSETTLED_SECONDS + 2 * LONGEST_SECONDS
        made = history.first_after(connection, row.key, latest.through_time - age) or now
        behind = max(behind, now - made - age - allowed)
    return behind


def changes_of(database: Database, name: str, most: int) -> list[PastChange]:
    """Newest first."""
    with store.reading(database, name) as (connection, row):
        return _changes(connection, row, most)


def _changes(connection: Connection, row: Row, most: int) -> list[PastChange]:
    past = store.past_changes(connection, row, most)
    return [PastChange(iso(at), kind, json.decode(detail)) for at, kind, detail in past]


def versions_of(
    database: Database, name: str, most: int, before: int | None = None
) -> list[Version]:
    """Newest first."""
    with store.reading(database, name) as (connection, row):
        return list(map(_version, versions.listed(connection, row, most, before or row.latest + 1)))


def last_good(database: Database, name: str) -> Version | None:
    """The newest from before the latest harm began."""
    with store.reading(database, name) as (connection, row):
        good = versions.last_good(connection, row)
    return _version(good) if good else None


def _version(row: Row) -> Version:
    return Version(row.version, iso(row.created), row.learned, row.origin)
