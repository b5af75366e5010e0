"""What has happened to models: listing events, and following new ones."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from gmat_app.routes.activity import During, Judged
from gmat_app.routes.common import (
    MODEL,
    NARROWED_READ,
    READ,
    Context,
    Name,
    Page,
    Paged,
    Paging,
    Reply,
    new_router,
)
from gmat_app.store import events
from gmat_app.store.activity import ALWAYS
from gmat_app.store.events import EventType
from gmat_app.store.tables import EventRow
from gmat_app.store.versions import MAX_NUMBER

router = new_router("Events")

FARTHEST = 2e10  # seconds from 1970


class Event(Reply):
    id: str = Field(description="Ids sort in the order of recording.", examples=["0665f1c2a3b4d5e1a2b3"])
    type: EventType
    model: str = Field(examples=["tickets"])
    time: datetime = Field(description="When it happened; by the samples' own times, where they tell.")
    prototype: int | None = Field(examples=[12])
    name: str | None = Field(description="That prototype's name today: the given one, or else the suggested.")
    summary: str = Field(examples=['A new kind was added, with 31 samples: "lost card" (prototype 12).'])
    data: dict[str, Any] = Field(description="Its fields depend on the type.")
    created_at: datetime = Field(description="When it was recorded.")


class Filters:
    def __init__(
        self,
        times: During,
        type: Annotated[list[EventType] | None, Query(description="Repeat it for several.")] = None,
        prototype: Annotated[int | None, Query(ge=0, le=MAX_NUMBER)] = None,
        after: Annotated[
            str | None,
            Query(
                pattern=r"^[0-9a-f]{1,20}$",
                description="An event's id, or 0: only those recorded later, oldest first. Misses none.",
            ),
        ] = None,
    ) -> None:
        self.after, (start, end) = after, times.period
        self.conditions = [
            *([EventRow.type.in_(set(type))] if type else []),
            *([EventRow.prototype == prototype] if prototype is not None else []),
            *([EventRow.time >= _as_date(start)] if start > ALWAYS.start else []),
            *([EventRow.time < _as_date(end)] if end < ALWAYS.end else []),
            *([EventRow.id > after] if after else []),
        ]

    def page(self, session: Session, query: Select[EventRow], paging: Paging) -> Page[Event]:
        order = "asc" if self.after else "desc"
        rows, cursor = paging.of(session, query.where(*self.conditions), EventRow.id, order)
        return Page(items=[Event(**event) for event in events.show(session, rows)], next=cursor)


Filtered = Annotated[Filters, Depends()]


def _as_date(seconds: float) -> datetime:
    """An offset can take a time out of the years that a date has. No event is that far away."""
    return datetime.fromtimestamp(min(max(seconds, -FARTHEST), FARTHEST), UTC)


@router.get("/v1/events", dependencies=NARROWED_READ)
def list_events(filters: Filtered, paging: Paged, context: Context, model: str | None = None) -> Page[Event]:
    """Of all the key's models, last recorded first. Each expires after `GMAT_EVENT_HISTORY_DAYS`."""
    with context.db.read() as session:
        query = select(EventRow).where(context.visible(EventRow.model_id))
        if model is not None:
            query = query.filter_by(model_id=context.model(session, model).id)
        return filters.page(session, query, paging)


@router.get(MODEL + "/events", dependencies=READ)
def list_model_events(
    name: Name, filters: Filtered, paging: Paged, context: Context, _: Judged
) -> Page[Event]:
    """Last recorded first."""
    with context.reading(name) as (session, model):
        return filters.page(session, select(EventRow).filter_by(model_id=model.id), paging)
