"""Jobs' shards, and scoring as a job."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "shards",
        _job_in("jobs.id"),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        sa.Column("version", sa.BigInteger()),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("lease", sa.Text()),
        sa.Column("lease_until", sa.DateTime(timezone=True)),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("result", sa.JSON()),
        sa.Index(None, "job_id", "is_done", "number"),
    )
    op.create_table(
        "scorings",
        _job_in("jobs.id"),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("false_alarm_rate", sa.Double(), nullable=False),
        sa.Column("filename", sa.Text()),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
    )
    op.create_table(
        "scoring_chunks",
        _job_in("scorings.job_id"),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("cells", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "scored",
        _job_in("scorings.job_id"),
        sa.Column("batch_id", sa.Text(), primary_key=True, index=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("novel", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )


def _job_in(parent: str) -> sa.Column[str]:
    return sa.Column("job_id", sa.Text(), sa.ForeignKey(parent, ondelete="CASCADE"), primary_key=True)
