"""Webhooks and their deliveries. A URL may hold a secret, so no audit record or error quotes one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

import anyio
from fastapi import Path
from pydantic import ConfigDict, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gmat.errors import LimitError
from gmat_app.refusals import ForbiddenError, NotFoundError
from gmat_app.routes.common import NARROWED_ADMIN, Body, Context, Page, Paged, Reply, new_router
from gmat_app.store import deliveries
from gmat_app.store.database import mark_erasure
from gmat_app.store.events import EventType
from gmat_app.store.tables import DeliveryRow, DeliveryStatus, EventRow, ModelRow, WebhookRow
from gmat_app.webhooks.posting import new_secret

router = new_router("Webhooks")

WEBHOOKS = "/v1/admin/webhooks"
WEBHOOK = WEBHOOKS + "/{id}"
MAX_WEBHOOKS = 20  # for one model, and as many for all models

Id = Annotated[str, Path(examples=["0665f1c2a3b4d5e1a2b3"])]


class WebhookRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"url": "https://chat.example/gmat"}]})

    url: str = Field(max_length=2000, description="A private host must be in `GMAT_WEBHOOK_HOSTS`.")
    types: list[EventType] | None = Field(None, min_length=1, max_length=100, description="Default: all.")
    model: str | None = Field(None, description="Default: every model.")


class Webhook(Reply):
    id: str
    url: str = Field(description="A key that is limited to models sees only the scheme and the host.")
    types: list[EventType] | None
    model: str | None
    pending: int = Field(description="Events that are still to be delivered.")
    failed: int = Field(description="Events that were given up.")
    created_at: datetime


class NewWebhook(Webhook):
    secret: str = Field(description="What signs its messages. Shown only this once.", examples=["whsec_..."])


class Attempt(Reply):
    time: datetime
    seconds: float
    status_code: int | None = Field(description="The receiver's, if it answered.", examples=[204])
    error: str | None = Field(examples=[None])


class Delivery(Reply):
    id: str
    event: str | None = Field(description="The event's id, which is also the `webhook-id`. Null for a test.")
    type: Literal[EventType, "test"]
    status: DeliveryStatus
    attempts: int = Field(description="Since it was last queued.")
    next_attempt_at: datetime | None
    log: list[Attempt] = Field(description="The last ten attempts, oldest first.")
    created_at: datetime


class Queued(Reply):
    queued: int


@router.post(WEBHOOKS, status_code=201, dependencies=NARROWED_ADMIN)
def create_webhook(body: WebhookRequest, context: Context) -> NewWebhook:
    """It gets the events from now on, signed as Standard Webhooks describes."""
    if body.model is None and context.caller.models is not None:
        raise ForbiddenError("This key is limited to some models. Name one of them in `model`.")
    context.state.dispatcher.poster.check(body.url)
    with context.write() as session:
        model_id = None if body.model is None else context.model(session, body.model, lock=True).id
        if (session.scalar(select(func.count()).where(WebhookRow.model_id == model_id)) or 0) >= MAX_WEBHOOKS:
            whose = "all models" if model_id is None else "this model"
            raise LimitError(f"There are {MAX_WEBHOOKS} webhooks for {whose}, the most allowed. Delete one.")
        types = body.types and sorted(set(body.types))
        webhook = WebhookRow(model_id=model_id, url=body.url, types=types, secret=new_secret())
        session.add(webhook)
        session.flush()
        context.audit = {"id": webhook.id, "model": body.model, "types": types}
        return NewWebhook(**dict(_webhooks(session, [webhook], context)[0]), secret=webhook.secret)


@router.get(WEBHOOKS, dependencies=NARROWED_ADMIN)
def list_webhooks(paging: Paged, context: Context) -> Page[Webhook]:
    with context.db.read() as session:
        query = select(WebhookRow).where(context.visible(WebhookRow.model_id))
        rows, cursor = paging.of(session, query, WebhookRow.id)
        return Page(items=_webhooks(session, rows, context), next=cursor)


@router.get(WEBHOOK, dependencies=NARROWED_ADMIN)
def get_webhook(id: Id, context: Context) -> Webhook:
    with context.db.read() as session:
        return _webhooks(session, [_find(session, id, context)], context)[0]


@router.delete(WEBHOOK, status_code=204, dependencies=NARROWED_ADMIN)
def delete_webhook(id: Id, context: Context) -> None:
    """With its deliveries, also the pending ones."""
    with context.write() as session:
        session.delete(_find(session, id, context, lock=True))
        mark_erasure(session)


@router.post(WEBHOOK + "/test", dependencies=NARROWED_ADMIN)
async def test_webhook(id: Id, context: Context) -> Delivery:
    """Sends one message of the type `test`, and waits for the receiver. It is not retried."""
    dispatcher = context.state.dispatcher

    def claim() -> deliveries.Attempt:
        with context.write() as session:
            delivery = DeliveryRow(webhook_id=_find(session, id, context, lock=True).id)
            session.add(delivery)
            session.flush()
            return deliveries.claim(session, delivery, dispatcher.claim_seconds)

    delivery = await dispatcher.send(await anyio.to_thread.run_sync(claim))
    if delivery is None:
        raise _unknown()
    return Delivery(**Delivery.fields_of(delivery), event=None, type="test")


@router.get(WEBHOOK + "/deliveries", dependencies=NARROWED_ADMIN)
def list_deliveries(
    id: Id, paging: Paged, context: Context, status: DeliveryStatus | None = None
) -> Page[Delivery]:
    """Newest first. Each expires with its event."""
    with context.db.read() as session:
        query = select(DeliveryRow).filter_by(webhook_id=_find(session, id, context).id)
        query = query.filter_by(status=status) if status else query
        rows, cursor = paging.of(session, query, DeliveryRow.id, "desc")
        return Page(items=_deliveries(session, rows), next=cursor)


@router.post(WEBHOOK + "/retry", dependencies=NARROWED_ADMIN)
def retry_deliveries(id: Id, context: Context) -> Queued:
    """For a receiver that is back: sends every event that has failed or is waiting, at once."""
    with context.write() as session:
        own = DeliveryRow.webhook_id == _find(session, id, context, lock=True).id
        undelivered = (DeliveryRow.status != DeliveryStatus.DELIVERED, DeliveryRow.event_id.is_not(None))
        context.audit = {"queued": deliveries.requeue(session, own, *undelivered)}
        return Queued(**context.audit)


@router.post(WEBHOOK + "/deliveries/{delivery}/retry", dependencies=NARROWED_ADMIN)
def retry_delivery(id: Id, delivery: Id, context: Context) -> Delivery:
    """Queues it again, with the same `webhook-id`, even if it was delivered."""
    with context.write() as session:
        own = DeliveryRow.webhook_id == _find(session, id, context, lock=True).id
        if not deliveries.requeue(session, own, DeliveryRow.id == delivery):
            raise NotFoundError(
                "The webhook has no such delivery, or it has expired.", code="unknown_delivery"
            )
        return _deliveries(session, [session.get_one(DeliveryRow, delivery)])[0]


def _find(session: Session, id: str, context: Context, *, lock: bool = False) -> WebhookRow:
    query = select(WebhookRow).where(WebhookRow.id == id, context.visible(WebhookRow.model_id))
    if webhook := session.scalar(query.with_for_update() if lock else query):
        return webhook
    raise _unknown()


def _unknown() -> NotFoundError:
    return NotFoundError(f"There is no such webhook. GET {WEBHOOKS} lists them.", code="unknown_webhook")


def _webhooks(session: Session, rows: Sequence[WebhookRow], context: Context) -> list[Webhook]:
    backlogs = deliveries.backlogs(session, DeliveryRow.webhook_id.in_([row.id for row in rows]))

    def show(row: WebhookRow) -> Webhook:
        fields = Webhook.fields_of(row) | Webhook.fields_of(backlogs.get(row.id, deliveries.Backlog()))
        if context.caller.models is not None:  # an admin of the whole service may have made it
            url = urlsplit(row.url)
            fields["url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        return Webhook(**fields, model=row.model_id and session.get_one(ModelRow, row.model_id).name)

    return [show(row) for row in rows]


def _deliveries(session: Session, rows: Sequence[DeliveryRow]) -> list[Delivery]:
    named = select(EventRow.id, EventRow.type).where(EventRow.id.in_({row.event_id for row in rows}))
    types = {event.id: event.type for event in session.execute(named)}
    return [
        Delivery(**Delivery.fields_of(row), event=row.event_id, type=types.get(row.event_id, deliveries.TEST))
        for row in rows
    ]
