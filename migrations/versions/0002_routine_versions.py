"""Marks the versions that may be thinned, and records where a batch came from. No stored one is marked.

It also indexes what each upload and each update looks up.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("versions", sa.Column("routine", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(op.f("ix_versions_model_id_status"), "versions", ["model_id", "status"])
    op.create_index(op.f("ix_batches_model_id_learned_at"), "batches", ["model_id", "learned_at"])
    op.add_column("batches", sa.Column("skipped", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("batches", sa.Column("filename", sa.Text()))
    op.add_column("batches", sa.Column("duplicate_of", sa.Text()))
    op.create_index(op.f("ix_batches_fingerprint"), "batches", ["fingerprint"])
