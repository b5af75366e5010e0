"""Samples that were scored with `record=true`. They are counted, once per id, and nothing else is kept."""

from collections.abc import Iterable, Sequence

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.store import dates, samples, tallies
from gmat_app.store.database import in_groups
from gmat_app.store.tables import BatchRow, ModelRow, PlacingRow, RecordedRow, SampleIdRow

Key = str | bytes | None  # a sample's id, else the digest of a request that may be retried, else nothing


def add(
    session: Session, model: ModelRow, state: PlacingRow, rows: Array, keys: Sequence[tuple[Key, int]]
) -> None:
    """Count the placements that aren't counted yet. Each key goes with so many of them, in order."""
    digests = [samples.digest(model, key) if isinstance(key, str) else key for key, _ in keys]
    counted = known(session, model, filter(None, digests))
    data, size, position = rows.tobytes(), tallies.PLACEMENT.itemsize, 0
    is_new, entries = np.ones(len(rows), bool), []
    for digest, (key, count) in zip(digests, keys, strict=True):
        is_id = isinstance(key, str)
        if digest in counted or (isinstance(key, str) and _is_a_place(session, model, key)):
            is_new[position : position + count] = False
        elif digest:
            counted.add(digest)
            placement = data[position * size : (position + 1) * size] if is_id else None
            entries.append({"model_id": model.id, "digest": digest, "placement": placement})
        position += count
    if entries:
        session.connection().execute(insert(RecordedRow), entries)
    tallies.change(session, model, added=rows[is_new])
    dates.widen(state, "recorded", rows[is_new])


def known(session: Session, model: ModelRow, digests: Iterable[bytes]) -> set[bytes]:
    """Those that the activity counts or is about to: as recorded, or as stored and never deleted."""
    found: set[bytes] = set()
    recorded = select(RecordedRow.digest).filter_by(model_id=model.id)
    stored = select(SampleIdRow.digest).join(BatchRow).where(BatchRow.erased_by.is_distinct_from("delete"))
    for group in in_groups(digests):
        found.update(session.scalars(recorded.where(RecordedRow.digest.in_(group))))
        found.update(session.scalars(stored.where(SampleIdRow.digest.in_(group))))
    return found


def withdraw(session: Session, model: ModelRow, ids: Sequence[str]) -> tuple[list[int], Array]:
    """Make way for stored samples with these ids: which were recorded, and what to stop counting."""
    mine = RecordedRow.model_id == model.id
    found: dict[bytes, bytes] = {}
    positions = {}
    if ids and session.scalar(select(RecordedRow.digest).where(mine).limit(1)):
        positions = {samples.digest(model, sample_id): row for row, sample_id in enumerate(ids)}
    for group in in_groups(positions):
        gone = delete(RecordedRow).where(mine, RecordedRow.digest.in_(group))
        returned = session.connection().execute(gone.returning(RecordedRow.digest, RecordedRow.placement))
        found.update({row.digest: row.placement for row in returned})
    return [positions[digest] for digest in found], np.frombuffer(b"".join(found.values()), tallies.PLACEMENT)


def _is_a_place(session: Session, model: ModelRow, sample_id: str) -> bool:
    """Whether it is the id that a stored sample was given for lack of its own."""
    place = samples.locate_default(session, model, sample_id)
    return place is not None and session.get_one(BatchRow, place.batch_id).erased_by != "delete"
