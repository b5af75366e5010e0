"""Keeps samples' meta fields beside their data, so that a search need not read that.

Times lie in a chunk's data. One without them, as every stored chunk is, has its batch's time.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("chunks", sa.Column("meta", sa.JSON(none_as_null=True)))
