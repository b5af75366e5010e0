"""Keys, and the record of what was done with them."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.tables.base import Base, Created, Id


class KeyRow(Base):
    __tablename__ = "keys"

    id: Mapped[Id]
    name: Mapped[str]
    scope: Mapped[str]
    digest: Mapped[bytes] = mapped_column(unique=True)
    models: Mapped[list[Any] | None]  # the names of those that it is limited to
    created_at: Mapped[Created]


class AuditRow(Base):
    __tablename__ = "audit"

    id: Mapped[Id]
    key_id: Mapped[str | None]  # None for the service's own actions
    key_name: Mapped[str]
    action: Mapped[str]
    target: Mapped[str]
    details: Mapped[dict[str, Any]]
    request_id: Mapped[str | None]
    created_at: Mapped[Created] = mapped_column(index=True)
