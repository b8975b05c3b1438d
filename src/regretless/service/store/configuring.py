"""Creating a bandit, changing its settings, and replacing its model or its baseline."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, cast

import msgspec
import sqlalchemy as sa
from msgspec import json
from msgspec.structs import asdict

from regretless.core.errors import InputError, listed, shown
from regretless.core.policy import Policy
from regretless.core.rewards import PLAIN
from regretless.experiment.asking import can_choose_from
from regretless.experiment.design import Experiment
from regretless.learners.bandit import Bandit
from regretless.policies import Always, Uniform
from regretless.service.errors import ConflictError, NotFoundError
from regretless.service.models import (
    file_content,
    is_file,
    pack,
    require_tunable,
    servable,
    unpack,
    wait_of,
)
from regretless.service.offers import Catalogue
from regretless.service.revising import UPLOADED, Brought, brought_by, differences, revised
from regretless.service.settings import FIRST_WAIT, LONGEST_WAIT, NAME_PATTERN, Change, Settings
from regretless.service.store import bandits as store
from regretless.service.store import baselines, versions
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import SHARDS, Row, bandits, catalogues, tallies, usage

MAX_BANDITS = 1_000
NO_ACTIONS_YET = ""  # a learner needs one action, and no request can name this one


@dataclass
class _Update:
    """Models are read and packed before the lock is taken, since that can be slow."""

    given: dict[str, Any]
    start: Policy | None = None  # to replace the latest version
    checksum: str | None = None  # of the file that the `model` setting names
    baseline: Policy | None = None

    def __post_init__(self) -> None:
        self.content = self.start and pack(self.start)
        self.experiment = self.start and Experiment.of(self.start)
        self.baseline_content = self.baseline and pack(self.baseline)


def configure(database: Database, name: str, change: Change) -> bool:
    """Create a bandit or change its settings; True if it is new. A repeat changes nothing."""
    return _apply(database, {name: _update_for(database, name, change)})[name]


def configure_all(database: Database, changes: Mapping[str, Change]) -> None:
    """All of them, or none if one is refused."""
    updates = {}
    for name, change in changes.items():
        with _naming(name):
            updates[name] = _update_for(database, name, change)
    _apply(database, updates, _naming)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _update_for(database: Database, name: str, change: Change) -> _Update:
    given = {k: v for k, v in asdict(change).items() if v is not msgspec.UNSET}
    if given.get("baseline") == UPLOADED:
        del given["baseline"]
    with suppress(NotFoundError):
        before = store.settings_of(store.row_of(database, name))
        for setting in ("model", "baseline"):  # each was copied, so its file may have gone since
            path = getattr(before, setting)
            if path is not None and given.get(setting) == path and not is_file(str(path)):
                del given[setting]
    if given.get("model") is None:
        given.pop("model", None)
        return _Update(given)
    content = file_content(given["model"])
    checksum = hashlib.sha256(content).hexdigest()
    return _Update(given, servable(content), checksum)


def upload_model(database: Database, name: str, content: bytes) -> bool:
    """Serve a learner and learn on from it, or serve a fixed policy. True if the bandit is new."""
    return _apply(database, {name: _Update({"model": None}, servable(content))})[name]


def upload_baseline(database: Database, name: str, content: bytes) -> bool:
    update = _Update({"baseline": UPLOADED}, baseline=servable(content))
    return _apply(database, {name: update})[name]


def _apply(
    database: Database, updates: dict[str, _Update], naming: Callable[[str], Any] = nullcontext
) -> dict[str, bool]:
    models = {name: each.start or _latest_model(database, name) for name, each in updates.items()}

    def write() -> dict[str, bool]:
        is_new = {}
        with database.writing() as connection:
            for name in sorted(updates):
                with naming(name):
                    is_new[name] = _write(connection, name, updates[name], models[name])
        return is_new

    with suppress(sa.exc.IntegrityError):  # another replica has just created one
        return write()
    return write()


def _latest_model(database: Database, name: str) -> Policy | None:
    """None if there is none yet, or if it cannot be read: its settings can be changed even so."""
    try:
        with store.reading(database, name) as (connection, row):
            content = versions.version_of(connection, row, row.latest).content
        return unpack(content)
    except InputError:
        return None


def _write(connection: sa.Connection, name: str, update: _Update, model: Policy | None) -> bool:
    try:
        row, new = store.find(connection, name, lock=True), False
    except NotFoundError:
        row, new = _create(connection, name), True
    before, given = store.settings_of(row), dict(update.given)
    if update.start and before.actions is None:
        given.setdefault(
            "actions", [a for a in update.start.actions if a != NO_ACTIONS_YET] or None
        )
    imported = _imported(connection, row, update, before)
    replaces = imported is not None
    settings, brought = revised(before, given, json.decode(row.brought), imported)
    catalogue = Catalogue(text_of(settings.actions)) if settings.actions else None
    if model:
        require_tunable(model, settings)
    if model and catalogue and (update.start or "actions" in given):
        _require_on_offer("model", model, catalogue)
    baseline = _write_baseline(connection, row, update, (before, settings), catalogue, replaces)
    if replaces or new:
        _start_model(connection, row, update, catalogue)
    if text_of(settings.actions) != text_of(before.actions):
        _change_catalogue(connection, row, catalogue)

    design = update.experiment if replaces else None
    control = Uniform([NO_ACTIONS_YET]) if baseline else None  # all that matters is if there is one
    holdout = store.experiment_of(row, settings, control).share(model or Bandit([NO_ACTIONS_YET]))
    grown = min(max(row.wait, FIRST_WAIT, wait_of(model if replaces else None)), LONGEST_WAIT)
    compared = (baseline, holdout, settings.reward_range, settings.objective.sign)
    was_compared = (row.baseline, row.holdout, before.reward_range, before.objective.sign)
    store.update(
        connection,
        row,
        settings=text_of(settings),
        brought=text_of(brought),
        wait=settings.reward_wait_seconds or grown,
        lag=row.lag if settings.report_lag_seconds is None else settings.report_lag_seconds,
        holdout=holdout,
        salt=design.salt if design else row.salt,
        salts_text=design.salts_text if design else row.salts_text,
        baseline=baseline,
        imported=update.checksum or row.imported,
        revision=row.revision + 1,
        epoch=row.epoch + (replaces or compared != was_compared),
        fell_back=None if row.baseline and not baseline else row.fell_back,
    )
    if new:
        store.note_change(connection, row, "created")
    elif changed := differences(before, settings):
        store.note_change(connection, row, "settings changed", **changed)
    if not replaces:
        _check_outcomes(connection, row, before, settings)
    return new


def _check_outcomes(connection: sa.Connection, row: Row, before: Settings, after: Settings) -> None:
    """What was learned of some outcomes says nothing of others."""
    had, has = set(before.objective.outcomes), set(after.objective.outcomes)
    if had & has or (len(had) == len(has) == 1 and PLAIN in had | has):
        return
    if row.learned:
        raise ConflictError(
            "With this worth none of its outcomes would remain, so all that it has learned from "
            f"{row.learned:,} decisions would be lost. Create another bandit, perhaps with this "
            "one's model as its baseline; or roll back to the first version, and ask again."
        )
    if store.counts_of(connection, row).decisions:
        store.note_change(connection, row, "learning restarted")


def _imported(
    connection: sa.Connection, row: Row, update: _Update, before: Settings
) -> Brought | None:
    """What a model file brings, if one takes the place of the latest version."""
    if not (update.start and _replaces_model(connection, row, update)):
        return None
    brought, control = brought_by(update.start), update.experiment and update.experiment.control
    if control and pack(control) == baselines.content_of(connection, row):
        brought["baseline"] = before.baseline  # by whatever name
    return brought


def _start_model(
    connection: sa.Connection, row: Row, update: _Update, catalogue: Catalogue | None
) -> None:
    ids = catalogue.offer.parsed.ids if catalogue else [NO_ACTIONS_YET]
    version = versions.add_version(
        connection,
        row,
        origin="file" if update.start else "new",
        content=update.content or pack(Bandit(ids)),
        learned=0,
        refused=0,
        raw_since=time.time() if update.start else None,
        **versions.present_position(row),
    )
    if row.latest:
        lost = {"before": row.latest, "after": version, "learned": row.learned}
        store.note_change(connection, row, "model replaced", **lost)


def _write_baseline(
    connection: sa.Connection,
    row: Row,
    update: _Update,
    change: tuple[Settings, Settings],
    catalogue: Catalogue | None,
    replaces: bool,
) -> bytes | None:
    """Returns its digest. A path that is named again is read again, since its file may differ."""
    (before, settings), control = change, update.baseline
    if replaces and update.experiment and settings.baseline == UPLOADED:
        control = update.experiment.control
    is_same = settings.baseline == before.baseline
    if settings.baseline not in (None, UPLOADED) and (update.given.get("baseline") or not is_same):
        named = _baseline(settings, catalogue)
        control = None if is_same and isinstance(named, Always) else named
    if is_same and control is None:
        if catalogue and row.baseline and settings.actions != before.actions:
            _require_on_offer(
                "baseline", unpack(baselines.content_of(connection, row) or b""), catalogue
            )
        return cast(bytes | None, row.baseline)
    if control and catalogue:
        _require_on_offer("baseline", control, catalogue)
    content = update.baseline_content or (pack(control) if control else None)
    baselines.put(connection, row, content)
    return baselines.digest_of(content)


def _replaces_model(connection: sa.Connection, row: Row, update: _Update) -> bool:
    if not row.latest:
        return True
    if update.checksum:
        return bool(update.checksum != row.imported)
    return bool(update.content != versions.version_of(connection, row, row.latest).content)


def _create(connection: sa.Connection, name: str) -> Row:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            "A bandit's name is up to 64 letters, digits, dots, hyphens and underscores, and "
            f"starts with a letter or digit, unlike {shown(name)}."
        )
    count = sa.select(sa.func.count()).select_from(bandits).where(store.EXISTING)
    if connection.execute(count).scalar_one() >= MAX_BANDITS:
        raise ConflictError(f"A database holds at most {MAX_BANDITS:,} bandits.")
    numbers = [each.name for each in bandits.c if not (each.nullable or each.primary_key)]
    texts = {"name": name, "settings": "{}", "brought": "{}", "progress": "{}"}
    first = dict.fromkeys(numbers, 0) | texts | {"created": time.time(), "epoch": 1}
    connection.execute(bandits.insert(), first | {"salt": Experiment().salt, "salts_text": False})
    row, zeros = store.find(connection, name), dict.fromkeys(tallies.c.keys(), 0)
    shards = [zeros | {"bandit": row.key, "shard": shard} for shard in range(SHARDS)]
    connection.execute(tallies.insert(), shards)
    connection.execute(usage.insert(), {"bandit": row.key, "settled": 0})
    return row


def _change_catalogue(connection: sa.Connection, row: Row, catalogue: Catalogue | None) -> None:
    own, digest = catalogues.c.bandit == row.key, catalogue and catalogue.digest
    update = catalogues.update().where(own, catalogues.c.digest == sa.bindparam("named"))
    connection.execute(update, {"named": row.catalogue, "retired": time.time()})
    if catalogue and not connection.execute(update, {"named": digest, "retired": None}).rowcount:
        new = {"bandit": row.key, "digest": digest, "actions": catalogue.text}
        connection.execute(catalogues.insert(), new)
    store.update(connection, row, catalogue=digest)


def _baseline(settings: Settings, catalogue: Catalogue | None) -> Policy:
    text = str(settings.baseline)
    if catalogue is None and not text.lower().endswith(".rgl"):
        return Always(text)
    if catalogue and (at := catalogue.offer.locate(settings.baseline)) is not None:
        return Always(catalogue.offer.parsed.ids[at])
    try:
        return servable(file_content(text))
    except InputError as error:
        among = f" ({listed(catalogue.offer.parsed.ids)})" if catalogue else ""
        raise InputError(f"baseline must be an action{among} or a policy file. {error}") from None


def _require_on_offer(setting: str, policy: Policy, catalogue: Catalogue) -> None:
    """Or a setting would do nothing, and nobody would know."""
    if not can_choose_from(policy, offer := catalogue.offer.parsed):
        raise InputError(
            f"The {setting}'s actions, {listed(policy.actions)}, would not be on offer among "
            f"{listed(offer.ids)}. Change `{setting}` and `actions` together."
        )
