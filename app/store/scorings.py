"""Scoring jobs: the file that one is to score, its result, and their expiry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Select, delete, exists, func, insert, or_, select
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat_app.refusals import ConflictError, GoneError, NotFoundError
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs
from gmat_app.store.database import mark_erasure
from gmat_app.store.tables import (
    UNFINISHED,
    JobRow,
    JobStatus,
    ModelRow,
    ScoredRow,
    ScoringChunkRow,
    ScoringRow,
    now,
)


class Chunk(NamedTuple):
    rows: int
    cells: bytes
    data: bytes


def add(session: Session, scoring: ScoringRow, file: Iterable[Chunk]) -> None:
    session.add(scoring)
    session.flush()
    start = 0
    for chunk in file:
        session.execute(
            insert(ScoringChunkRow), [{"job_id": scoring.job_id, "start": start} | chunk._asdict()]
        )
        start += chunk.rows


def job_of(session: Session, model: ModelRow, job_id: str, *, lock: bool = False) -> JobRow:
    query = select(JobRow).filter_by(id=job_id, model_id=model.id, kind=jobs.SCORING)
    if (job := session.scalar(query.with_for_update() if lock else query)) is None:
        raise NotFoundError(f"Model {model.name!r} has no scoring {job_id[:64]!r}.", code="unknown_scoring")
    return job


def finished(session: Session, model: ModelRow, job: JobRow, settings: ServiceSettings) -> ScoringRow:
    """The scoring, if its result is there."""
    if job.status in UNFINISHED:
        message = f"Job {job.id} is still {job.status}. Follow it at /v1/jobs/{job.id}."
        raise ConflictError(message, code="job_unfinished")
    if job.status != JobStatus.SUCCEEDED:
        how = "failed" if job.status == JobStatus.FAILED else "was cancelled"
        raise ConflictError(f"Job {job.id} {how}, so it has no result.", code="no_result")
    scoring, end = session.get(ScoringRow, job.id), expiry(model, job, settings)
    if scoring is None or (end and end <= now()):
        raise gone(job.id)
    return scoring


def gone(job_id: str) -> GoneError:
    message = f"The result of job {job_id} has expired or was deleted. Score the samples again."
    return GoneError(message, code="result_erased")


def expiry(model: ModelRow, job: JobRow, settings: ServiceSettings) -> datetime | None:
    return job.finished_at and job.finished_at + _life(model, settings)


def _life(model: ModelRow, settings: ServiceSettings) -> timedelta:
    """A result repeats samples, so a model's retention in days holds for it too."""
    retention, days = model.settings.retention, settings.scoring_result_days
    return timedelta(days=days if isinstance(retention, str) else min(retention, days))


def versions_in_use(model: ModelRow) -> Select[int]:
    return (
        select(ScoringRow.version)
        .join(JobRow)
        .where(JobRow.model_id == model.id, JobRow.status.in_(UNFINISHED))
    )


def chunks(session: Session, job_id: str) -> Sequence[Any]:
    """Of its file, as `batches.chunks` lists a batch's."""
    query = select(ScoringChunkRow.start, ScoringChunkRow.rows, func.length(ScoringChunkRow.data))
    found = session.execute(query.where(ScoringChunkRow.job_id == job_id).order_by(ScoringChunkRow.start))
    return [(None, *chunk) for chunk in found]


def read_chunk(session: Session, job_id: str, start: int) -> Samples | None:
    data = session.scalar(select(ScoringChunkRow.data).filter_by(job_id=job_id, start=start))
    return None if data is None else Samples.from_bytes(data)


def read_cells(session: Session, job_id: str, start: int) -> bytes | None:
    return session.scalar(select(ScoringChunkRow.cells).filter_by(job_id=job_id, start=start))


def totals(session: Session, job_id: str) -> tuple[int, int]:
    """The rows of the result, and the novel ones among them."""
    query = select(func.sum(ScoredRow.rows), func.sum(ScoredRow.novel)).where(ScoredRow.job_id == job_id)
    rows, novel = session.execute(query).one()
    return int(rows or 0), int(novel or 0)


def parts(session: Session, job_id: str) -> Sequence[Any]:
    """The batch and the start of each, in order."""
    place = ScoredRow.batch_id, ScoredRow.start
    return session.execute(select(*place).filter_by(job_id=job_id).order_by(*place)).all()


def read_part(session: Session, job_id: str, batch_id: str, start: int) -> bytes | None:
    """None if its batch has been erased."""
    data = session.scalar(select(ScoredRow.data).filter_by(job_id=job_id, batch_id=batch_id, start=start))
    if data is None and session.get(ScoringRow, job_id) is None:
        raise gone(job_id)
    return data


def erase(session: Session, job_id: str) -> None:
    session.execute(delete(ScoringRow).filter_by(job_id=job_id))
    mark_erasure(session)


@dataclass(frozen=True, kw_only=True)
class Stale:
    results: list[str]  # of jobs, as is the next
    files: list[str]

    def __bool__(self) -> bool:
        return bool(self.results or self.files)


def stale(session: Session, settings: ServiceSettings) -> Stale:
    """A file goes once its job has ended in any way."""
    ended = select(JobRow.id).join(ScoringRow).where(JobRow.finished_at.is_not(None))
    results: list[str] = []
    for model in session.scalars(
        select(ModelRow).where(ModelRow.id.in_(ended.with_only_columns(JobRow.model_id)))
    ).all():
        is_over = or_(
            JobRow.status != JobStatus.SUCCEEDED, JobRow.finished_at <= now() - _life(model, settings)
        )
        results += session.scalars(ended.where(JobRow.model_id == model.id, is_over))
    files = session.scalars(ended.where(exists().where(ScoringChunkRow.job_id == JobRow.id)))
    return Stale(results=results, files=list(files))


def forget(session: Session, old: Stale) -> None:
    for job_id in old.results:
        erase(session, job_id)
    for job_id in old.files:
        session.execute(delete(ScoringChunkRow).filter_by(job_id=job_id))
    mark_erasure(session)
