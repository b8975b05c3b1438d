"""One bandit's learner in training: its latest version, plus every batch closed since.

A version records the last batch that it has learned. After a crash the next run loads the latest
version and replays what follows, so no decision is learned twice or missed.
"""

import time
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from regretless.core.actions import Offer
from regretless.core.errors import InputError
from regretless.core.learner import Learner
from regretless.core.usage import Limit
from regretless.experiment.asking import readable_by
from regretless.learners.bandit import Bandit
from regretless.service.learning.lessons import Lesson, lessons_of, teach
from regretless.service.models import pack, tuned, unpack
from regretless.service.store import bandits as store
from regretless.service.store import versions
from regretless.service.store.catalogues import OFFER_COLUMNS, OfferReader
from regretless.service.store.closed import ClosedBatches, ClosedDecision, next_batches
from regretless.service.store.closing import BATCHES_AT_ONCE
from regretless.service.store.database import Database
from regretless.service.store.heavy_units import has_heavy_unit
from regretless.service.store.records import text_of
from regretless.service.store.schema import Connection

# Versions come less often as there is less to gain from each.
GROWTH = 0.05
SHORTEST_SECONDS, LONGEST_SECONDS = 1.0, 600.0
# Every replica stops to load a version. At this rate that takes a hundredth of its time.
BYTES_A_SECOND = 400_000

_EXPLAINED = 100  # actions, best first
_HURRIED_SECONDS = 60.0  # between explanations, while there is a backlog


_OFFER = attrgetter(*OFFER_COLUMNS)


class TrainingRun:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name
        with database.reading() as connection:
            row = store.find(connection, name)
            latest = versions.version_of(connection, row, row.latest)
        self.key, self._born, self.policy = row.key, row.created, unpack(latest.content)
        self.version: int = latest.version
        self.batch: int = latest.through_batch
        self.learned, self.refused = latest.learned, latest.refused
        self._published_at, self._published = latest.created, latest.learned
        self._size = len(latest.content)
        self._findings, self._explain_after = latest.findings, 0.0
        self._raw_since: float | None = latest.raw_since
        self._revision = 0  # of the settings that the model follows
        self._offers = OfferReader(row.key)
        self._latest_offer: Offer | None = None

    def learn_batches(self, closed: int, read: ClosedBatches | None = None) -> None:
        """Learn the next few of `closed` batches. If this raises, the run must be thrown away.

        `read` may spare it the reading. It must be younger than the run, or it could bring back
        what was erased from the version that the run began with.
        """
        last, learner = min(self.batch + BATCHES_AT_ONCE, closed), self.policy
        if isinstance(learner, Learner):
            with self._database.reading() as connection:
                self._follow_settings(connection)
                if read is None or read[:3] != (self.key, self.batch, last):
                    read = next_batches(connection, self.key, self.batch, closed)
                rows = self._draws(connection, read.decisions)
                lessons = lessons_of(rows, learner.objective.outcomes)
                groups = [list(own) for _, own in groupby(lessons, lambda each: _OFFER(each[0]))]
                offers = [self._offers.offer_of(connection, group[0][0]) for group in groups]
            if rows:
                known = [] if self._raw_since is None else [self._raw_since]
                self._raw_since = min(known + [row.time for row in rows])
            for offer, group in zip(offers, groups, strict=True):
                self._learn(learner, readable_by(learner, offer.parsed), group)
        self.batch = last

    def limits(self, revision: int) -> Sequence[Limit]:
        if revision != self._revision:
            with self._database.reading() as connection:
                self._follow_settings(connection)
        return self.policy.objective.limits

    def _follow_settings(self, connection: Connection) -> None:
        if (row := store.find(connection, self.name)).revision != self._revision:
            tuned(self.policy, store.settings_of(row))
            self._revision = row.revision

    def _draws(self, connection: Connection, read: list[ClosedDecision]) -> list[ClosedDecision]:
        rows = [row for row in read if row.active and row.repeats is None]
        batches = {row.held_out_in for row in rows}
        unfair = {b for b in batches if b and has_heavy_unit(connection, self.key, b)}
        return [row for row in rows if row.held_out_in not in unfair] if unfair else rows

    def _learn(self, learner: Learner, offer: Offer, lessons: Sequence[Lesson]) -> None:
        try:
            teach(learner, offer, lessons)
            self.learned, self._latest_offer = self.learned + len(lessons), offer
        except InputError:  # past a limit of the learner's: save what can be saved
            if len(lessons) == 1:
                self.refused += 1
                return
            self._learn(learner, offer, lessons[: len(lessons) // 2])
            self._learn(learner, offer, lessons[len(lessons) // 2 :])

    def version_is_due(self, now: float) -> bool:
        # A version may be dated in the future, by a clock that was wrong.
        fresh, waited = self.learned - self._published, abs(now - self._published_at)
        enough = fresh >= GROWTH * self._published
        overdue = waited >= min(GROWTH * (now - self._born), LONGEST_SECONDS)
        shortest = max(SHORTEST_SECONDS, min(self._size / BYTES_A_SECOND, LONGEST_SECONDS))
        return bool(fresh > 0 and waited >= shortest and (enough or overdue))

    def report(self, now: float, *, hurried: bool = False) -> None:
        """Store the counts, and a new version if one is due, unless another has been added."""
        counts = {"learned": self.learned, "refused": self.refused}
        version = self._version(hurried) if self.version_is_due(now) else None
        with self._database.writing() as connection:
            row = store.find(connection, self.name, lock=True)
            if (row.key, row.latest) != (self.key, self.version):
                return
            if version is None:
                if self.learned + self.refused >= row.learned + row.refused:  # not mid-replay
                    store.update(connection, row, **counts)
                if self.learned == self._published:  # the latest version is as good as this run
                    versions.catch_up(connection, row, self.batch, self.refused)
                return
            added = versions.add_version(connection, row, **version, **counts)
        self.version, self._published_at, self._published = added, now, self.learned

    def _version(self, hurried: bool) -> dict[str, object]:
        learner, started = self.policy, time.monotonic()
        due = self._explain_after + (_HURRIED_SECONDS if hurried and self._findings else 0)
        if isinstance(learner, Bandit) and self._latest_offer and started >= due:
            with self._database.reading() as connection:
                self._follow_settings(connection)
            found = learner.explain(self._latest_offer, rule=False).to_dict()
            found["more_actions"] = max(len(found["actions"]) - _EXPLAINED, 0)
            found["actions"] = found["actions"][:_EXPLAINED]
            self._findings = text_of(found)
            # Explaining a large model is slow, and may take only a tenth of the learner's time.
            self._explain_after = started + 10 * (time.monotonic() - started)
        content = pack(self.policy)
        self._size = len(content)
        stored = {"findings": self._findings, "raw_since": self._raw_since, "content": content}
        return {"origin": "learning", "through_batch": self.batch, **stored}
