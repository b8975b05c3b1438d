"""Creating a bandit, changing its settings, and replacing its model or its baseline."""

import hashlib
import math
import re
import time
from collections.abc import Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeGuard

import msgspec
import sqlalchemy as sa
from msgspec import json
from msgspec.structs import asdict, replace

from regretless.core.errors import InputError, listed, shown
from regretless.core.learner import Learner
from regretless.learners.bandit import Bandit
from regretless.policies import Always, Uniform
from regretless.service.errors import ConflictError, NotFoundError
from regretless.service.models import Model, file_content, is_file, servable
from regretless.service.offers import Catalogue, ServedOffer
from regretless.service.settings import (
    BASELINE_HOLDOUT,
    FIRST_WAIT,
    NAME_PATTERN,
    RANDOM_HOLDOUT,
    Change,
    Settings,
    settings_for,
)
from regretless.service.store import bandits as store
from regretless.service.store import baselines, versions
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import SHARDS, Row, bandits, catalogues, tallies

MAX_BANDITS = 1_000
NO_ACTIONS_YET = ""  # a learner needs one action, and no request can name this one
_NOTED_ENTRIES = 10
UPLOADED = "(uploaded)"  # the `baseline` setting, when the policy came with no path


@dataclass
class _Update:
    """Models are read and packed before the lock is taken, since that can be slow."""

    given: dict[str, Any]
    start: Model | None = None  # to replace the latest version
    checksum: str | None = None  # of the file that the `model` setting names
    baseline: Model | None = None

    def __post_init__(self) -> None:
        self.content = self.start and self.start.pack()
        self.baseline_content = self.baseline and self.baseline.pack()


def configure(database: Database, name: str, change: Change) -> bool:
    """Create a bandit or change its settings; True if it is new. A repeat changes nothing."""
    given = {k: v for k, v in asdict(change).items() if v is not msgspec.UNSET}
    if given.get("baseline") == UPLOADED:
        del given["baseline"]
    with suppress(NotFoundError), database.reading() as connection:
        before = store.settings_of(store.find(connection, name))
        for setting in ("model", "baseline"):  # each was copied, so its file may have gone since
            path = getattr(before, setting)
            if path is not None and given.get(setting) == path and not is_file(str(path)):
                del given[setting]
    if given.get("model") is None:
        given.pop("model", None)
        return _apply(database, name, _Update(given))
    content = file_content(given["model"])
    checksum = hashlib.sha256(content).hexdigest()
    return _apply(database, name, _Update(given, servable(content), checksum))


def upload_model(database: Database, name: str, content: bytes) -> bool:
    """Serve a learner and learn on from it, or serve a fixed policy. True if the bandit is new."""
    return _apply(database, name, _Update({"model": None}, servable(content)))


def upload_baseline(database: Database, name: str, content: bytes) -> bool:
    return _apply(database, name, _Update({"baseline": UPLOADED}, baseline=servable(content)))


def _apply(database: Database, name: str, update: _Update) -> bool:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            "A bandit's name is up to 64 letters, digits, dots, hyphens and underscores, and "
            f"starts with a letter or digit, unlike {shown(name)}."
        )
    model = update.start or _latest_model(database, name)
    # Another replica may have just created it, and then the second try finds it.
    with suppress(sa.exc.IntegrityError), database.writing() as connection:
        return _write(connection, name, update, model)
    with database.writing() as connection:
        return _write(connection, name, update, model)


def _latest_model(database: Database, name: str) -> Model | None:
    """None if there is none yet, or if it cannot be read: its settings can be changed even so."""
    try:
        with database.reading() as connection:
            row = store.find(connection, name)
            content = versions.version_of(connection, row, row.latest).content
        return Model.unpack(content)
    except InputError:
        return None


def _write(connection: sa.Connection, name: str, update: _Update, model: Model | None) -> bool:
    try:
        row, new = store.find(connection, name, lock=True), False
    except NotFoundError:
        row, new = _create(connection, name), True
    before, given = store.settings_of(row), update.given
    replaces = _replaces_model(connection, row, update)
    brought = json.decode(row.brought)
    settings = replace(before, **_implied(row, before, update) | given)
    if update.start and replaces:  # what the last file brought goes with it
        left = [n for n, value in brought.items() if getattr(before, n) == value and n not in given]
        settings, brought = replace(settings, **dict.fromkeys(left)), _brought(update.start)
    settings = _with_brought(settings, brought, everything=replaces)
    encoded = _validated(settings)
    catalogue = Catalogue(text_of(settings.actions)) if settings.actions else None
    baseline, control = row.baseline, update.baseline
    if "baseline" in given:
        control = control or _baseline(settings, catalogue)
        is_action = isinstance(control and control.policy, Always) and not update.baseline
        if not (is_action and settings.baseline == before.baseline):
            packed = update.baseline_content or (control.pack() if control else None)
            baseline = baselines.digest_of(packed)
            baselines.put(connection, row, packed)
    elif catalogue and settings.actions != before.actions and row.baseline:
        control = Model.unpack(baselines.content_of(connection, row) or b"")
    if model:
        model.require_tunable(settings)
    if catalogue:
        fresh = model if update.start or "actions" in given else None
        _require_on_offer(catalogue.offer, fresh, control)

    if replaces or new:
        ids = catalogue.offer.parsed.ids if catalogue else [NO_ACTIONS_YET]
        content = update.content or Model(Bandit(ids)).pack()
        counts = {"through_batch": row.batches, "learned": 0, "refused": 0}
        counts["raw_since"] = time.time() if replaces else None
        origin = "file" if replaces else "new"
        version = versions.add_version(connection, row, origin=origin, content=content, **counts)
        if not new:
            lost = {"before": row.latest, "after": version, "learned": row.learned}
            store.note_change(connection, row, "model replaced", **lost)

    # A bandit that holds nothing out starts to only when it is told to, or given a baseline.
    resettled = new or row.holdout or "holdout" in given or bool(baseline) != bool(row.baseline)
    holdout = _holdout(settings, baseline, model) if resettled else row.holdout
    compared = (baseline, holdout, settings.reward_range, settings.objective.sign)
    was_compared = (row.baseline, row.holdout, before.reward_range, before.objective.sign)
    if text_of(settings.actions) != text_of(before.actions):
        _change_catalogue(connection, row, catalogue)
    store.update(
        connection,
        row,
        settings=encoded,
        brought=text_of(brought),
        wait=settings.reward_wait_seconds or max(row.wait, FIRST_WAIT),
        lag=row.lag if settings.report_lag_seconds is None else settings.report_lag_seconds,
        holdout=holdout,
        baseline=baseline,
        imported=update.checksum or row.imported,
        revision=row.revision + 1,
        epoch=row.epoch + (replaces or compared != was_compared),
        fell_back=None if row.baseline and not baseline else row.fell_back,
    )
    if new:
        store.note_change(connection, row, "created")
    elif changed := _differences(before, settings):
        store.note_change(connection, row, "settings changed", **changed)
    return new


def _replaces_model(connection: sa.Connection, row: Row, update: _Update) -> bool:
    if update.start is None or not row.latest:
        return update.start is not None
    if update.checksum:
        return bool(update.checksum != row.imported)
    return bool(update.content != versions.version_of(connection, row, row.latest).content)


def _implied(row: Row, before: Settings, update: _Update) -> dict[str, Any]:
    """Settings that follow from those given."""
    implied: dict[str, Any] = {}
    if update.start and before.actions is None:
        implied["actions"] = [a for a in update.start.policy.actions if a != NO_ACTIONS_YET] or None
    if row.baseline and update.given.get("baseline", UPLOADED) is None:
        implied["holdout"] = None  # or the baseline's share would be played at random
    return implied


def _brought(model: Model) -> dict[str, Any]:
    """The settings that a model file declares. A policy that was fitted always has a direction."""
    direction = {} if isinstance(model.policy, Always | Uniform) else {"minimize": False}
    return direction | settings_for(model.policy.objective)


def _with_brought(settings: Settings, brought: dict[str, Any], *, everything: bool) -> Settings:
    """A setting that is null is the model file's. None may contradict the file as it comes in, and
    the direction never may."""
    for name, value in brought.items():
        if getattr(settings, name) not in (None, value) and (everything or name == "minimize"):
            later = "" if name == "minimize" else " You can change it once the model is served."
            raise ConflictError(
                f"The model file has {name} = {text_of(value)[:200]}, but the bandit's is "
                f"{text_of(getattr(settings, name))[:200]}. Set {name} to null to take the "
                f"file's.{later}"
            )
    taken = {name: value for name, value in brought.items() if getattr(settings, name) is None}
    if settings.worth and settings.margin in (None, brought.get("margin")):
        taken["margin"] = None  # the worth takes its place
    return replace(settings, **taken)


def _holdout(settings: Settings, baseline: bytes | None, model: Model | None) -> float:
    if settings.holdout is not None:
        return settings.holdout
    if baseline:
        return BASELINE_HOLDOUT
    return RANDOM_HOLDOUT if model is None or isinstance(model.policy, Learner) else 0.0


def _differences(before: Settings, after: Settings) -> dict[str, Any]:
    """Old and new values: of an object, the entries that differ; of many, how many there are."""
    old, new, differences = asdict(before), asdict(after), {}
    for name in (name for name in new if old[name] != new[name]):
        pair = [old[name], new[name]]
        if name != "actions" and all(isinstance(each, dict) for each in pair):
            pair = [{k: v for k, v in a.items() if b.get(k) != v} for a, b in (pair, pair[::-1])]
        differences[name] = [len(each) if _is_long(name, each) else each for each in pair]
    return differences


def _is_long(name: str, value: object) -> TypeGuard[Sized]:
    """Actions are never listed, since their ids may have to be erased."""
    return isinstance(value, list | dict) and (name == "actions" or len(value) > _NOTED_ENTRIES)


def _create(connection: sa.Connection, name: str) -> Row:
    count = sa.select(sa.func.count()).select_from(bandits).where(store.EXISTING)
    if connection.execute(count).scalar_one() >= MAX_BANDITS:
        raise ConflictError(f"A database holds at most {MAX_BANDITS:,} bandits.")
    numbers = [each.name for each in bandits.c if not (each.nullable or each.primary_key)]
    texts = {"name": name, "settings": "{}", "brought": "{}", "progress": "{}"}
    first = dict.fromkeys(numbers, 0) | texts | {"created": time.time(), "epoch": 1}
    connection.execute(bandits.insert(), first)
    row, counts = store.find(connection, name), dict.fromkeys([*store.Counts._fields, "sealed"], 0)
    shards = [{"bandit": row.key, "shard": shard, **counts} for shard in range(SHARDS)]
    connection.execute(tallies.insert(), shards)
    return row


def _change_catalogue(connection: sa.Connection, row: Row, catalogue: Catalogue | None) -> None:
    own, digest = catalogues.c.bandit == row.key, catalogue and catalogue.digest
    update = catalogues.update().where(own, catalogues.c.digest == sa.bindparam("named"))
    connection.execute(update, {"named": row.catalogue, "retired": time.time()})
    if catalogue and not connection.execute(update, {"named": digest, "retired": None}).rowcount:
        new = {"bandit": row.key, "digest": digest, "actions": catalogue.text}
        connection.execute(catalogues.insert(), new)
    store.update(connection, row, catalogue=digest)


def _validated(settings: Settings) -> str:
    if settings.reward_range and settings.reward_range[0] >= settings.reward_range[1]:
        raise InputError("reward_range is [low, high], the lower first.")
    if len(settings.objective.outcomes) > 1 and settings.default_reward:
        raise InputError("With several outcomes, default_reward is 0 or null.")
    if (settings.retention_days or math.inf) * 86_400 < (settings.sticky_seconds or 0):
        raise InputError(
            "retention_days is shorter than sticky_seconds, so units would lose their actions."
        )
    encoded = text_of(settings)
    try:
        json.decode(encoded, type=Settings)
    except msgspec.ValidationError as error:  # such as a model's ids that are booleans
        raise InputError(f"These settings cannot be served: {error}") from None
    return encoded


def _baseline(settings: Settings, catalogue: Catalogue | None) -> Model | None:
    if settings.baseline is None:
        return None
    text = str(settings.baseline)
    if catalogue is None and not text.lower().endswith(".rgl"):
        return Model(Always(text))
    if catalogue and (at := catalogue.offer.locate(settings.baseline)) is not None:
        return Model(Always(catalogue.offer.parsed.ids[at]))
    try:
        return servable(file_content(text))
    except InputError as error:
        among = f" ({listed(catalogue.offer.parsed.ids)})" if catalogue else ""
        raise InputError(f"baseline must be an action{among} or a policy file. {error}") from None


def _require_on_offer(offer: ServedOffer, model: Model | None, baseline: Model | None) -> None:
    """Or a setting would do nothing, and nobody would know."""
    ids = listed(offer.parsed.ids)
    for setting, policy in (("baseline", baseline), ("model", model)):
        if policy and not policy.can_choose_from(offer.parsed):
            raise InputError(
                f"The {setting}'s actions, {listed(policy.policy.actions)}, would not be on offer "
                f"among {ids}. Change `{setting}` and `actions` together."
            )
