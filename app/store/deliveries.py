"""The outbox. A process claims a delivery by putting off its next attempt, so one that dies loses nothing."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from gmat_app.store import events
from gmat_app.store.tables import PRESENT, DeliveryRow, DeliveryStatus, EventRow, WebhookRow, now
from gmat_app.webhooks.posting import Message, Outcome

MAX_ATTEMPTS = 64  # which last over two days
LONGEST_PAUSE_SECONDS = 3600
LOGGED_ATTEMPTS = 10
TEST = "test"  # the type of a message with no event

_DUE = (
    select(DeliveryRow).filter_by(status=DeliveryStatus.PENDING).where(DeliveryRow.next_attempt_at <= PRESENT)
)
_WITH_WORK = select(WebhookRow.id).where(_DUE.filter_by(webhook_id=WebhookRow.id).exists())


@dataclass(frozen=True, kw_only=True)
class Attempt:
    delivery_id: str
    number: int
    started_at: datetime
    message: Message


@dataclass(frozen=True)
class Backlog:
    pending: int = 0
    failed: int = 0
    oldest_pending: datetime | None = None


def pause(attempts: int) -> timedelta:
    """After so many failures. It varies, so that deliveries which failed together drift apart."""
    return timedelta(seconds=min(2**attempts, LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.2))


def webhooks_with_work(session: Session) -> Sequence[str]:
    return session.scalars(_WITH_WORK).all()


def claim_next(session: Session, webhook_id: str, seconds: float) -> Attempt | None:
    due = _DUE.filter_by(webhook_id=webhook_id).order_by(DeliveryRow.next_attempt_at).limit(1)
    delivery = session.scalar(due.with_for_update(skip_locked=True))
    return claim(session, delivery, seconds) if delivery else None


def claim(session: Session, delivery: DeliveryRow, seconds: float) -> Attempt:
    """No other process tries it for so many seconds."""
    delivery.attempts += 1
    delivery.next_attempt_at = now() + timedelta(seconds=seconds)
    webhook = session.get_one(WebhookRow, delivery.webhook_id)
    event: dict[str, Any]
    if delivery.event_id is None:
        summary, time = "This is a test of the webhook.", delivery.created_at
        event = dict.fromkeys(("model", "prototype", "name")) | {"id": delivery.id, "type": TEST, "data": {}}
        event |= {"time": time, "summary": summary, "created_at": time}
    else:
        (event,) = events.show(session, [session.get_one(EventRow, delivery.event_id)])
    body = orjson.dumps(event | {"timestamp": event["time"]}, option=orjson.OPT_UTC_Z)
    message = Message(url=webhook.url, secret=webhook.secret, id=event["id"], body=body)
    return Attempt(delivery_id=delivery.id, number=delivery.attempts, started_at=now(), message=message)


def record(session: Session, attempt: Attempt, outcome: Outcome, seconds: float) -> DeliveryRow | None:
    """None if the delivery has been deleted meanwhile."""
    delivery = session.get(DeliveryRow, attempt.delivery_id, with_for_update=True)
    if delivery is None:
        return None
    entry = {"time": attempt.started_at.isoformat(), "seconds": round(seconds, 3), **vars(outcome)}
    delivery.log = [*delivery.log, entry][-LOGGED_ATTEMPTS:]
    if outcome.error is None:
        delivery.status, delivery.next_attempt_at = DeliveryStatus.DELIVERED, None
    elif (delivery.status, delivery.attempts) == (DeliveryStatus.PENDING, attempt.number):  # else overtaken
        if delivery.event_id is None or attempt.number >= MAX_ATTEMPTS:
            delivery.status, delivery.next_attempt_at = DeliveryStatus.FAILED, None
        else:
            delivery.next_attempt_at = now() + pause(attempt.number)
    return delivery


def requeue(session: Session, *which: ColumnElement[bool]) -> int:
    """Make them due at once, with all their attempts again. Returns how many."""
    again = update(DeliveryRow).values(status=DeliveryStatus.PENDING, attempts=0, next_attempt_at=now())
    return len(session.scalars(again.where(*which).returning(DeliveryRow.id)).all())


def backlogs(session: Session, *which: ColumnElement[bool]) -> dict[str, Backlog]:
    """Of the webhooks that have any. Tests don't count."""
    pending, failed = (DeliveryRow.status == each for each in (DeliveryStatus.PENDING, DeliveryStatus.FAILED))
    figures = (
        func.count().filter(pending),
        func.count().filter(failed),
        func.min(DeliveryRow.created_at).filter(pending),
    )
    query = select(DeliveryRow.webhook_id, *figures).where(
        pending | failed, DeliveryRow.event_id.is_not(None), *which
    )
    return {row[0]: Backlog(*row[1:]) for row in session.execute(query.group_by(DeliveryRow.webhook_id))}
