"""One bandit's learner in training: its latest version, plus all that has come since.

A version records the last batch that it has learned, and how far it has learned the stretches of
later decisions. After a crash the next run loads the latest version and replays what follows, so
nothing is learned twice or missed.
"""

import math
import time
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from regretless.core.actions import Offer
from regretless.core.errors import InputError
from regretless.core.learner import Learner
from regretless.experiment.asking import readable_by
from regretless.learners.bandit import Bandit
from regretless.service.learning.lessons import Lesson, lesson_of, teach
from regretless.service.learning.progress import progress_from
from regretless.service.models import pack, tuned, unpack, wait_of
from regretless.service.store import bandits as store
from regretless.service.store import history, stretches, versions
from regretless.service.store.catalogues import OFFER_COLUMNS, OfferReader
from regretless.service.store.closed import ClosedBatches, ClosedDecision, next_batches
from regretless.service.store.closing import BATCHES_AT_ONCE
from regretless.service.store.crediting import CLOCKS_DIFFER_SECONDS
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import Row

# Versions come less often as there is less to gain from each.
GROWTH = 0.05
SHORTEST_SECONDS, LONGEST_SECONDS = 1.0, 600.0
# Every replica stops to load a version. At this rate that takes a hundredth of its time.
BYTES_A_SECOND = 400_000
# A stretch is read this long after its rewards are due, when every replica has stored its part.
UNSETTLED_SECONDS = CLOCKS_DIFFER_SECONDS

_EXPLAINED = 100  # actions, best first
_HURRIED_SECONDS = 60.0  # between explanations, while there is a backlog
_OFFER = attrgetter(*OFFER_COLUMNS)


class TrainingRun:
    """If a method that learns raises, the run must be thrown away."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name
        with store.reading(database, name) as (connection, row):
            latest = versions.version_of(connection, row, row.latest)
        self.key, self.policy = row.key, unpack(latest.content)
        self.version: int = latest.version
        self.batch: int = latest.through_batch
        self._time: float = latest.through_time
        self._oldest: float | None = None  # no decision that it has yet to learn is as old
        self.learned, self.refused = latest.learned, latest.refused
        self._published_at, self._unpublished = latest.created, 0  # lessons
        self._size = len(latest.content)
        self._findings, self._explain_after = latest.findings, 0.0
        self._raw_since: float | None = latest.raw_since
        self._offers = OfferReader(row.key)
        self._latest_offer: Offer | None = None
        self._follow(row)

    def follow_settings(self, revision: int) -> None:
        if revision != self._row.revision:
            self._follow(store.row_of(self._database, self.name))

    def _follow(self, row: Row) -> None:
        self._row, learner = row, tuned(self.policy, store.settings_of(row))
        if isinstance(learner, Bandit) and (wait_of(learner) or stretches.is_long(row)):
            learner.wait_seconds = row.wait

    def learn_batches(self, closed: int, read: ClosedBatches | None = None) -> None:
        """Learn what is left of the next few of `closed` batches.

        `read` may spare it the reading. It must be younger than the run, or it could bring back
        what was erased from the version that the run began with.
        """
        last = min(self.batch + BATCHES_AT_ONCE, closed)
        if isinstance(self.policy, Learner):
            if read is None or read[:3] != (self.key, self.batch, last):
                with self._database.reading() as connection:
                    read = next_batches(connection, self.key, self.batch, closed)
            self._learn(self.policy, read.decisions, None)
        self.batch = last

    def learn_stretches(self, now: float) -> bool:
        """Learn some of what has come for decisions that still wait. True if there is more."""
        row = store.row_of(self._database, self.name)
        progress = progress_from(row.progress)
        # Until the first reward, silence may only mean that they are reported late.
        if not progress.arrived or progress.lacks_times(now, row.lag):
            return False
        goal = until = now - row.lag - UNSETTLED_SECONDS
        if isinstance(self.policy, Learner) and self.policy.learns_early:
            # The clock was fast. `now` cannot tell that: a rival may have gone on during a stall.
            if self._time > time.time():
                self._time, self._oldest = goal, None
            if self._time >= goal:
                return False
            stretches.seal(self._database, self.key, goal)
            with self._database.reading() as connection:
                if self._oldest is None:
                    earliest = history.earliest(connection, self.key, self.batch)
                    self._oldest = min(earliest or goal, goal) - 1
                place = self.key, self.batch, self._oldest, (self._time, goal)
                read, until = stretches.next_stretches(connection, *place)
            self._learn(self.policy, read, until)
        self._time = until
        return bool(until < goal)

    def _learn(self, learner: Learner, read: list[ClosedDecision], until: float | None) -> None:
        """Each decision's stretches since the last that was learned, `until` then or to its end."""
        outcomes, lessons = learner.objective.outcomes, []
        since, wait = self._time if learner.learns_early else 0.0, wait_of(learner) or math.inf
        for decision in read:
            start = stretches.age_reached(decision, since) if decision.time < since else 0.0
            end = math.inf if until is None else stretches.age_reached(decision, until)
            own_wait = decision.due - (decision.activated or decision.time)
            if start >= wait or (own_wait > wait + 1 and decision.default_reward == 0):
                end = min(end, wait)  # it was made when more counted than the learner now predicts
            if lesson := lesson_of(decision, outcomes, start, end):
                lessons.append(lesson)
        with self._database.reading() as connection:
            groups = [list(own) for _, own in groupby(lessons, lambda each: _OFFER(each[0]))]
            offers = [self._offers.offer_of(connection, group[0][0]) for group in groups]
        if lessons:
            oldest = min(each.decision.time for each in lessons)
            self._raw_since = oldest if self._raw_since is None else min(oldest, self._raw_since)
        for offer, group in zip(offers, groups, strict=True):
            self._teach(learner, readable_by(learner, offer.parsed), group)

    def _teach(self, learner: Learner, offer: Offer, lessons: Sequence[Lesson]) -> None:
        firsts = sum(not each.start for each in lessons)
        try:
            teach(learner, offer, lessons)
            self.learned, self._latest_offer = self.learned + firsts, offer
            self._unpublished += len(lessons)
        except InputError:  # past a limit of the learner's: save what can be saved
            if len(lessons) == 1:
                self.refused += firsts
                return
            self._teach(learner, offer, lessons[: len(lessons) // 2])
            self._teach(learner, offer, lessons[len(lessons) // 2 :])

    def version_is_due(self, now: float) -> bool:
        # A version may be dated in the future, by a clock that was wrong.
        fresh, waited = self._unpublished, abs(now - self._published_at)
        enough = fresh >= GROWTH * (self.learned - fresh)
        overdue = waited >= min(GROWTH * (now - self._row.created), LONGEST_SECONDS)
        shortest = max(SHORTEST_SECONDS, min(self._size / BYTES_A_SECOND, LONGEST_SECONDS))
        return bool(fresh > 0 and waited >= shortest and (enough or overdue))

    def report(self, now: float, *, hurried: bool = False) -> None:
        """Store the counts, and a new version if one is due, unless another has been added."""
        counts = {"learned": self.learned, "refused": self.refused}
        position = {"through_batch": self.batch, "through_time": self._time}
        version = self._version(hurried) if self.version_is_due(now) else None
        with store.locking(self._database, self.name) as (connection, row):
            if (row.key, row.latest) != (self.key, self.version):
                return
            if version is None:
                if self.learned + self.refused >= row.learned + row.refused:  # not mid-replay
                    store.update(connection, row, **counts)
                if not self._unpublished:  # the latest version is as good as this run
                    versions.catch_up(connection, row, refused=self.refused, **position)
                return
            added = versions.add_version(connection, row, **version, **position, **counts)
        self.version, self._published_at, self._unpublished = added, now, 0

    def _version(self, hurried: bool) -> dict[str, object]:
        learner, started = self.policy, time.monotonic()
        due = self._explain_after + (_HURRIED_SECONDS if hurried and self._findings else 0)
        if isinstance(learner, Bandit) and self._latest_offer and started >= due:
            found = learner.explain(self._latest_offer, rule=False).to_dict()
            found["more_actions"] = max(len(found["actions"]) - _EXPLAINED, 0)
            found["actions"] = found["actions"][:_EXPLAINED]
            self._findings = text_of(found)
            # Explaining a large model is slow, and may take only a tenth of the learner's time.
            self._explain_after = started + 10 * (time.monotonic() - started)
        content = pack(self.policy)
        self._size = len(content)
        stored = {"findings": self._findings, "raw_since": self._raw_since, "content": content}
        return {"origin": "learning", **stored}
