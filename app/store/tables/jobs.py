"""Jobs, their shards and results, and the workers that run them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Double, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.tables.base import Base, Created, Id, OfJob, OfModel, OfScoring


class JobStatus(StrEnum):
    QUEUED = "queued"  # waiting for a worker, or for its model's earlier jobs
    RUNNING = "running"  # a worker holds its lease
    SUCCEEDED = "succeeded"
    FAILED = "failed"  # `error` says why
    CANCELLED = "cancelled"  # it wrote nothing


UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (UniqueConstraint("model_id", "idempotency_key"), Index(None, "status", "model_id"))

    id: Mapped[Id]
    model_id: Mapped[OfModel]
    kind: Mapped[str]
    params: Mapped[dict[str, Any]]
    queue: Mapped[str]
    automatic: Mapped[bool] = mapped_column(default=False)
    idempotency_key: Mapped[str | None]
    status: Mapped[str] = mapped_column(default=JobStatus.QUEUED)
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    version: Mapped[int | None]
    activated: Mapped[bool] = mapped_column(default=False)
    error: Mapped[str | None]
    error_code: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease: Mapped[str | None]  # a fresh token for each claim; only its holder may write
    lease_until: Mapped[datetime | None]
    published_at: Mapped[datetime | None]
    created_at: Mapped[Created]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)
    result: Mapped[dict[str, Any] | None]
    cycles: Mapped[list[Any] | None] = mapped_column(deferred=True)


class ShardRow(Base):
    """A part of an unfinished job that any worker may take."""

    __tablename__ = "shards"
    __table_args__ = (Index(None, "job_id", "is_done", "number"),)

    job_id: Mapped[OfJob] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int | None]  # that it works with; None for an untrained model
    rows: Mapped[int]
    is_done: Mapped[bool] = mapped_column(default=False)
    attempts: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease: Mapped[str | None]
    lease_until: Mapped[datetime | None]
    plan: Mapped[list[Any]]  # a `store.shards.Plan`
    result: Mapped[dict[str, Any] | None]


class ScoringRow(Base):
    """A scoring job's terms. Deleting it erases the job's file and its result."""

    __tablename__ = "scorings"

    job_id: Mapped[OfJob] = mapped_column(primary_key=True)
    version: Mapped[int]
    false_alarm_rate: Mapped[float] = mapped_column(Double)
    filename: Mapped[str | None]
    notes: Mapped[list[Any]]
    columns: Mapped[dict[str, Any]]  # a `results.tables.Columns`


class ScoringChunkRow(Base):
    """Some rows of the file that a scoring job has yet to finish with."""

    __tablename__ = "scoring_chunks"

    job_id: Mapped[OfScoring] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    rows: Mapped[int]
    cells: Mapped[bytes]  # an Arrow table: what the result repeats of them
    data: Mapped[bytes]


class ScoredRow(Base):
    """Some rows of a scoring job's result."""

    __tablename__ = "scored"

    job_id: Mapped[OfScoring] = mapped_column(primary_key=True)
    batch_id: Mapped[str] = mapped_column(primary_key=True, index=True)  # empty for a file
    start: Mapped[int] = mapped_column(primary_key=True)
    rows: Mapped[int]
    novel: Mapped[int]
    data: Mapped[bytes]  # an Arrow table


class JobTotalRow(Base):
    """What the metrics still count of the jobs whose records have expired."""

    __tablename__ = "job_totals"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]
    seconds: Mapped[float]
    within: Mapped[list[Any]]  # how many took at most each of `history.DURATION_EDGES`


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queues: Mapped[list[Any]]
    device: Mapped[str]
    seen_at: Mapped[datetime]
