"""Reviewing what a model has captured, before an update learns it."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import Samples, to_label
from gmat_app.refusals import ConflictError, NotFoundError
from gmat_app.routes.common import (
    ADMIN,
    MODEL,
    WRITE,
    Body,
    Context,
    GivenLabel,
    Name,
    Page,
    Paged,
    Reply,
    new_router,
)
from gmat_app.store import answering, captures, samples
from gmat_app.store.tables import CaptureRow, ModelRow

router = new_router("Captures")


class Capture(Reply):
    id: str
    sample: Any
    time: datetime = Field(description="When it happened, or else when it was scored.")
    meta: dict[str, Any]
    label: str | None
    fair: bool = Field(description="Drawn at random from the traffic, rather than for being strange.")
    version: int = Field(description="The version that scored it.")
    prototype: int
    novelty_score: float
    is_novel: bool
    created_at: datetime


class Labelling(Body):
    label: GivenLabel = Field(examples=["card_lost"])
    expected: GivenLabel = Field(None, description="The label that you saw. If it has another by now: 409.")


class Labelled(Capture):
    warnings: list[str] = Field(description="If the label looks like a slip.")


@router.get(MODEL + "/captures", dependencies=WRITE)
def list_captures(
    name: Name,
    paging: Paged,
    context: Context,
    novel: Annotated[bool | None, Query(description="Only those flagged, or only the others.")] = None,
) -> Page[Capture]:
    """Newest first. The next update turns them into batches."""
    with context.reading(name) as (session, model):
        query = select(CaptureRow).filter_by(model_id=model.id)
        query = query if novel is None else query.filter_by(is_novel=novel)
        rows, cursor = paging.of(session, query, CaptureRow.id, "desc")
        return Page(items=[_show(row) for row in rows], next=cursor)


@router.patch(MODEL + "/captures/{id}", dependencies=WRITE)
def label_capture(name: Name, id: str, body: Labelling, context: Context) -> Labelled:
    with context.changing(name) as (session, model):
        capture = _get(session, model, id)
        label = to_label(body.label)
        if "expected" in body.model_fields_set and capture.label not in (to_label(body.expected), label):
            has = f"the label {capture.label!r}" if capture.label else "no label"
            raise ConflictError(f"The sample now has {has}. Look again, and resend.", code="label_changed")
        warnings = answering.slips_among(session, model, [label])
        capture.label = label
        return Labelled(**dict(_show(capture)), warnings=warnings)


@router.delete(MODEL + "/captures/{id}", status_code=204, dependencies=ADMIN)
def delete_capture(name: Name, id: str, context: Context) -> None:
    with context.changing(name) as (session, model):
        captures.erase(session, model, CaptureRow.id == _get(session, model, id).id)


@router.delete(MODEL + "/captures", status_code=204, dependencies=ADMIN)
def delete_captures(name: Name, context: Context) -> None:
    with context.changing(name) as (session, model):
        context.audit["unlearned_rows"] = captures.count(session, model)
        captures.erase(session, model)


def _get(session: Session, model: ModelRow, capture_id: str) -> CaptureRow:
    capture = session.get(CaptureRow, capture_id)
    if capture is None or capture.model_id != model.id:
        message = (
            "There is no such captured sample. An update may have taken it, or a stranger one its place."
        )
        raise NotFoundError(message, code="unknown_capture")
    return capture


def _show(capture: CaptureRow) -> Capture:
    sample = Samples.from_bytes(capture.data).dated(capture.created_at)
    return Capture(**Capture.fields_of(capture), **samples.show(sample))
