"""Sending, previewing, excluding and erasing batches, and reading their samples back."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.inputs import CONTENT_TYPES, InputSpec
from gmat_app.refusals import GoneError
from gmat_app.routes.common import (
    ADMIN,
    MODEL,
    READ,
    WRITE,
    Body,
    Context,
    IdempotencyKey,
    Name,
    Page,
    Paged,
    Reply,
    cursor_number,
    new_router,
)
from gmat_app.store import batches, label_limit, labels, models, samples
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, LabelChangeRow, ModelRow
from gmat_app.uploads import PreviewQuery, Spool, Upload, UploadQuery

router = new_router("Batches")

PREVIEW_ROWS = 5
BatchId = Annotated[str, Path(examples=["0665f1c2a3b4d5e1a2b3"])]

_JSON_SAMPLES = {
    "type": "object",
    "required": ["samples"],
    "properties": {
        "samples": {"type": "array", "minItems": 1, "description": "Vectors, objects, images or strings."},
        "labels": {"type": ["array", "null"], "items": {"type": ["string", "number", "boolean", "null"]}},
        "ids": {"type": ["array", "null"], "items": {"type": ["string", "number"]}},
        "times": {
            "type": ["array", "null"],
            "items": {"type": ["string", "number", "null"]},
            "description": "When each happened: ISO 8601, or seconds since 1970. By default its arrival.",
        },
        "meta": {
            "type": ["array", "null"],
            "items": {
                "type": ["object", "null"],
                "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
            },
            "description": "For each, fields that are kept with it and not learned.",
        },
        "categorical": {
            "type": ["array", "null"],
            "items": {"type": "string"},
            "description": "Columns that are categories at their source. Only a first batch's count.",
        },
        "origins": {
            "type": ["object", "null"],
            "description": "The columns that texts, times and meta were taken from, as in a model's `input`.",
        },
    },
    "examples": [{"samples": [[0.1, 2.0], [0.3, 1.8]], "labels": ["ok", None]}],
}
SAMPLES_BODY = {
    "requestBody": {
        "required": True,
        "content": {media: {"schema": {"type": "string", "format": "binary"}} for media in CONTENT_TYPES}
        | {
            "application/json": {"schema": _JSON_SAMPLES},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}
            },
        },
    }
}


class Batch(Reply):
    id: str = Field(examples=["0665f1c2a3b4d5e1a2b3"])
    rows: int = Field(examples=[1000])
    labelled: int = Field(description="Rows that came with a label.")
    skipped: int = Field(description="Rows that `skip_stored_ids` left out.")
    filename: str | None = Field(description="As given with the upload. It is erased with the samples.")
    duplicate_of: str | None = Field(description="An earlier batch of these samples, as the first note says.")
    source: Literal["upload", "captured_fair", "captured_novel"]
    status: Literal["pending", "learned", "excluded", "erased"]
    pending: bool
    learned: bool = Field(description="By the active version or an ancestor of it.")
    excluded: bool
    unlearned_rows: int = Field(description="If the batch is erased, these rows are lost.")
    notes: list[str] = Field(description="What was left out or changed while reading.")
    created_at: datetime
    erased_at: datetime | None
    erased_by: Literal["delete", "until_learned", "days"] | None


class StoredBatch(Batch):
    input: InputSpec | None = Field(description="The model's input, which its first batch completes.")


class BatchChange(Body):
    excluded: bool = Field(strict=True, examples=[True])


class Preview(Reply):
    input: InputSpec | None
    rows: int
    labelled: int
    notes: list[str]
    samples: list[Any] = Field(description="The first few, as they would be stored.")
    labels: list[str | None]
    times: list[datetime | None] = Field(description="Null where it would be the time of arrival.")
    meta: list[dict[str, Any]]


class Sample(Reply):
    id: str
    batch: str
    sample: Any = Field(examples=[[0.1, 2.0]])
    time: datetime = Field(description="When it happened, or else when its batch arrived.")
    meta: dict[str, Any]
    label: str | None = Field(description="With every change so far, learned or not.")
    skipped: bool
    irrelevant: bool
    kept: bool = Field(description="A person has confirmed its label, so it is never doubted.")
    labelled_by: str | None = Field(description="Who gave the last answer. Null if it is as it was uploaded.")
    labelled_at: datetime | None
    labelled_through: int | None = Field(description="The prototype, if the label was given to all of one.")
    label_pending: bool = Field(
        description="The active version has not learned its last answer, or its batch."
    )


def show(batch: BatchRow) -> Batch:
    learned = batch.learned_at is not None
    status: Any = (
        "erased" if batch.erased_at else "excluded" if batch.excluded else "learned" if learned else "pending"
    )
    return Batch(**Batch.fields_of(batch), status=status, pending=status == "pending", learned=learned)


@router.post(
    MODEL + "/batches",
    status_code=201,
    dependencies=WRITE,
    response_model=StoredBatch,
    responses={204: {"description": "Every row was skipped. The header `Gmat-Skipped-Rows` counts them."}},
    openapi_extra=SAMPLES_BODY,
)
async def add_batch(
    name: Name,
    query: Annotated[UploadQuery, Query()],
    request: Request,
    context: Context,
    idempotency_key: IdempotencyKey = None,
) -> StoredBatch | Response:
    """Stores all of the samples or none. Nothing is learned until `train` or `update`."""

    def store(upload: Upload) -> StoredBatch | Response:
        while True:
            read_for = _model(context, name)
            with context.state.uploads.scratch_file() as file:
                chunks = Spool(file, upload.parts(read_for))
                assert upload.spec is not None
                with context.changing(name) as (session, model):
                    if models.spec(model) not in (models.spec(read_for), upload.spec):
                        continue  # another request settled the input meanwhile
                    batch = BatchRow(
                        notes=list(upload.notes),
                        filename=query.filename or None,
                        idempotency_key=idempotency_key,
                        fingerprint=chunks.fingerprint,
                    )
                    batch = batches.add(session, model, batch, chunks, skip_taken=query.skip_stored_ids)
                    if not batch.rows:
                        return Response(status_code=204, headers={"Gmat-Skipped-Rows": str(batch.skipped)})
                    if batch.erased_at is None:
                        label_limit.note_excess(session, model, batch)
                        model.input = upload.spec.model_dump(mode="json")
                    return StoredBatch(**dict(show(batch)), input=models.spec(model))

    await run_in_threadpool(_model, context, name)  # refuses an unknown model before its body arrives
    return await context.state.uploads.process(request, query, store)


@router.post(MODEL + "/preview", dependencies=WRITE, openapi_extra=SAMPLES_BODY)
async def preview_batch(
    name: Name, query: Annotated[PreviewQuery, Query()], request: Request, context: Context
) -> Preview:
    """Reads a file as `batches` would, but stores nothing. `columns` overrides what it infers."""

    def look(upload: Upload) -> Preview:
        preview = Preview(input=None, rows=0, labelled=0, notes=[], samples=[], labels=[], times=[], meta=[])
        for part in upload.parts(model):
            for row in range(min(len(part), PREVIEW_ROWS - len(preview.samples))):
                preview.samples.append(part.to_json(row))
                preview.labels.append(part.labels[row] if part.labels else None)
                preview.times.append(part.time_of(row))
                preview.meta.append(part.meta_of(row))
            preview.rows += len(part)
            preview.labelled += sum(label is not None for label in part.labels or ())
        preview.input, preview.notes = upload.spec, list(upload.notes)
        return preview

    model = await run_in_threadpool(_model, context, name)
    return await context.state.uploads.process(request, query, look)


@router.get(MODEL + "/batches", dependencies=READ)
def list_batches(name: Name, paging: Paged, context: Context) -> Page[Batch]:
    """Oldest first, erased ones included."""
    with context.reading(name) as (session, model):
        rows, cursor = paging.of(session, select(BatchRow).filter_by(model_id=model.id), BatchRow.id)
        return Page(items=[show(batch) for batch in rows], next=cursor)


@router.get(MODEL + "/batches/{id}", dependencies=READ)
def get_batch(name: Name, id: BatchId, context: Context) -> Batch:
    with context.reading(name) as (session, model):
        return show(batches.get(session, model, id))


@router.patch(MODEL + "/batches/{id}", dependencies=ADMIN)
def change_batch(name: Name, id: BatchId, body: BatchChange, context: Context) -> Batch:
    """No job uses an excluded batch. To unlearn one, also activate a version from before it."""
    with context.changing(name) as (session, model):
        batch = batches.get(session, model, id)
        batch.excluded = context.audit["excluded"] = body.excluded
        return show(batch)


@router.delete(MODEL + "/batches/{id}", status_code=204, dependencies=ADMIN)
def delete_batch(name: Name, id: BatchId, response: Response, context: Context) -> None:
    """Erases it. The headers `Gmat-Unlearned-Rows` and `Gmat-Unlearned-Labels` count what is lost."""
    with context.changing(name) as (session, model):
        batch = batches.get(session, model, id)
        lost_labels = labels.count_pending(session, model, LabelChangeRow.batch_id == batch.id)
        batches.erase(session, model, batch, cause="delete")
        context.audit = {"unlearned_rows": batch.unlearned_rows, "unlearned_labels": lost_labels}
    response.headers["Gmat-Unlearned-Rows"] = str(batch.unlearned_rows)
    response.headers["Gmat-Unlearned-Labels"] = str(lost_labels)


@router.get(MODEL + "/batches/{id}/samples", dependencies=WRITE)
def list_samples(name: Name, id: BatchId, paging: Paged, context: Context) -> Page[Sample]:
    with context.reading(name) as (session, model):
        batch = batches.get(session, model, id)
        if batch.erased_at is not None:
            raise GoneError(f"The samples of batch {batch.id} were erased.", code="sample_erased")
        done = cursor_number(paging.cursor or "0")
        rows = range(batch.rows)[:: -1 if paging.order == "desc" else 1][done:]
        items = show_samples(session, model, [Place(batch.id, row) for row in rows[: paging.limit]])
        return Page(items=items, next=str(done + paging.limit) if len(rows) > paging.limit else None)


@router.get(MODEL + "/samples/{id:path}", dependencies=WRITE)
def get_sample(name: Name, id: str, context: Context) -> Sample:
    """410 once erased."""
    with context.reading(name) as (session, model):
        return show_samples(session, model, [samples.locate(session, model, id)])[0]


def _model(context: Context, name: str) -> ModelRow:
    with context.reading(name) as (_, model):
        return model


def show_samples(session: Session, model: ModelRow, places: list[Place]) -> list[Sample]:
    found = samples.fetch_each(session, places)
    answers, learned = (
        labels.answers(session, model, *labels.among(places)),
        labels.learned_up_to(session, model),
    )
    new = batches.usable(session, model, {place.batch_id for place in places}, batches.PENDING)
    shown = []
    for place in places:
        word, label = answers.said.get(place), labels.current(found[place].labels, [place], answers.labels)[0]
        shown.append(
            Sample(
                id=samples.id_of(found[place]),
                batch=place.batch_id,
                **samples.show(found[place]),
                label=label,
                skipped=place in answers.skipped,
                irrelevant=place in answers.irrelevant,
                kept=place in answers.kept,
                labelled_by=word.author if word else None,
                labelled_at=word.time if word else None,
                labelled_through=word.prototype if word else None,
                label_pending=word.number > learned if word else bool(label) and place.batch_id in new,
            )
        )
    return shown
