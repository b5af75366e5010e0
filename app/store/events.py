"""Events: each is written, with its deliveries, in the transaction of what it reports."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gmat_app.store.tables import (
    DeliveryRow,
    EventHeadRow,
    EventRow,
    ModelRow,
    PrototypeRow,
    VersionRow,
    WebhookRow,
    now,
)

EventType = Literal[
    "kind_emerging",
    "kind_added",
    "kind_surged",
    "kind_faded",
    "incident_opened",
    "incident_closed",
    "version_held",
    "job_failed",
]

# In a summary, stands for a prototype. Its name is put in when the event is read, so that a name
# given later shows, and one suggested by samples' words isn't copied to where erasing wouldn't reach it.
KIND = "{kind}"


def add(
    session: Session,
    model: ModelRow,
    type: EventType,
    summary: str,
    data: dict[str, Any],
    *,
    prototype: int | None = None,
    time: datetime | float | None = None,
    once: str | None = None,
) -> EventRow | None:
    """For a locked model. None, and nothing added, if it has an event of this type with the key `once`.

    `read` keys and webhooks see an event, and it outlives erasures, so it must not quote a sample.
    Other models' events wait for this transaction: call it after the slow work, and lock no other model then.
    """
    repeat = select(EventRow.id).filter_by(model_id=model.id, type=type, once=once)
    if once is not None and session.scalar(repeat):
        return None
    if time is not None and not isinstance(time, datetime):
        time = datetime.fromtimestamp(time, UTC)
    event = EventRow(
        id=_next_id(session),
        model_id=model.id,
        type=type,
        time=time.astimezone(UTC) if time else now(),
        prototype=prototype,
        summary=summary,
        data=data,
        once=once,
    )
    session.add(event)
    session.flush()
    of_model = or_(WebhookRow.model_id.is_(None), WebhookRow.model_id == model.id)
    # Locked, or a webhook that is deleted meanwhile would fail the whole transaction.
    for webhook in session.scalars(
        select(WebhookRow).where(of_model).with_for_update(read=True, key_share=True)
    ):
        if webhook.types is None or type in webhook.types:
            session.add(DeliveryRow(webhook_id=webhook.id, event_id=event.id, next_attempt_at=now()))
    return event


def _next_id(session: Session) -> str:
    """Greater than every committed id, whatever the clocks say, so whoever has seen it has missed none."""
    session.flush()  # large writes go before the lock
    head = session.get_one(EventHeadRow, 1, with_for_update=True, populate_existing=True)
    head.microseconds = max(head.microseconds + 1, int(now().timestamp() * 1e6))
    return f"{head.microseconds:014x}{secrets.token_hex(3)}"


def show(session: Session, events: Sequence[EventRow]) -> list[dict[str, Any]]:
    """As the API and webhooks give them."""
    models = session.scalars(select(ModelRow).where(ModelRow.id.in_({event.model_id for event in events})))
    known = {model.id: (model.name, _names(session, model, events)) for model in models.all()}

    def shown(event: EventRow) -> dict[str, Any]:
        model, names = known[event.model_id]
        summary = event.summary
        if (told := _told_of(event)) is not None:
            kind = f'"{names[told]}" (prototype {told})' if names.get(told) else f"prototype {told}"
            summary = summary.replace(KIND, kind, 1)
        return {
            "id": event.id,
            "type": event.type,
            "model": model,
            "time": event.time,
            "prototype": event.prototype,
            "name": names.get(event.prototype),
            "summary": summary[:1].upper() + summary[1:] if event.summary.startswith(KIND) else summary,
            "data": event.data,
            "created_at": event.created_at,
        }

    return [shown(event) for event in events]


def _told_of(event: EventRow) -> int | None:
    """The prototype in its summary: its own, or the one beside an emerging group."""
    return event.data.get("nearest", event.prototype)


def _names(session: Session, model: ModelRow, events: Sequence[EventRow]) -> dict[int | None, str | None]:
    """The name that someone gave, or else the one that the active version suggests."""
    ids = {_told_of(event) for event in events if event.model_id == model.id} - {None}
    given = select(PrototypeRow).where(PrototypeRow.model_id == model.id, PrototypeRow.id.in_(ids))
    names: dict[int | None, str | None] = {row.id: row.name for row in session.scalars(given) if row.name}
    if ids - names.keys():
        tree = session.scalar(
            select(VersionRow.tree).filter_by(model_id=model.id, number=model.active_version)
        )
        return {node["id"]: node.get("suggested_name") for node in tree or ()} | names
    return names
