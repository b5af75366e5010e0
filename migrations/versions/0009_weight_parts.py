"""A version's file in parts. Those that PostgreSQL holds whole are cut, so that it can dump them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

PART = 32 * 2**20  # bytes


def upgrade() -> None:
    op.create_table(
        "weight_parts",
        sa.Column("model_id", sa.Text(), primary_key=True),
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id", "version"], ["weights.model_id", "weights.version"], ondelete="CASCADE"
        ),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            f"INSERT INTO weight_parts SELECT model_id, version, start, substr(data, start + 1, {PART}) "
            f"FROM weights, generate_series({PART}, length(data) - 1, {PART}) AS start"
        )
        op.execute(f"UPDATE weights SET data = substr(data, 1, {PART}) WHERE length(data) > {PART}")
