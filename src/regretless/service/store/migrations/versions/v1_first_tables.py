"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "regretless_bandits",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("terms", sa.BigInteger, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("baseline", sa.LargeBinary),
        sa.Column("imported", sa.Text),
        sa.Column("head", sa.BigInteger, nullable=False),
        sa.Column("pinned", sa.BigInteger),
        sa.Column("fell_back", sa.Double),
        sa.Column("batches", sa.BigInteger, nullable=False),
        sa.Column("watched", sa.BigInteger, nullable=False),
        sa.Column("learned", sa.BigInteger, nullable=False),
        sa.Column("refused", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_table(
        "regretless_decisions",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("bandit", sa.Integer, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("batch", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("reward", sa.Double),
        sa.Column("late_reward", sa.Double),
        sa.Column("default_reward", sa.Double),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("probability", sa.Double, nullable=False),
        sa.Column("rival_probability", sa.Double, nullable=False),
        sa.Column("terms", sa.BigInteger, nullable=False),
        sa.Column("model_version", sa.BigInteger, nullable=False),
        sa.Column("own_offer", sa.Boolean, nullable=False),
        sa.Column("offered", sa.Text, nullable=False),
        sa.Column("probabilities", sa.Text, nullable=False),
        sa.Column("context", sa.Text, nullable=False),
        sa.Index("regretless_decisions_by_id", "bandit", "id", unique=True),
        sa.Index("regretless_decisions_by_batch", "bandit", "batch", "due"),
    )
    op.create_table(
        "regretless_tallies",
        sa.Column("bandit", sa.Integer, primary_key=True),
        sa.Column("shard", sa.Integer, primary_key=True),
        sa.Column("decisions", sa.BigInteger, nullable=False),
        sa.Column("rewards", sa.BigInteger, nullable=False),
        sa.Column("late_rewards", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "regretless_models",
        sa.Column("bandit", sa.Integer, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("through_batch", sa.BigInteger, nullable=False),
        sa.Column("learned", sa.BigInteger, nullable=False),
        sa.Column("refused", sa.BigInteger, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("findings", sa.Text),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    lease = op.create_table(
        "regretless_lease",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.bulk_insert(lease, [{"key": 1, "holder": "", "expires": 0.0}])
