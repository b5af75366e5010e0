"""Where samples were placed, their counts, and the signals that are watched for in them."""

from datetime import datetime
from typing import Any

from sqlalchemy import Double, Index
from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.tables.base import Base, Id, OfBatch, OfModel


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
