"""What is new in a stream: emerging groups, and a series' incidents."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat_app.refusals import NotFoundError
from gmat_app.routes.activity import Judged
from gmat_app.routes.batches import Sample, show_samples
from gmat_app.routes.common import (
    MODEL,
    READ,
    WRITE,
    Context,
    Name,
    Number,
    Page,
    Paged,
    Paging,
    Reply,
    cursor_number,
    new_router,
)
from gmat_app.store import batches, emerging, incidents, samples
from gmat_app.store.emerging import DatedGroup
from gmat_app.store.samples import Place
from gmat_app.store.tables import IncidentRow, ModelRow

router = new_router("Signals")

EXAMPLES, NAMED_FROM = 5, 20  # samples
FEWEST = 3  # of a group's samples are still stored, or it has dispersed


class Group(Reply):
    id: int
    status: Literal["emerging", "added", "dispersed"]
    samples: int = Field(description="Its members that are still stored; at most 100.", examples=[14])
    first_seen: datetime
    last_seen: datetime
    nearest: int = Field(description="The prototype that had most of them.", examples=[7])
    became: int | None = Field(description="Its own prototype, once it is `added`.", examples=[None])
    suggested_name: str | None = Field(description="Null for a `read` key.", examples=[None])
    examples: list[Sample] = Field(description="The most central members. Empty for a `read` key.")


class Incident(Reply):
    id: str
    entity: str | None = Field(description="Null if the series has no entity column.", examples=["pump-2"])
    status: Literal["open", "closed"]
    start: datetime = Field(description="The time of its first novel row.")
    end: datetime | None = Field(description="That of its last, once it has closed.")
    last_novel: datetime
    novel_rows: int = Field(examples=[37])
    fields: list[str] = Field(description="Those at fault, the most blamed first.", examples=[["pressure"]])


@router.get(MODEL + "/emerging", dependencies=READ)
def list_emerging(
    name: Name,
    paging: Paged,
    context: Context,
    ended: Annotated[bool, Query(alias="all", description="Also the last 30 that have ended.")] = False,
) -> Page[Group]:
    """Groups of recent samples that are no prototype yet, as of the active version. Newest first."""
    may_see = context.caller.may("write")
    with context.reading(name) as (session, model):
        groups = emerging.of(session, model, model.active_version)
        stored = {group.id: _stored(session, model, group) for group in groups}
        statuses = {group.id: _status(group, stored[group.id]) for group in groups}
        listed = {group.id: group for group in groups if ended or statuses[group.id] == "emerging"}
        ids, cursor = _page(sorted(listed), paging, "desc")
        examples = {at: show_samples(session, model, stored[at][:EXAMPLES]) for at in ids if may_see}
        unnamed = {
            at: [part for _, part in samples.fetch(session, stored[at][:NAMED_FROM])]
            for at in examples
            if statuses[at] == "emerging" and (model.input or {}).get("kind") in ("text", "table")
        }
    learner = context.state.registry.get(name).model if unnamed else None
    items = [
        Group(
            **listed[at].model_dump(include={"id", "first_seen", "last_seen", "nearest", "became"}),
            status=statuses[at],
            samples=len(stored[at]),
            suggested_name=learner.suggest_name(Samples.concat(unnamed[at]))
            if learner and at in unnamed
            else None,
            examples=examples.get(at, []),
        )
        for at in ids
    ]
    return Page(items=items, next=cursor)


@router.get(MODEL + "/emerging/{id}/samples", dependencies=WRITE)
def list_group_samples(name: Name, id: Number, paging: Paged, context: Context) -> Page[Sample]:
    """A group's members that are still stored, the most central first."""
    with context.reading(name) as (session, model):
        groups = {group.id: group for group in emerging.of(session, model, model.active_version)}
        if id not in groups:
            message = f"The active version of {name!r} has no group {id}. List them with `all=true`."
            raise NotFoundError(message, code="unknown_group")
        places = _stored(session, model, groups[id])
        ranks, cursor = _page(list(range(len(places))), paging, "asc")
        return Page(items=show_samples(session, model, [places[rank] for rank in ranks]), next=cursor)


@router.get(MODEL + "/incidents", dependencies=READ)
def list_incidents(
    name: Name,
    paging: Paged,
    context: Context,
    _: Judged,
    status: Annotated[Literal["open", "closed"] | None, Query(description="By default both.")] = None,
    entity: Annotated[str | None, Query(max_length=1024, description="Only this entity's.")] = None,
) -> Page[Incident]:
    """A series' runs of novel rows, uploaded or recorded. The last to be opened comes first."""
    with context.reading(name) as (session, model):
        query = select(IncidentRow).filter_by(model_id=model.id)
        query = query if status is None else query.filter_by(is_open=status == "open")
        query = query if entity is None else query.filter_by(digest=incidents.digest(model, entity))
        rows, cursor = paging.of(session, query, IncidentRow.id, "desc")
        return Page(items=[Incident(**incidents.show(row)) for row in rows], next=cursor)


def _stored(session: Session, model: ModelRow, group: DatedGroup) -> list[Place]:
    places = list(filter(None, map(Place.parse, group.members)))
    usable = batches.usable(session, model, (place.batch_id for place in places))
    return [place for place in places if place.batch_id in usable]


def _status(group: DatedGroup, stored: list[Place]) -> Literal["emerging", "added", "dispersed"]:
    return "dispersed" if group.status == "emerging" and len(stored) < FEWEST else group.status


def _page(numbers: list[int], paging: Paging, default: str) -> tuple[list[int], str | None]:
    """Of rising numbers."""
    sign = 1 if (paging.order or default) == "asc" else -1
    last = None if paging.cursor is None else cursor_number(paging.cursor)
    left = [number for number in numbers[::sign] if last is None or sign * number > sign * last]
    return left[: paging.limit], str(left[paging.limit - 1]) if len(left) > paging.limit else None
