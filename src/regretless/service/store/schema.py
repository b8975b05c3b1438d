"""The tables as they are now. Every change to them needs a file in migrations/versions."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

Connection = sa.Connection
Row = sa.Row[*tuple[Any, ...]]

WAITING = 0  # the batch of a decision whose wait has not ended

bandits = sa.Table(
    "regretless_bandits",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("created", sa.Double, nullable=False),
    # Rises whenever a server must read the rest of the row again.
    sa.Column("revision", sa.BigInteger, nullable=False),
    # Rises whenever the monitor must start again, as with a new baseline.
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("brought", sa.Text, nullable=False),  # the settings that came in its model file
    sa.Column("wait", sa.Double, nullable=False),  # the setting, or as far as its default has grown
    sa.Column("lag", sa.Double, nullable=False),  # the same, for `report_lag_seconds`
    sa.Column("catalogue", sa.Text),  # the digest of the settings' actions
    sa.Column("holdout", sa.Double, nullable=False),  # the setting, or else its default
    sa.Column("salt", sa.BigInteger, nullable=False),  # this and the next are the `Experiment`'s
    sa.Column("salts_text", sa.Boolean, nullable=False),
    sa.Column("baseline", sa.LargeBinary),  # a digest of the file, as it was given
    sa.Column("imported", sa.Text),  # a checksum of the last file that the `model` setting named
    sa.Column("latest", sa.BigInteger, nullable=False),  # the version that learning continues from
    sa.Column("pinned", sa.BigInteger),
    sa.Column("fell_back", sa.Double),  # when
    sa.Column("batches", sa.BigInteger, nullable=False),
    sa.Column("monitored", sa.BigInteger, nullable=False),  # the last batch counted in `progress`
    sa.Column("learned", sa.BigInteger, nullable=False),
    sa.Column("refused", sa.BigInteger, nullable=False),
    sa.Column("erased", sa.BigInteger, nullable=False),  # decisions gone before they were counted
    sa.Column("progress", sa.Text, nullable=False),  # counts, charts and the monitor
    # A deleted bandit's row stays, emptied, so that its key is never given to another.
    # Its `latest` turns 0 once all else of it has gone.
    sa.Column("deleted", sa.Double),
)

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _where_given(column: str) -> dict[str, Any]:
    return {f"{kind}_where": sa.text(f"{column} IS NOT NULL") for kind in ("sqlite", "postgresql")}


decisions = sa.Table(
    "regretless_decisions",
    metadata,
    sa.Column("key", _KEY, primary_key=True),
    sa.Column("bandit", sa.Integer, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("batch", sa.BigInteger, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("due", sa.Double, nullable=False),  # when the wait ends
    sa.Column("size", sa.Integer, nullable=False),  # roughly, in bytes, once read
    sa.Column("active", sa.Boolean, nullable=False),
    sa.Column("activated", sa.Double),  # when, if it was deferred
    sa.Column("default_reward", sa.Double),
    sa.Column("unit", sa.Text),
    sa.Column("repeats", sa.Text),  # the id of the draw whose action a sticky decision repeats
    sa.Column("held_out", sa.Boolean),  # null if it was stored before this was recorded
    sa.Column("holdout", sa.Double, nullable=False),  # the share that was being held out
    # The control's probability over the logged one; null if the baseline was not on offer.
    sa.Column("weight", sa.Double),
    sa.Column("epoch", sa.BigInteger, nullable=False),  # 0 if the monitor should skip it
    sa.Column("model_version", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),  # paid whatever followed
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("catalogue", sa.Text),
    sa.Column("action", sa.Text, nullable=False),  # JSON, like all the text below
    sa.Column("ranking", sa.Text),  # [action, probability] for each position
    sa.Column("prices", sa.Text),  # a `Price` for each position; null for a plain reward
    sa.Column("offered", sa.Text),  # this and the next three are as the request gave them
    sa.Column("costs", sa.Text),
    sa.Column("excluded", sa.Text),
    sa.Column("baseline", sa.Text),
    sa.Column("probabilities", sa.LargeBinary, nullable=False),  # see records.packed
    sa.Column("context", sa.Text, nullable=False),
    sa.Index("regretless_decisions_by_id", "bandit", "id", unique=True),
    sa.Index("regretless_decisions_by_batch", "bandit", "batch", "due"),
    sa.Index("regretless_decisions_by_time", "bandit", "time"),
    sa.Index(
        "regretless_decisions_by_unit", "bandit", "unit", "repeats", "time", **_where_given("unit")
    ),
)

# Rewards are only ever appended. An outcome's amount is the sum of those accepted.
rewards = sa.Table(
    "regretless_rewards",
    metadata,
    sa.Column("key", _KEY, primary_key=True),
    sa.Column("bandit", sa.Integer, nullable=False),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("draw", sa.Text),  # the decision's `repeats`
    sa.Column("event", sa.Text),
    sa.Column("event_id", sa.Text),
    sa.Column("unit", sa.Text),  # if it has an event_id, or matched no decision
    sa.Column("position", sa.Integer, nullable=False),  # in a ranking, from 0
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("time", sa.Double),  # when it happened; null if that was not yet recorded
    sa.Column("lag", sa.Double),  # how much later it was reported, if its time was given
    sa.Column("arrived", sa.Double),  # null if that was not yet recorded
    sa.Column("moved_to", sa.Double),  # the `horizon`, if its own time had been learned by then
    sa.Column("status", sa.Text, nullable=False),  # accepted, ignored, late or unmatched
    sa.Index("regretless_rewards_by_decision", "bandit", "decision"),
    sa.Index("regretless_rewards_by_draw", "bandit", "draw", **_where_given("draw")),
    sa.Index("regretless_rewards_by_unit", "bandit", "unit", "event_id", **_where_given("unit")),
    sa.Index("regretless_rewards_by_arrival", "bandit", "arrived", **_where_given("arrived")),
)

# Each value that the `actions` setting has had, so that decisions need not repeat it.
catalogues = sa.Table(
    "regretless_catalogues",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("retired", sa.Double),  # when the setting changed
    sa.Column("actions", sa.Text, nullable=False),
)

# What was done to a bandit, and when: settings, pins, rollbacks and fall backs.
changes = sa.Table(
    "regretless_changes",
    metadata,
    sa.Column("key", _KEY, primary_key=True),
    sa.Column("bandit", sa.Integer, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Index("regretless_changes_by_bandit", "bandit", "key"),
)

# Counts are split over shards so that replicas do not queue for one row.
tallies = sa.Table(
    "regretless_tallies",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True),
    sa.Column("shard", sa.Integer, primary_key=True),
    sa.Column("decisions", sa.BigInteger, nullable=False),
    sa.Column("rewards", sa.BigInteger, nullable=False),
    sa.Column("late_rewards", sa.BigInteger, nullable=False),
    sa.Column("unmatched_rewards", sa.BigInteger, nullable=False),
    sa.Column("sealed", sa.Double, nullable=False),  # no reward still to come is dated earlier
    sa.Column("horizon", sa.Double, nullable=False),  # nor goes in a stretch that ends by this
)
SHARDS = 16

models = sa.Table(
    "regretless_models",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("through_batch", sa.BigInteger, nullable=False),
    # Of the decisions that are in no batch up to that, it has the stretches that ended by this.
    sa.Column("through_time", sa.Double, nullable=False, server_default="0"),
    sa.Column("learned", sa.BigInteger, nullable=False),
    sa.Column("refused", sa.BigInteger, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("findings", sa.Text),
    # No raw round in it is older; null if it has none.
    sa.Column("raw_since", sa.Double, server_default="0"),
    sa.Column("content", sa.LargeBinary, nullable=False),  # a model file, compressed with zlib
)

baselines = sa.Table(
    "regretless_baselines",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.LargeBinary, nullable=False),  # as in `models`
)

usage = sa.Table(
    "regretless_usage",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", sa.Text),  # of a `Usage`
    sa.Column("settled", sa.BigInteger, nullable=False),  # the last batch whose outcomes it has
)

lease = sa.Table(
    "regretless_lease",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)
