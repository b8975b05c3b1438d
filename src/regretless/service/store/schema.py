"""The tables as they are now. Every change to them needs a file in migrations/versions."""

import sqlalchemy as sa

metadata = sa.MetaData()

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
    sa.Column("terms", sa.BigInteger, nullable=False),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("baseline", sa.LargeBinary),
    sa.Column("imported", sa.Text),  # a checksum of the last model file taken in
    sa.Column("head", sa.BigInteger, nullable=False),  # the version that learning continues from
    sa.Column("pinned", sa.BigInteger),
    sa.Column("fell_back", sa.Double),  # when
    sa.Column("batches", sa.BigInteger, nullable=False),
    sa.Column("watched", sa.BigInteger, nullable=False),  # the last batch counted in `progress`
    sa.Column("learned", sa.BigInteger, nullable=False),
    sa.Column("refused", sa.BigInteger, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),  # counts, charts and the monitor
)

decisions = sa.Table(
    "regretless_decisions",
    metadata,
    sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("bandit", sa.Integer, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("batch", sa.BigInteger, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("due", sa.Double, nullable=False),  # when the wait ends
    sa.Column("size", sa.Integer, nullable=False),  # the length of its JSON
    sa.Column("active", sa.Boolean, nullable=False),
    sa.Column("reward", sa.Double),
    sa.Column("late_reward", sa.Double),
    sa.Column("default_reward", sa.Double),
    sa.Column("action", sa.Text, nullable=False),  # JSON, like all the text below
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("rival_probability", sa.Double, nullable=False),  # the baseline's, or uniform play's
    sa.Column("terms", sa.BigInteger, nullable=False),  # 0 if the monitor should skip it
    sa.Column("model_version", sa.BigInteger, nullable=False),
    sa.Column("own_offer", sa.Boolean, nullable=False),  # whether the request gave the actions
    sa.Column("offered", sa.Text, nullable=False),
    sa.Column("probabilities", sa.Text, nullable=False),
    sa.Column("context", sa.Text, nullable=False),
    sa.Index("regretless_decisions_by_id", "bandit", "id", unique=True),
    sa.Index("regretless_decisions_by_batch", "bandit", "batch", "due"),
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
)
SHARDS = 16

models = sa.Table(
    "regretless_models",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("through_batch", sa.BigInteger, nullable=False),
    sa.Column("learned", sa.BigInteger, nullable=False),
    sa.Column("refused", sa.BigInteger, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("findings", sa.Text),
    sa.Column("content", sa.LargeBinary, nullable=False),  # a model file, compressed with zlib
)

lease = sa.Table(
    "regretless_lease",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)
