"""Who gave each label."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("label_changes", sa.Column("author", sa.Text()))
