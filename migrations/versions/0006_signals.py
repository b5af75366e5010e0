"""Emerging groups, what surges are judged from, and a series' incidents."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "emerging",
        _of_model(primary_key=True),
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("unseen", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.Double()),
        sa.Column("groups", sa.JSON(), nullable=False),
    )
    op.create_table(
        "watches",
        _of_model(primary_key=True),
        sa.Column("due", sa.DateTime(timezone=True), index=True),
        sa.Column("changes", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
    )
    op.create_table(
        "incidents",
        sa.Column("id", sa.Text(), primary_key=True),
        _of_model(primary_key=False),
        sa.Column("batch_id", sa.Text(), sa.ForeignKey("batches.id", ondelete="CASCADE"), index=True),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("entity", sa.Text()),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("last_novel", sa.Double(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("novel_rows", sa.BigInteger(), nullable=False),
        sa.Column("blame", sa.JSON(), nullable=False),
        sa.Index(None, "model_id", "id"),
        sa.Index(None, "digest", "last_novel"),
    )
    op.create_table(
        "tails",
        _of_model(primary_key=True),
        sa.Column("digest", sa.LargeBinary(), primary_key=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("faults", sa.JSON(), nullable=False),
        sa.Column("rows", sa.LargeBinary(), nullable=False),
    )


def _of_model(*, primary_key: bool) -> sa.Column[str]:
    key = sa.ForeignKey("models.id", ondelete="CASCADE")
    return sa.Column("model_id", sa.Text(), key, nullable=False, primary_key=primary_key)
