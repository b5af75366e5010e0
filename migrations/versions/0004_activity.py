"""Where each stored sample belongs, recorded samples, and the counts of both. Workers fill these in."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("batches", sa.Column("unplaced_from", sa.BigInteger()))
    op.execute("UPDATE batches SET unplaced_from = 0 WHERE erased_at IS NULL")
    op.create_index(op.f("ix_batches_model_id_unplaced_from"), "batches", ["model_id", "unplaced_from"])
    op.add_column("batches", sa.Column("counted", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("captures", sa.Column("digest", sa.LargeBinary()))
    op.add_column("captures", sa.Column("recorded", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("prototypes", sa.Column("predecessors", sa.JSON()))
    op.create_table(
        "placings",
        _of("model_id", "models.id", primary_key=True),
        sa.Column("version", sa.BigInteger()),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("outdated", sa.Boolean(), nullable=False),
        sa.Column("next_serial", sa.BigInteger(), nullable=False),
        sa.Column("claimed_until", sa.DateTime(timezone=True)),
        sa.Column("error", sa.Text()),
        sa.Column("dates", sa.JSON(), nullable=False),
    )
    op.create_table(
        "epochs",
        _of("model_id", "models.id", primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        sa.Column("embedding_key", sa.Text(), nullable=False),
        sa.Column("support", sa.BigInteger(), nullable=False),
        sa.Column("prototypes", sa.JSON(), nullable=False),
        sa.Column("means", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "spans",
        _of("model_id", "models.id", primary_key=True),
        sa.Column("serial", sa.BigInteger(), primary_key=True),
        _of("batch_id", "batches.id", index=True),
        sa.Column("chunk", sa.BigInteger(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("epoch", sa.BigInteger()),
        sa.Column("first_time", sa.Double(), nullable=False),
        sa.Column("last_time", sa.Double(), nullable=False),
        sa.Column("placements", sa.LargeBinary(), nullable=False),
        sa.Column("sketches", sa.LargeBinary()),
        sa.Index(None, "model_id", "epoch", "serial"),
    )
    op.create_table(
        "embeddings",
        _of("batch_id", "batches.id", primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("features_key", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "activity_days",
        _of("model_id", "models.id", primary_key=True),
        sa.Column("day", sa.BigInteger(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "recorded",
        _of("model_id", "models.id", primary_key=True),
        sa.Column("digest", sa.LargeBinary(), primary_key=True),
        sa.Column("placement", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )


def _of(name: str, target: str, *, primary_key: bool = False, index: bool = False) -> sa.Column[str]:
    key = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text(), key, nullable=False, primary_key=primary_key, index=index)
