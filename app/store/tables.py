"""The schema. A change here needs a migration; a test compares the two."""

import secrets
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from gmat_app.store.policy import ModelSettings


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """Sorts by time, and can't be foreseen, so no sample id of a user's is in a later batch's way."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(3)}"


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class JobStatus(StrEnum):
    QUEUED = "queued"  # waiting for a worker, or for its model's earlier jobs
    RUNNING = "running"  # a worker holds its lease
    SUCCEEDED = "succeeded"
    FAILED = "failed"  # `error` says why
    CANCELLED = "cancelled"  # it wrote nothing


UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)


class VersionStatus(StrEnum):
    ACTIVE = "active"  # the one that answers
    INACTIVE = "inactive"  # was active once, and can be again
    HELD = "held"  # not activated; `held_reason` says why
    PRUNED = "pruned"  # its weights are gone, its record stays


class DeliveryStatus(StrEnum):
    PENDING = "pending"  # it will be tried at `next_attempt_at`
    DELIVERED = "delivered"
    FAILED = "failed"  # given up, until someone sends it again


Id = Annotated[str, mapped_column(primary_key=True, default=new_id)]
Created = Annotated[datetime, mapped_column(default=now)]
OfModel = Annotated[str, mapped_column(ForeignKey("models.id", ondelete="CASCADE"))]
OfBatch = Annotated[str, mapped_column(ForeignKey("batches.id", ondelete="CASCADE"))]
OfJob = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))]
OfScoring = Annotated[str, mapped_column(ForeignKey("scorings.job_id", ondelete="CASCADE"))]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        int: BigInteger,
        datetime: UtcTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class ModelRow(Base):
    __tablename__ = "models"

    id: Mapped[Id]  # a model that is deleted and made again under its name gets another
    name: Mapped[str] = mapped_column(unique=True)
    declared_input: Mapped[dict[str, Any] | None]  # what the user said of the input
    input: Mapped[dict[str, Any] | None]  # that, completed by the first batch
    chosen_settings: Mapped[dict[str, Any]] = mapped_column(default=dict)  # only those that the user set
    active_version: Mapped[int | None]
    revision: Mapped[int] = mapped_column(default=0)  # rises whenever an answer may change
    last_version: Mapped[int] = mapped_column(default=0)
    last_label: Mapped[int] = mapped_column(default=0)
    next_prototype: Mapped[int] = mapped_column(default=0)
    last_update_at: Mapped[datetime | None]  # when an update was last submitted, whatever became of it
    created_at: Mapped[Created]

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**self.chosen_settings)


class BatchRow(Base):
    __tablename__ = "batches"
    __table_args__ = (
        UniqueConstraint("model_id", "idempotency_key"),
        Index(None, "model_id", "learned_at"),
        Index(None, "model_id", "unplaced_from"),
        Index(None, "fingerprint"),
    )

    id: Mapped[Id]
    model_id: Mapped[OfModel]
    source: Mapped[str] = mapped_column(default="upload")  # or `captured_fair`, or `captured_novel`
    rows: Mapped[int]
    labelled: Mapped[int]
    skipped: Mapped[int] = mapped_column(default=0, server_default="0")  # rows whose ids were taken
    filename: Mapped[str | None]
    duplicate_of: Mapped[str | None]  # an earlier batch with the same fingerprint
    has_ids: Mapped[bool] = mapped_column(default=False)
    notes: Mapped[list[Any]] = mapped_column(default=list)
    excluded: Mapped[bool] = mapped_column(default=False)
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str | None]
    created_at: Mapped[Created]
    learned_at: Mapped[datetime | None]  # since when the active version's ancestry has learned it
    erased_at: Mapped[datetime | None]
    erased_by: Mapped[str | None]  # `delete`, `until_learned` or `days`
    unplaced_from: Mapped[int | None] = mapped_column(default=0)  # None once each row has its span
    counted: Mapped[bool] = mapped_column(default=True, server_default=true())  # no: the activity has them

    @property
    def unlearned_rows(self) -> int:
        return 0 if self.learned_at else self.rows


class ChunkRow(Base):
    __tablename__ = "chunks"

    batch_id: Mapped[OfBatch] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    rows: Mapped[int]
    labels: Mapped[list[Any] | None]  # as uploaded; `label_changes` overrides them
    ids: Mapped[list[Any] | None]
    meta: Mapped[list[Any] | None]  # an object for each row
    data: Mapped[bytes]


class SampleIdRow(Base):
    """Where a sample with an id of the user's lies. Hashed, as the row outlives the sample to answer 410."""

    __tablename__ = "sample_ids"
    __table_args__ = ({"sqlite_with_rowid": False},)

    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of the model's id and the sample's
    batch_id: Mapped[OfBatch] = mapped_column(index=True)
    row: Mapped[int]


class LabelChangeRow(Base):
    """An answer about one sample, a label for a whole prototype, or that label on one of its samples."""

    __tablename__ = "label_changes"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)  # from 1, per model
    batch_id: Mapped[OfBatch | None] = mapped_column(index=True)
    row: Mapped[int | None]
    prototype: Mapped[int | None]
    action: Mapped[str]
    label: Mapped[str | None]
    author: Mapped[str | None]
    created_at: Mapped[Created]


class VersionRow(Base):
    __tablename__ = "versions"
    __table_args__ = (Index(None, "model_id", "status"),)

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    parent: Mapped[int | None]  # None after `train` or an import
    kind: Mapped[str]
    status: Mapped[str]
    held_reason: Mapped[str | None]
    job_id: Mapped[str | None]  # a version outlives the record of its job
    settings: Mapped[dict[str, Any]]
    input: Mapped[dict[str, Any]]
    batches: Mapped[list[Any]]  # learned here, on top of the parent's
    last_label: Mapped[int]  # it has learned every label change up to this number
    prototypes: Mapped[int]
    size: Mapped[int]
    checksum: Mapped[str]
    routine: Mapped[bool] = mapped_column(default=False, server_default=false())  # so it may be thinned
    created_at: Mapped[Created]
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    tree: Mapped[list[Any]] = mapped_column(deferred=True)  # of `gmat.records.Prototype`; empty if thinned


class WeightsRow(Base):
    """The start of a version's file, which is mostly all of it. `store.weights` reads and writes it."""

    __tablename__ = "weights"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class WeightPartRow(Base):
    """A further part of a large file."""

    __tablename__ = "weight_parts"
    __table_args__ = (
        ForeignKeyConstraint(
            ["model_id", "version"], ["weights.model_id", "weights.version"], ondelete="CASCADE"
        ),
    )

    model_id: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class PrototypeRow(Base):
    """What belongs to an id, whatever the version."""

    __tablename__ = "prototypes"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    created_in: Mapped[int]
    origin: Mapped[str | None]  # the id of the model that it was imported from
    successors: Mapped[list[Any] | None]  # where its samples went, in each `train` that retired it
    predecessors: Mapped[list[Any] | None]  # the prototypes that had its samples before it was made


class ActivationRow(Base):
    __tablename__ = "activations"

    id: Mapped[Id]
    model_id: Mapped[OfModel] = mapped_column(index=True)
    version: Mapped[int]
    previous: Mapped[int | None]
    actor: Mapped[str]
    created_at: Mapped[Created]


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


class PickRow(Base):
    """A query or a doubt. It points at its sample, so that erasing the sample leaves no copy."""

    __tablename__ = "picks"

    id: Mapped[str] = mapped_column(primary_key=True)  # the job's id and the rank
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    batch_id: Mapped[OfBatch | None] = mapped_column(index=True)  # None for a generated sample
    row: Mapped[int | None]
    fields: Mapped[dict[str, Any]]
    open_until: Mapped[datetime | None]  # set while a query waits for its answer


class CaptureRow(Base):
    """A scored sample that waits for the next update."""

    __tablename__ = "captures"

    id: Mapped[Id]
    model_id: Mapped[OfModel] = mapped_column(index=True)
    fair: Mapped[bool]  # drawn at random, rather than for being strange
    priority: Mapped[float]  # the lowest go first when there are too many
    version: Mapped[int]
    prototype: Mapped[int]
    novelty_score: Mapped[float]
    is_novel: Mapped[bool]
    digest: Mapped[bytes | None]  # of the id that it was scored with, as in `sample_ids`
    recorded: Mapped[bool] = mapped_column(default=False, server_default=false())
    label: Mapped[str | None]
    created_at: Mapped[Created]
    data: Mapped[bytes]


class PlacingRow(Base):
    """How far the workers are with placing a model's stored samples."""

    __tablename__ = "placings"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    version: Mapped[int | None]  # that places them: the active one, once a worker has looked
    epoch: Mapped[int] = mapped_column(default=0)
    outdated: Mapped[bool] = mapped_column(default=False)  # some spans are of earlier epochs
    next_serial: Mapped[int] = mapped_column(default=0)
    claimed_until: Mapped[datetime | None]  # other workers keep off. It saves work, and guards nothing
    error: Mapped[str | None]  # why the last try failed
    dates: Mapped[dict[str, Any]] = mapped_column(default=dict)  # see `store.dates`


class EpochRow(Base):
    """A run of versions that place samples nearly alike. Each new epoch has all of them placed again."""

    __tablename__ = "epochs"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    embedding_key: Mapped[str]
    support: Mapped[int]  # the samples that its first version had learned
    prototypes: Mapped[list[Any]]
    means: Mapped[bytes]  # theirs, which sketches are relative to


class SpanRow(Base):
    """Where some consecutive samples of one chunk belong."""

    __tablename__ = "spans"
    __table_args__ = (Index(None, "model_id", "epoch", "serial"),)

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    serial: Mapped[int] = mapped_column(primary_key=True)  # of its first sample, among all of the model's
    batch_id: Mapped[OfBatch] = mapped_column(index=True)
    chunk: Mapped[int]  # that chunk's `start`
    start: Mapped[int]
    rows: Mapped[int]
    epoch: Mapped[int | None]  # None once retention has erased the samples
    first_time: Mapped[float] = mapped_column(Double)
    last_time: Mapped[float] = mapped_column(Double)
    placements: Mapped[bytes]  # an array of `store.activity.PLACEMENT`
    sketches: Mapped[bytes | None]  # last, so that SQLite reads the other columns without it


class EmbeddingRow(Base):
    """A span's features, if a pretrained model made them."""

    __tablename__ = "embeddings"

    batch_id: Mapped[OfBatch] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    rows: Mapped[int]
    features_key: Mapped[str]  # of the versions that they hold for
    dtype: Mapped[str]
    data: Mapped[bytes]


class ActivityDayRow(Base):
    """One day's counts, by quarter-hour and prototype."""

    __tablename__ = "activity_days"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)  # since 1970, in UTC
    data: Mapped[bytes]


class RecordedRow(Base):
    """A sample's id or a request's idempotency key, hashed, that the activity has counted."""

    __tablename__ = "recorded"
    __table_args__ = ({"sqlite_with_rowid": False},)

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    placement: Mapped[bytes | None]  # what the sample added to the counts


class EmergingRow(Base):
    """A version's emerging groups."""

    __tablename__ = "emerging"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    unseen: Mapped[int]  # the rows that were learned since groups were last sought
    latest: Mapped[float | None] = mapped_column(Double)  # the time of the last sample that an update learned
    groups: Mapped[list[Any]]  # of `store.emerging.DatedGroup`


class WatchRow(Base):
    """How far the workers are with seeking surges and fades in a model's counts."""

    __tablename__ = "watches"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    due: Mapped[datetime | None] = mapped_column(index=True)  # None while nothing has changed
    changes: Mapped[int]  # rises with each
    state: Mapped[dict[str, Any]]  # a `store.watches.State`


class IncidentRow(Base):
    """A run of one entity's novel rows. Its times are in seconds since 1970."""

    __tablename__ = "incidents"
    __table_args__ = (Index(None, "model_id", "id"), Index(None, "digest", "last_novel"))

    id: Mapped[Id]
    model_id: Mapped[OfModel]
    batch_id: Mapped[OfBatch | None] = mapped_column(index=True)  # that opened it; None for recorded rows
    digest: Mapped[bytes]  # of the model's id and the entity
    entity: Mapped[str | None]
    start: Mapped[float] = mapped_column(Double)
    last_novel: Mapped[float] = mapped_column(Double)
    is_open: Mapped[bool]
    novel_rows: Mapped[int]
    blame: Mapped[dict[str, Any]]  # for each field, about how many of them it explains


class TailRow(Base):
    """When an entity's last rows came, and which were novel. It holds no reading."""

    __tablename__ = "tails"

    model_id: Mapped[OfModel] = mapped_column(primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # as in `incidents`
    seen_at: Mapped[datetime]
    faults: Mapped[list[Any]]  # a time and the deviating fields, for novel rows that no incident has
    rows: Mapped[bytes]  # an array of `signals.runs.ROW`


class KeyRow(Base):
    __tablename__ = "keys"

    id: Mapped[Id]
    name: Mapped[str]
    scope: Mapped[str]
    digest: Mapped[bytes] = mapped_column(unique=True)
    models: Mapped[list[Any] | None]  # the names of those that it is limited to
    created_at: Mapped[Created]


class EventRow(Base):
    __tablename__ = "events"
    __table_args__ = (UniqueConstraint("model_id", "type", "once"), Index(None, "model_id", "id"))

    id: Mapped[str] = mapped_column(primary_key=True)  # ids sort in the order of their commits
    model_id: Mapped[OfModel]
    type: Mapped[str]
    time: Mapped[datetime]  # when it happened, which for dated samples may be long before `created_at`
    prototype: Mapped[int | None]
    summary: Mapped[str]
    data: Mapped[dict[str, Any]]
    once: Mapped[str | None]
    created_at: Mapped[Created] = mapped_column(index=True)


class EventHeadRow(Base):
    """One row: the time in the newest event's id. Whoever adds an event holds its lock until the commit."""

    __tablename__ = "event_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    microseconds: Mapped[int]


class WebhookRow(Base):
    __tablename__ = "webhooks"

    id: Mapped[Id]
    model_id: Mapped[OfModel | None]  # None for every model
    url: Mapped[str]
    secret: Mapped[str]
    types: Mapped[list[Any] | None]  # None for every type
    created_at: Mapped[Created]


class DeliveryRow(Base):
    """The outbox: an event that a webhook is to get, and what became of it."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "webhook_id", "id"), Index(None, "status", "webhook_id", "next_attempt_at"))

    id: Mapped[Id]
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    event_id: Mapped[str | None] = mapped_column(ForeignKey("events.id", ondelete="CASCADE"), index=True)
    status: Mapped[str] = mapped_column(default=DeliveryStatus.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[datetime | None]
    log: Mapped[list[Any]] = mapped_column(default=list)
    created_at: Mapped[Created]


class AuditRow(Base):
    __tablename__ = "audit"

    id: Mapped[Id]
    key_id: Mapped[str | None]  # None for the service's own actions
    key_name: Mapped[str]
    action: Mapped[str]
    target: Mapped[str]
    details: Mapped[dict[str, Any]]
    request_id: Mapped[str | None]
    created_at: Mapped[Created] = mapped_column(index=True)


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queues: Mapped[list[Any]]
    device: Mapped[str]
    seen_at: Mapped[datetime]
