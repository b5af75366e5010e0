"""Stored and captured samples, and what people have said or been asked of them."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false, true
from sqlalchemy.orm import Mapped, mapped_column

from gmat_app.store.tables.base import Base, Created, Id, OfBatch, OfModel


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
