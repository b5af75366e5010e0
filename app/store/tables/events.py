"""Events, and the webhooks that deliver them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.tables.base import Base, Created, Id, OfModel


class DeliveryStatus(StrEnum):
    PENDING = "pending"  # it will be tried at `next_attempt_at`
    DELIVERED = "delivered"
    FAILED = "failed"  # given up, until someone sends it again


class EventRow(Base):
    __tablename__ = "events"
    __table_args__ = (UniqueConstraint("model_id", "type", "once"), Index(None, "model_id", "id"))

    id: Mapped[str] = mapped_column(primary_key=True)  # ids sort in the order of their commits
    model_id: Mapped[OfModel]
    type: Mapped[str]
    time: Mapped[datetime]  # when it happened, which for dated samples may be long before `created_at`
    prototype: Mapped[int | None]
    summary: Mapped[str]
    data: Mapped[dict[str, Any]]
    once: Mapped[str | None]
    created_at: Mapped[Created] = mapped_column(index=True)


class EventHeadRow(Base):
    """One row: the time in the newest event's id. Whoever adds an event holds its lock until the commit."""

    __tablename__ = "event_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    microseconds: Mapped[int]


class WebhookRow(Base):
    __tablename__ = "webhooks"

    id: Mapped[Id]
    model_id: Mapped[OfModel | None]  # None for every model
    url: Mapped[str]
    secret: Mapped[str]
    types: Mapped[list[Any] | None]  # None for every type
    created_at: Mapped[Created]


class DeliveryRow(Base):
    """The outbox: an event that a webhook is to get, and what became of it."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "webhook_id", "id"), Index(None, "status", "webhook_id", "next_attempt_at"))

    id: Mapped[Id]
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    event_id: Mapped[str | None] = mapped_column(ForeignKey("events.id", ondelete="CASCADE"), index=True)
    status: Mapped[str] = mapped_column(default=DeliveryStatus.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[datetime | None]
    log: Mapped[list[Any]] = mapped_column(default=list)
    created_at: Mapped[Created]
