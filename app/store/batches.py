"""Batches: stored all or nothing, in chunks, and erased for good."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import ColumnElement, and_, delete, func, insert, or_, select
from sqlalchemy.orm import Session

from gmat.errors import InputError
from gmat.inputs import Samples
from gmat_app.refusals import ConflictError, GoneError, NotFoundError
from gmat_app.store import incidents, models, placements, sample_ids, samples, volumes
from gmat_app.store.database import in_groups, mark_erasure
from gmat_app.store.tables import BatchRow, ChunkRow, LabelChangeRow, ModelRow, PickRow, ScoredRow, now

CHUNK_BYTES = 4 * 1024 * 1024
# A page of a prototype's members reads up to a chunk for each, so chunks of many rows are cut further.
SMALL_CHUNK_BYTES, FEW_ROWS = 256 * 1024, 32

STORED = BatchRow.erased_at.is_(None)
USABLE = and_(STORED, ~BatchRow.excluded)
PENDING = and_(USABLE, BatchRow.learned_at.is_(None))


@dataclass(frozen=True, kw_only=True, slots=True)
class Chunk:
    rows: int
    labels: list[str | None] | None
    ids: list[str] | None
    meta: list[dict[str, Any]] | None = None
    data: bytes


def split(part: Samples, *, finely: bool = True) -> Iterator[Chunk]:
    """Chunks small enough that reading one sample back is quick."""
    data, meta = replace(part, meta=None).to_bytes(), part.meta if any(part.meta or ()) else None
    size = len(data) + (len(orjson.dumps(meta)) if meta else 0)
    pieces = math.ceil(size / CHUNK_BYTES)
    if finely:
        pieces = max(pieces, min(round(size / SMALL_CHUNK_BYTES), len(part) // FEW_ROWS))
    if pieces == 1 or len(part) == 1:
        yield Chunk(rows=len(part), labels=part.labels, ids=part.ids, meta=meta, data=data)
        return
    rows = math.ceil(len(part) / pieces)
    for start in range(0, len(part), rows):
        yield from split(part.take(slice(start, start + rows)), finely=finely)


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


def stored(session: Session, ids: Iterable[str]) -> set[str]:
    """Those of the ids whose batches are not erased."""
    query = select(BatchRow.id).where(STORED)
    return {
        found for group in in_groups(ids) for found in session.scalars(query.where(BatchRow.id.in_(group)))
    }


def chunks(session: Session, ids: Iterable[str]) -> list[Any]:
    """For each chunk of these batches, in order: its batch, start, rows and bytes."""
    query = select(ChunkRow.batch_id, ChunkRow.start, ChunkRow.rows, func.length(ChunkRow.data))
    query = query.order_by(ChunkRow.batch_id, ChunkRow.start)
    return [
        row for group in in_groups(ids) for row in session.execute(query.where(ChunkRow.batch_id.in_(group)))
    ]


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


def add(
    session: Session, model: ModelRow, batch: BatchRow, chunks: Iterable[Chunk], *, skip_taken: bool = False
) -> BatchRow:
    """Store the batch, or return the one that an earlier try with its idempotency key stored.

    With `skip_taken`, a row whose id another sample has is left out. If all are, no batch is stored.
    """
    if batch.idempotency_key is not None:
        for earlier in find(session, model, BatchRow.idempotency_key == batch.idempotency_key):
            if earlier.fingerprint != batch.fingerprint:
                message = f"This Idempotency-Key stored other samples, as batch {earlier.id}. Use a new key."
                raise ConflictError(message, code="idempotency_key_reused")
            return earlier
    _warn_if_sent_before(session, model, batch)
    batch.model_id, batch.rows, batch.labelled, batch.skipped = model.id, 0, 0, 0
    session.add(batch)
    session.flush()
    for given in chunks:
        if skip_taken and given.ids is None:
            raise InputError("These samples have no ids to skip by. Name their column with id_column.")
        taken = sample_ids.taken(session, model, given.ids or [])
        if taken and not skip_taken:
            raise ConflictError(
                f"Row {batch.rows + taken[0]} has the id {(given.ids or [])[taken[0]]!r}, which another "
                "sample has. Ids are unique in a model: to leave such rows out, give skip_stored_ids.",
                code="duplicate_id",
            )
        batch.skipped += len(taken)
        for chunk in _without(given, taken):
            _append(session, model, batch, chunk)
    if not batch.rows:
        session.delete(batch)
    return batch


def _warn_if_sent_before(session: Session, model: ModelRow, batch: BatchRow) -> None:
    """Only a batch that counts: one that is learned or will be. The others may well be sent again."""
    if batch.fingerprint is None:
        return
    counts = or_(USABLE, BatchRow.learned_at.is_not(None))
    same = select(BatchRow).where(BatchRow.fingerprint == batch.fingerprint, BatchRow.model_id == model.id)
    if earlier := session.scalar(same.where(counts).order_by(BatchRow.id).limit(1)):
        batch.duplicate_of = earlier.id
        batch.notes = [
            f"The same samples were sent on {earlier.created_at:%Y-%m-%d at %H:%M} UTC, as batch "
            f"{earlier.id}. They are now stored a second time.",
            *batch.notes,
        ]


def _without(chunk: Chunk, rows: list[int]) -> Iterable[Chunk]:
    if not rows:
        return [chunk]
    kept = sorted(set(range(chunk.rows)) - set(rows))
    return split(samples.unpack(chunk).take(kept)) if kept else []


def _append(session: Session, model: ModelRow, batch: BatchRow, chunk: Chunk) -> None:
    fields = {name: getattr(chunk, name) for name in ("rows", "labels", "ids", "meta", "data")}
    session.execute(insert(ChunkRow), [{"batch_id": batch.id, "start": batch.rows, **fields}])
    if chunk.ids:
        sample_ids.add(session, model, chunk.ids, samples.Place(batch.id, batch.rows))
        batch.has_ids = True
    batch.rows += chunk.rows
    batch.labelled += sum(label is not None for label in chunk.labels or ())


def erase(session: Session, model: ModelRow, batch: BatchRow, *, cause: str) -> None:
    """Remove the samples and all that points at them. The batch's own row stays, to say what became of it."""
    if cause == "delete":
        volumes.note_deletion(session, model, batch)
        incidents.erase(session, model, batch)
    placements.erase(session, model, batch, for_good=cause == "delete")
    if batch.erased_at is not None:
        return
    for table in (ChunkRow, LabelChangeRow, PickRow, ScoredRow):
        session.execute(delete(table).filter_by(batch_id=batch.id))
    batch.erased_at, batch.erased_by, batch.notes, batch.filename = now(), cause, [], None
    if models.is_blank(session, model):
        model.input = None  # a wrong first file doesn't bind the model
    mark_erasure(session)
