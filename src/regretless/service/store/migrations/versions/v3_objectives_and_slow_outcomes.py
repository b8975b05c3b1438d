"""Each decision's own prices, rewards by unit and time, and learning before a wait ends."""

import hashlib
import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

from regretless.core.errors import InputError
from regretless.core.learner import Learner
from regretless.loading import load
from regretless.service.store.migrations.v3_monitor import upgraded_progress

revision = "3"
down_revision = "2"

_OLD_DEFAULT_WAIT = 600


def upgrade() -> None:
    """Columns are only added, so that no large table is rewritten."""
    for table, columns in {
        "bandits": [
            sa.Column("brought", sa.Text, nullable=False, server_default="{}"),
            _zero("salt", sa.BigInteger),
            sa.Column("salts_text", sa.Boolean, nullable=False, server_default=sa.true()),
            _zero("wait", sa.Double),
            _zero("lag", sa.Double),
        ],
        "decisions": [
            _zero("holdout", sa.Double),
            sa.Column("prices", sa.Text),
            sa.Column("costs", sa.Text),
            sa.Column("activated", sa.Double),
        ],
        "models": [_zero("through_time", sa.Double)],
        "rewards": [
            sa.Column("event_id", sa.Text),
            sa.Column("unit", sa.Text),
            sa.Column("lag", sa.Double),
            sa.Column("arrived", sa.Double),
            sa.Column("moved_to", sa.Double),
        ],
        "tallies": [
            _zero("unmatched_rewards", sa.BigInteger),
            _zero("sealed", sa.Double),
            _zero("horizon", sa.Double),
        ],
    }.items():
        for column in columns:
            op.add_column(f"regretless_{table}", column)
    op.create_table(
        "regretless_baselines",
        sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    _run(
        "INSERT INTO regretless_baselines "
        "SELECT key, baseline FROM regretless_bandits WHERE baseline IS NOT NULL"
    )
    op.create_table(
        "regretless_usage",
        sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("state", sa.Text),
        sa.Column("settled", sa.BigInteger, nullable=False),
    )
    _index_rewards("unit", "unit", "event_id")
    _index_rewards("arrival", "arrived")
    for row in _run("SELECT * FROM regretless_bandits WHERE deleted IS NULL").all():
        _upgrade_bandit(row)


def _run(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), values)


def _zero(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default="0")


def _index_rewards(name: str, *columns: str) -> None:
    given = sa.text(f"{columns[0]} IS NOT NULL")
    where: dict[str, Any] = {"sqlite_where": given, "postgresql_where": given}
    op.create_index(
        f"regretless_rewards_by_{name}", "regretless_rewards", ["bandit", *columns], **where
    )


def _upgrade_bandit(row: Any) -> None:
    settings, brought = json.loads(row.settings), dict[str, Any]()
    wait = settings["reward_wait_seconds"]
    if wait == _OLD_DEFAULT_WAIT:
        settings["reward_wait_seconds"] = None
    if policy := _latest_model(row):  # the service used to ignore a campaign's margin and direction
        objective = policy.objective
        brought = {"margin": objective.margin} if objective.margin != 1 else {}
        brought |= {"minimize": True} if objective.minimize else {}
    if not row.holdout and (settings.get("holdout") or isinstance(policy, Learner)):
        settings["holdout"] = 0  # it began before a holdout was the default
    _run("INSERT INTO regretless_usage VALUES (:key, NULL, 0)", key=row.key)
    tally = _run("SELECT sum(rewards) FROM regretless_tallies WHERE bandit = :key", key=row.key)
    progress = upgraded_progress(json.loads(row.progress), row.holdout, int(tally.scalar() or 0))
    values = {
        "progress": json.dumps(progress),
        "epoch": row.epoch + bool(brought),  # the lift so far is in other terms
        "settings": json.dumps(settings | brought),
        "brought": json.dumps(brought),
        "wait": wait,
        "salt": int(row.created * 1e6) + row.key,  # so that the same units are held out
        "baseline": row.baseline and hashlib.sha256(row.baseline).digest(),
    }
    changes = ", ".join(f"{name} = :{name}" for name in values)
    _run(f"UPDATE regretless_bandits SET {changes} WHERE key = :key", key=row.key, **values)
    for batches in ("batch = 0", "batch > :monitored"):  # the monitor has yet to count these
        _run(
            f"UPDATE regretless_decisions SET holdout = :holdout WHERE bandit = :key AND {batches}",
            holdout=row.holdout,
            key=row.key,
            monitored=row.monitored,
        )


def _latest_model(row: Any) -> Any:
    query = "SELECT content FROM regretless_models WHERE bandit = :key AND version = :latest"
    try:
        return load(zlib.decompress(_run(query, key=row.key, latest=row.latest).scalar_one()))
    except (InputError, zlib.error):  # a damaged model must not keep the others from upgrading
        return None
