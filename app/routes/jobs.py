"""Submitting, following and cancelling jobs."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import BackgroundTasks, Depends, Path, Response
from pydantic import ConfigDict, Field, field_validator
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat.records import Cycle
from gmat.settings import MAX_PROTOTYPES
from gmat_app.housekeeping import carrying_on
from gmat_app.refusals import ConflictError
from gmat_app.routes.common import (
    ADMIN,
    ADMIN_MODEL,
    NARROWED_ADMIN,
    NARROWED_READ,
    Body,
    Context,
    IdempotencyKey,
    Name,
    Page,
    Paged,
    PrototypeId,
    Reply,
    new_router,
)
from gmat_app.store import batches, jobs, picks, prototypes, versions
from gmat_app.store.tables import JobRow, JobStatus, ModelRow

router = new_router("Jobs")

JobId = Annotated[str, Path(examples=["0665f1c2a3b4d5e1a2b3"])]
Kind = Literal["train", "update", "grow", "merge", "queries", "doubts", "scoring"]


class Train(Body):
    replace: bool = Field(
        False, strict=True, description="Go ahead even if names or erased batches would be lost."
    )


class Update(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    batches: list[str] | None = Field(
        None, min_length=1, max_length=10_000, description="Only these. Default: all that is pending."
    )


class Grow(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"max_splits": 1}]})

    max_splits: int | None = Field(None, ge=1, le=MAX_PROTOTYPES, strict=True)
    prototype: PrototypeId | None = Field(None, description="Split only this one.")


class Merge(Body):
    prototypes: list[PrototypeId] = Field(min_length=2, max_length=MAX_PROTOTYPES, examples=[[3, 4]])

    @field_validator("prototypes")
    @classmethod
    def _differ(cls, ids: list[int]) -> list[int]:
        if len(set(ids)) < len(ids):
            raise ValueError("name each prototype once")
        return ids


class Job(Reply):
    id: str = Field(examples=["0665f1c2a3b4d5e1a2b3"])
    model: str = Field(examples=["digits"])
    kind: Kind
    status: JobStatus
    progress: float = Field(ge=0, le=1)
    stage: str | None = Field(description="What a running job is doing, in words.")
    version: int | None = Field(description="The version that it wrote; null if there was nothing to learn.")
    activated: bool
    result: dict[str, Any] | None = Field(
        description="Learning: the version's report, with `batches` and `labels`. "
        "A scoring: `rows`, `novel`, `notes`, and the version that it is `based_on`. "
        "Otherwise `queries` or `doubts`, which lists of jobs leave out."
    )
    error: str | None
    error_code: str | None
    attempts: int
    automatic: bool = Field(description="Started by `auto_update_rows` or `auto_update_seconds`.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobInFull(Job):
    cycles: list[Cycle] = Field(description="The cycles of growth so far.")


class Submitter:
    def __init__(
        self,
        name: Name,
        context: Context,
        response: Response,
        background: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> None:
        self.name, self.context, self.key = name, context, idempotency_key
        self.response, self.background = response, background

    def __call__(
        self,
        kind: Kind,
        body: Body | dict[str, Any],
        check: Callable[[Session, ModelRow], object] | None = None,
        add: Callable[[Session, ModelRow, JobRow], object] | None = None,
    ) -> JobInFull:
        """Queue a job if `check` raises nothing. A retry gets the first try's job, whatever has changed.

        `add` stores whatever else a new job needs.
        """
        params = body if isinstance(body, dict) else body.model_dump(exclude_none=True)
        with self.context.changing(self.name) as (session, model):
            new = JobRow(kind=kind, params=params, idempotency_key=self.key)
            job = jobs.earlier_try(session, model, new)
            if job is None:
                if check:
                    check(session, model)
                job = jobs.submit(session, model, new, self.context.settings)
                if add:
                    add(session, model, job)
            self.context.audit = {"job": job.id, **job.params}
            reply = _in_full(session, job, model, self.context)
        self.response.headers["Location"] = f"/v1/jobs/{job.id}"
        self.background.add_task(self._dispatch)  # after the reply, which a silent broker would hold up
        return reply

    def _dispatch(self) -> None:
        if broker := self.context.state.broker:
            with carrying_on("Dispatching jobs"):
                broker.dispatch(self.context.db)


Submit = Annotated[Submitter, Depends()]


@router.post(ADMIN_MODEL + "/train", status_code=202, dependencies=ADMIN)
def train(submit: Submit, body: Train | None = None) -> JobInFull:
    """Learns from nothing on the stored batches. Every prototype gets a new id."""
    request = body or Train()

    def check(session: Session, model: ModelRow) -> None:
        if not request.replace and (lost := prototypes.lost_by_training(session, model)):
            message = f'Training afresh would lose {lost}. Use `update`, or send {{"replace": true}}.'
            raise ConflictError(message, code="would_lose_knowledge")

    return submit("train", request, check)


@router.post(ADMIN_MODEL + "/update", status_code=202, dependencies=ADMIN)
def update(submit: Submit, body: Update | None = None) -> JobInFull:
    """Learns what is pending, with replay in place of the old data. On a model with no version it trains."""
    request = body or Update()
    return submit(
        "update", request, lambda session, model: batches.named(session, model, request.batches or ())
    )


@router.post(ADMIN_MODEL + "/grow", status_code=202, dependencies=ADMIN)
def grow(submit: Submit, body: Grow | None = None) -> JobInFull:
    """Splits prototypes of the active version. The other ids stay."""
    request = body or Grow()
    return submit("grow", request, _are_current([] if request.prototype is None else [request.prototype]))


@router.post(ADMIN_MODEL + "/merge", status_code=202, dependencies=ADMIN)
def merge(submit: Submit, body: Merge) -> JobInFull:
    """Joins prototypes into a new one. The other ids stay."""
    return submit("merge", body, _are_current(body.prototypes))


@router.get("/v1/jobs", dependencies=NARROWED_READ)
def list_jobs(
    paging: Paged, context: Context, model: str | None = None, status: JobStatus | None = None
) -> Page[Job]:
    """Newest first. A job's record expires `GMAT_JOB_HISTORY_DAYS` after its end."""
    with context.db.read() as session:
        query = select(JobRow).where(context.visible(JobRow.model_id))
        if model is not None:
            query = query.where(JobRow.model_id == context.model(session, model).id)
        if status is not None:
            query = query.where(JobRow.status == status)
        rows, cursor = paging.of(session, query, JobRow.id, "desc")
        named = select(ModelRow.id, ModelRow.name).where(ModelRow.id.in_({job.model_id for job in rows}))
        names = {row.id: row.name for row in session.execute(named)}
        return Page(items=[Job(**Job.fields_of(job), model=names[job.model_id]) for job in rows], next=cursor)


@router.get("/v1/jobs/{id}", dependencies=NARROWED_READ)
def get_job(id: JobId, context: Context) -> JobInFull:
    with context.db.read() as session:
        reply = _in_full(session, *jobs.get(session, id, context.visible(JobRow.model_id)), context)
    if reply.activated:  # whoever sees the job succeed expects its version in the next answer
        context.state.registry.refresh(reply.model)
    return reply


@router.post("/v1/admin/jobs/{id}/cancel", dependencies=NARROWED_ADMIN)
def cancel_job(id: JobId, context: Context) -> JobInFull:
    """A cancelled job writes no version. 409 if it has already succeeded or failed."""
    with context.write() as session:
        job, model = jobs.get(session, id, context.visible(JobRow.model_id), lock=True)
        jobs.cancel(job)
        return _in_full(session, job, model, context)


def _are_current(ids: list[int]) -> Callable[[Session, ModelRow], None]:
    def check(session: Session, model: ModelRow) -> None:
        prototypes.require_current(versions.get(session, model), ids)

    return check


def _in_full(session: Session, job: JobRow, model: ModelRow, context: Context) -> JobInFull:
    fields = Job.fields_of(job)
    if job.result is not None and job.kind in ("queries", "doubts"):
        shown = picks.show(session, picks.of_job(session, job), with_samples=context.caller.may("write"))
        fields["result"] = job.result | {job.kind: shown}
    elif job.result is not None and job.kind != jobs.SCORING:
        fields["result"] = job.result | {"cycles": job.cycles or []}
    return JobInFull(**fields, model=model.name, cycles=job.cycles or [])
