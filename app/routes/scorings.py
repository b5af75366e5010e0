"""Scoring a large file, or the stored batches, as a job."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Annotated, Any, Literal

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.errors import InputError
from gmat.inputs import InputSpec
from gmat_app.refusals import ConflictError, GoneError
from gmat_app.routes.batches import SAMPLES_BODY
from gmat_app.routes.common import MODEL, READ, WRITE, Context, Name, Page, Paged, new_router
from gmat_app.routes.jobs import Job, JobId, JobInFull, Submit
from gmat_app.store import batches, jobs, prototypes, scorings, versions
from gmat_app.store.tables import (
    UNFINISHED,
    JobRow,
    JobStatus,
    ModelRow,
    ScoringRow,
    VersionRow,
    VersionStatus,
)
from gmat_app.uploads import ReadQuery, Upload

router = new_router("Scorings")

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
Text = Annotated[str, Field(min_length=1, max_length=256)]


class ScoringQuery(ReadQuery):
    version: int | None = Field(
        None, ge=0, le=versions.MAX_NUMBER, description="Default: the active version."
    )
    false_alarm_rate: float | None = Field(None, gt=0, lt=1, description="Default: the model's setting.")
    batch: tuple[Text, ...] = Field(
        (), max_length=1000, description="With no body: only this stored batch. Repeat it for more."
    )
    keep: tuple[Text, ...] = Field(
        (), max_length=1000, description="A column or meta field to put in the result. Repeat it for more."
    )
    keep_all: bool = Field(False, description="Put all of them in the result.")
    filename: str | None = Field(None, max_length=256, description="For the list of scorings to show.")


class Scoring(Job):
    source: Literal["file", "stored"]
    filename: str | None
    expires_at: datetime | None = Field(description="When its result is erased. Null until it has one.")


@router.post(
    MODEL + "/scorings",
    status_code=202,
    dependencies=WRITE,
    openapi_extra={"requestBody": SAMPLES_BODY["requestBody"] | {"required": False}},
)
async def score_in_bulk(
    query: Annotated[ScoringQuery, Query()], request: Request, submit: Submit
) -> JobInFull:
    """Scores the file in the body or, with no body, the stored batches that are not excluded.

    The file is read as `batches` would read it, but is never learned, captured or counted.
    """
    context, params = (
        submit.context,
        query.model_dump(mode="json", exclude_defaults=True, exclude={"filename"}),
    )

    def settle() -> VersionRow:
        with context.reading(submit.name) as (session, model):
            return _version(session, model, query.version)

    def queue(source: dict[str, str], file: Iterable[scorings.Chunk] = (), **known: Any) -> JobInFull:
        def check(session: Session, model: ModelRow) -> None:
            if model.id != version.model_id:
                raise ConflictError("The model was replaced while the file arrived. Send it again.")
            _version(session, model, version.number)
            for batch_id in query.batch:
                _require_usable(session, model, batch_id)

        def add(session: Session, model: ModelRow, job: JobRow) -> None:
            rate = query.false_alarm_rate or model.settings.false_alarm_rate
            terms = {"version": version.number, "false_alarm_rate": rate, "notes": [], "columns": {}} | known
            scorings.add(session, ScoringRow(job_id=job.id, **terms), file)

        return submit("scoring", params | source, check, add)

    def take(upload: Upload) -> JobInFull:
        if _is_no_file(upload.body, upload.content_type):
            if given := sorted(params.keys() & ReadQuery.model_fields.keys()):
                raise InputError(
                    f"`{given[0]}` says how to read a file, and the body holds none.", code="empty"
                )
            return queue({"source": "stored"})
        if query.batch:
            raise InputError("`batch` names stored samples. Leave it out, or send no file.")
        from gmat_app.results.intake import Intake

        with context.state.uploads.scratch_file() as scratch:
            file = Intake(upload, InputSpec.stored(version.input), params, scratch)
            known = {
                "filename": query.filename,
                "notes": file.notes,
                "columns": file.columns.model_dump(mode="json"),
            }
            return queue({"source": "file", "fingerprint": file.fingerprint}, file, **known)

    version = await run_in_threadpool(settle)  # refuses an untrained model before its body arrives
    return await context.state.uploads.process(request, query, take)


@router.get(MODEL + "/scorings", dependencies=READ)
def list_scorings(name: Name, paging: Paged, context: Context) -> Page[Scoring]:
    """Those that are unfinished or have a result, newest first. `GET /v1/jobs` has the others too."""
    with context.reading(name) as (session, model):
        query = select(JobRow).join(ScoringRow).where(JobRow.model_id == model.id)
        query = query.where(JobRow.status.in_([*UNFINISHED, JobStatus.SUCCEEDED]))
        rows, cursor = paging.of(session, query, JobRow.id, "desc")
        items = [
            Scoring(
                **Job.fields_of(job),
                model=model.name,
                source=job.params["source"],
                filename=session.get_one(ScoringRow, job.id).filename,
                expires_at=scorings.expiry(model, job, context.settings),
            )
            for job in rows
        ]
        return Page(items=items, next=cursor)


@router.get(
    MODEL + "/scorings/{id}/result",
    dependencies=WRITE,
    response_class=StreamingResponse,
    responses={200: {"content": {media: {} for media in MEDIA_TYPES.values()}}},
)
def get_result(
    name: Name, id: JobId, context: Context, format: Literal["csv", "parquet"] = "csv"
) -> StreamingResponse:
    """A row for each sample that is not erased, in order. 409 until it is ready, and 410 once expired."""
    from gmat_app.results.files import Writer
    from gmat_app.results.tables import Columns, unpack

    with context.reading(name) as (session, model):
        scoring = scorings.finished(session, model, scorings.job_of(session, model, id), context.settings)
        names = {number: row.name for number, row in prototypes.rows(session, model).items() if row.name}
        parts = scorings.parts(session, id)

    def tables() -> Iterator[Any]:
        for batch_id, start in parts:
            # A transaction for each part: a slow download must hold no connection and no erased bytes.
            with context.db.read() as session:
                data = scorings.read_part(session, id, batch_id, start)
            if data is not None:
                yield unpack(data)

    writer = Writer(Columns(**scoring.columns), scoring.version, names)
    return StreamingResponse(
        writer.csv(tables()) if format == "csv" else writer.parquet(tables()),
        media_type=MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{model.name}-{id}.{format}"'},
    )


@router.delete(MODEL + "/scorings/{id}", status_code=204, dependencies=WRITE)
def delete_scoring(name: Name, id: JobId, context: Context) -> None:
    """Cancels the job if it is unfinished, and erases its file and its result. The job's record stays."""
    with context.changing(name) as (session, model):
        job = scorings.job_of(session, model, id, lock=True)
        if job.status in UNFINISHED:
            jobs.cancel(job)
        scorings.erase(session, job.id)


def _version(session: Session, model: ModelRow, number: int | None) -> VersionRow:
    if (version := versions.get(session, model, number)).status == VersionStatus.PRUNED:
        raise versions.pruned(version)
    return version


def _require_usable(session: Session, model: ModelRow, batch_id: str) -> None:
    batch = batches.get(session, model, batch_id)
    if batch.erased_at is not None:
        raise GoneError(f"The samples of batch {batch.id} were erased.", code="batch_erased")
    if batch.excluded:
        message = f'Batch {batch.id} is excluded. PATCH it with {{"excluded": false}} to score it.'
        raise ConflictError(message, code="batch_excluded")


def _is_no_file(body: IO[bytes], content_type: str | None) -> bool:
    """No body, or `{}` as the other jobs take. An empty file of another type is a mistake."""
    start = body.read(16)
    body.seek(0)
    is_json = (content_type or "").partition(";")[0].strip().lower() in ("", "application/json")
    return is_json and len(start) < 16 and b"".join(start.split()) in (b"", b"{}")
