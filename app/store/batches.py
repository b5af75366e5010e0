"""Batches: stored all or nothing, in chunks, and erased for good."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, delete, insert, select
from sqlalchemy.orm import Session

from gmat.inputs import Samples
from gmat_app.refusals import ConflictError, GoneError, NotFoundError
from gmat_app.store import models, samples
from gmat_app.store.database import IDS_PER_QUERY, in_groups, mark_erasure
from gmat_app.store.tables import BatchRow, ChunkRow, LabelChangeRow, ModelRow, PickRow, SampleIdRow, now

CHUNK_BYTES = 4 * 1024 * 1024

STORED = BatchRow.erased_at.is_(None)
USABLE = and_(STORED, ~BatchRow.excluded)
PENDING = and_(USABLE, BatchRow.learned_at.is_(None))


@dataclass(frozen=True, kw_only=True, slots=True)
class Chunk:
    rows: int
    labels: list[str | None] | None
    ids: list[str] | None
    data: bytes


def split(part: Samples) -> Iterator[Chunk]:
    """Chunks small enough that reading one sample back is quick."""
    data = part.to_bytes()
    if len(data) <= CHUNK_BYTES or len(part) == 1:
        yield Chunk(rows=len(part), labels=part.labels, ids=part.ids, data=data)
        return
    rows = math.ceil(len(part) / math.ceil(len(data) / CHUNK_BYTES))
    for start in range(0, len(part), rows):
        yield from split(part.take(slice(start, start + rows)))


def get(session: Session, model: ModelRow, batch_id: str) -> BatchRow:
    batch = session.get(BatchRow, batch_id)
    if batch is None or batch.model_id != model.id:
        raise NotFoundError(f"Model {model.name!r} has no batch {batch_id[:64]!r}.", code="unknown_batch")
    return batch


def find(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> list[BatchRow]:
    """Oldest first."""
    return list(
        session.scalars(
            select(BatchRow).where(BatchRow.model_id == model.id, *conditions).order_by(BatchRow.id)
        )
    )


def usable(
    session: Session, model: ModelRow, ids: Iterable[str], *conditions: ColumnElement[bool]
) -> set[str]:
    """Those of the ids whose batches are stored and not excluded."""
    # By id alone: given the model too, SQLite may go through all of its batches.
    query = select(BatchRow.id, BatchRow.model_id).where(USABLE, *conditions)
    found = (row for group in in_groups(ids) for row in session.execute(query.where(BatchRow.id.in_(group))))
    return {row.id for row in found if row.model_id == model.id}


def oldest_allowed(model: ModelRow) -> datetime | None:
    """If the model's retention is a number of days."""
    retention = model.settings.retention
    return None if isinstance(retention, str) else now() - timedelta(days=retention)


def named(session: Session, model: ModelRow, ids: Iterable[str]) -> list[BatchRow]:
    """Those of the batches that are pending. A learned one is passed over, not learned twice."""
    unlearned = [batch for i in sorted(set(ids)) if (batch := get(session, model, i)).learned_at is None]
    for batch in unlearned:
        if batch.erased_at is not None:
            raise GoneError(f"Batch {batch.id} was erased before it was learned.", code="batch_erased")
        if batch.excluded:
            message = f'Batch {batch.id} is excluded. PATCH it with {{"excluded": false}} to learn it.'
            raise ConflictError(message, code="batch_excluded")
    return unlearned


def add(session: Session, model: ModelRow, batch: BatchRow, chunks: Iterable[Chunk]) -> BatchRow:
    """Store the batch, or return the one that an earlier try with its idempotency key stored."""
    if batch.idempotency_key is not None:
        for earlier in find(session, model, BatchRow.idempotency_key == batch.idempotency_key):
            if earlier.fingerprint != batch.fingerprint:
                message = f"This Idempotency-Key stored other samples, as batch {earlier.id}. Use a new key."
                raise ConflictError(message, code="idempotency_key_reused")
            return earlier
    batch.model_id, batch.rows, batch.labelled = model.id, 0, 0
    session.add(batch)
    session.flush()
    for chunk in chunks:
        fields = {"rows": chunk.rows, "labels": chunk.labels, "ids": chunk.ids, "data": chunk.data}
        session.execute(insert(ChunkRow), [{"batch_id": batch.id, "start": batch.rows, **fields}])
        for offset in range(0, len(chunk.ids or ()), IDS_PER_QUERY):
            ids = (chunk.ids or [])[offset : offset + IDS_PER_QUERY]
            _index(session, model, batch, ids, batch.rows + offset)
            batch.has_ids = True
        batch.rows += chunk.rows
        batch.labelled += sum(label is not None for label in chunk.labels or ())
    return batch


def erase(session: Session, model: ModelRow, batch: BatchRow, *, cause: str) -> None:
    """Remove the samples and all that points at them. The batch's own row stays, to say what became of it."""
    if batch.erased_at is not None:
        return
    for table in (ChunkRow, LabelChangeRow, PickRow):
        session.execute(delete(table).filter_by(batch_id=batch.id))
    batch.erased_at, batch.erased_by, batch.notes = now(), cause, []
    if models.is_blank(session, model):
        model.input = None  # a wrong first file doesn't bind the model
    mark_erasure(session)


def _index(session: Session, model: ModelRow, batch: BatchRow, ids: list[str], start: int) -> None:
    rows: dict[bytes, int] = {}
    for row, sample_id in enumerate(ids, start):
        taken_by_default = samples.locate_default(session, model, sample_id) is not None
        if rows.setdefault(samples.digest(model, sample_id), row) != row or taken_by_default:
            raise _taken(sample_id, row)
    holders = select(SampleIdRow.digest, BatchRow.erased_at, BatchRow.learned_at).join(BatchRow)
    found = session.execute(holders.where(SampleIdRow.digest.in_(rows))).all()
    for digest, erased_at, learned_at in found:
        # An id is free again if its sample left no trace, so that a faulty file can be mended and resent.
        if erased_at is None or learned_at is not None:
            raise _taken(ids[rows[digest] - start], rows[digest])
    if found:
        session.execute(delete(SampleIdRow).where(SampleIdRow.digest.in_(rows)))
    entries = [{"digest": digest, "batch_id": batch.id, "row": row} for digest, row in sorted(rows.items())]
    session.connection().execute(insert(SampleIdRow), entries)


def _taken(sample_id: str, row: int) -> ConflictError:
    message = f"Row {row} has the id {sample_id!r}, which another sample has. Ids are unique in a model."
    return ConflictError(message, code="duplicate_id")
