"""Marks the versions that may be thinned, and indexes what each update looks up. No stored one is marked."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("versions", sa.Column("routine", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(op.f("ix_versions_model_id_status"), "versions", ["model_id", "status"])
    op.create_index(op.f("ix_batches_model_id_learned_at"), "batches", ["model_id", "learned_at"])
