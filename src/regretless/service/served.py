"""The bandits that this server holds in memory, kept in step with the database."""

import threading
from dataclasses import dataclass, replace

from regretless.core.errors import InputError, shown
from regretless.core.pacing import Pacer
from regretless.core.policy import Policy
from regretless.experiment.design import Experiment
from regretless.service import events
from regretless.service.errors import NotFoundError, UnavailableError
from regretless.service.models import tuned, unpack
from regretless.service.offers import Catalogue
from regretless.service.prices import PriceList
from regretless.service.settings import Settings
from regretless.service.store import bandits as store
from regretless.service.store import baselines, versions
from regretless.service.store.catalogues import read_catalogue
from regretless.service.store.database import Database


@dataclass(frozen=True, eq=False)
class ServedBandit:
    """All that a decision needs. It never changes: a refresh puts a new one in its place."""

    key: int
    revision: int
    settings: Settings
    catalogue: Catalogue | None
    experiment: Experiment
    baseline_digest: bytes | None
    fell_back: bool
    epoch: int
    wait: float
    prices: PriceList
    wanted: int  # the version pinned, or the latest
    version: int
    policy: Policy
    pacer: Pacer  # it outlasts versions, and only the thread that writes may use it

    @property
    def holdout(self) -> float:
        return self.experiment.share(self.policy)


class ServedBandits:
    """A bandit is loaded when it is first asked for, so that starting takes no longer with many."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self.loaded: dict[str, ServedBandit] = {}

    def refresh(self) -> None:
        with self._database.reading() as connection:
            stored = {row[0]: row[1:] for row in store.existing(connection)}
        for name, known in list(self.loaded.items()):
            if stored.get(name) != (known.key, known.revision, known.wanted):
                try:
                    self.load(name)
                except NotFoundError:
                    continue
                except UnreadableModelError:  # one must not hold up the others
                    events.failure("model not loaded", bandit=name)

    def load(self, name: str) -> ServedBandit:
        with self._lock:
            try:
                self.loaded[name] = self._read(name, self.loaded.get(name))
            except (NotFoundError, UnreadableModelError):
                self.loaded.pop(name, None)
                raise
            return self.loaded[name]

    def _read(self, name: str, known: ServedBandit | None) -> ServedBandit:
        with store.reading(self._database, name) as (connection, row):
            version = versions.served_version(connection, row)
            content = versions.version_of(connection, row, version).content
            unchanged = known and (known.key, known.revision) == (row.key, row.revision)
            catalogue = known.catalogue if known else None
            if row.catalogue != (catalogue and catalogue.digest):
                catalogue = row.catalogue and read_catalogue(connection, row.key, row.catalogue)
            same = known and known.baseline_digest == row.baseline
            packed = None if same else baselines.content_of(connection, row)
        settings = known.settings if known and unchanged else store.settings_of(row)
        try:
            policy = tuned(unpack(content), settings)
            if known and unchanged:
                return replace(
                    known, wanted=row.pinned or row.latest, version=version, policy=policy
                )
            control = (
                unpack(packed) if packed else known.experiment.control if known and same else None
            )
            same_aim = known and (known.key, known.prices.objective) == (row.key, policy.objective)
            return ServedBandit(
                key=row.key,
                revision=row.revision,
                settings=settings,
                catalogue=catalogue,
                experiment=store.experiment_of(row, settings, control),
                baseline_digest=row.baseline,
                fell_back=row.fell_back is not None,
                epoch=row.epoch,
                wait=row.wait,
                prices=PriceList(policy.objective),
                wanted=row.pinned or row.latest,
                version=version,
                policy=policy,
                pacer=known.pacer if known and same_aim else Pacer(),
            )
        except InputError as error:
            raise UnreadableModelError(f"Bandit {shown(name)} cannot be served. {error}") from None


class UnreadableModelError(UnavailableError):
    """The fault is the server's, not the caller's, and another replica may not share it."""
