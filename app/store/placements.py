"""Where each stored sample belongs: kept in spans of rows, which workers write and erasures remove.

A sample's prototype and novelty score follow the active version. Whether it is novel is settled once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, and_, delete, exists, or_, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from gmat.records import Array
from gmat_app.store import dates, recorded, tallies
from gmat_app.store.tables import BatchRow, ChunkRow, EmbeddingRow, ModelRow, PlacingRow, SpanRow
from gmat_app.store.tallies import PLACEMENT, QUARTER

SPANS_AT_ONCE = 64

STORED = SpanRow.epoch.is_not(None)
UNPLACED = BatchRow.unplaced_from >= 0  # unlike IS NOT NULL, both databases find this in the index


def state(session: Session, model: ModelRow) -> PlacingRow:
    """For a locked model."""
    if (found := session.get(PlacingRow, model.id)) is None:
        session.add(found := PlacingRow(model_id=model.id))
        session.flush()
    return found


def behind(*batches: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition on models: that stored samples wait to be placed, for the first time or again."""
    unplaced = exists().where(BatchRow.model_id == ModelRow.id, UNPLACED, *batches)
    moved_on = exists().where(
        PlacingRow.model_id == ModelRow.id,
        or_(PlacingRow.outdated, PlacingRow.version != ModelRow.active_version),
    )
    return and_(ModelRow.active_version.is_not(None), or_(unplaced, moved_on))


def is_behind(session: Session, model: ModelRow, *, as_of: datetime | None = None) -> bool:
    """With `as_of`, later batches don't count."""
    condition = behind(BatchRow.created_at <= as_of) if as_of else behind()
    return session.scalar(select(ModelRow.id).where(ModelRow.id == model.id, condition)) is not None


@dataclass(frozen=True, slots=True)
class Block:
    """Some spans, with one of their arrays joined."""

    spans: Sequence[Any]  # rows of `blocks`' query
    data: bytes

    @property
    def serials(self) -> Array:
        """Of each sample."""
        first, rows = np.array([(span.serial, span.rows) for span in self.spans]).T
        serials: Array = np.repeat(first - (rows.cumsum() - rows), rows) + np.arange(rows.sum())
        return serials

    def each(self) -> list["Block"]:
        return [Block([span], span[-1]) for span in self.spans]


def blocks(
    session: Session,
    model: ModelRow,
    column: InstrumentedAttribute[Any],
    *conditions: ColumnElement[bool],
    descending: bool = False,
) -> Iterator[Block]:
    """A column of the model's spans, in the order of their serials and a bounded part at a time."""
    query = select(SpanRow.serial, SpanRow.rows, SpanRow.batch_id, SpanRow.chunk, SpanRow.start, column)
    query = query.where(SpanRow.model_id == model.id, *conditions)
    query = query.order_by(SpanRow.serial.desc() if descending else SpanRow.serial)
    with session.connection().execute(query, execution_options={"yield_per": SPANS_AT_ONCE}) as result:
        for spans in result.partitions():
            yield Block(spans, b"".join([span[-1] for span in spans]))


def read(session: Session, model: ModelRow, *conditions: ColumnElement[bool]) -> Iterator[Array]:
    return (
        np.frombuffer(each.data, PLACEMENT)
        for each in blocks(session, model, SpanRow.placements, *conditions)
    )


def flags(session: Session, batch_id: str, rows: Sequence[int]) -> Array:
    """Whether each of these rising rows was novel when it came. False for one that isn't placed yet."""
    query = select(SpanRow.start, SpanRow.placements).where(SpanRow.batch_id == batch_id, STORED)
    query = query.where(SpanRow.start <= rows[-1], SpanRow.start + SpanRow.rows > rows[0])
    novel = [
        start + np.flatnonzero(np.frombuffer(placed, PLACEMENT)["is_novel"])
        for start, placed in session.execute(query)
    ]
    return np.isin(rows, np.concatenate([[], *novel]))


def erase(session: Session, model: ModelRow, batch: BatchRow, *, for_good: bool) -> None:
    """Call it before the chunks go. Retention leaves the counts; a deletion, even a later one, doesn't."""
    session.execute(delete(EmbeddingRow).filter_by(batch_id=batch.id))
    (_forget if for_good else _reduce)(session, model, batch)
    batch.unplaced_from = None


def _forget(session: Session, model: ModelRow, batch: BatchRow) -> None:
    if batch.has_ids and batch.unplaced_from is not None:  # those that were recorded still count as such
        for ids in session.scalars(select(ChunkRow.ids).filter_by(batch_id=batch.id)):
            tallies.change(session, model, removed=recorded.withdraw(session, model, ids or [])[1])
    mine = select(SpanRow.placements).filter_by(batch_id=batch.id).execution_options(yield_per=SPANS_AT_ONCE)
    for spans in session.scalars(mine).partitions() if batch.counted else ():
        tallies.change(session, model, removed=np.frombuffer(b"".join(spans), PLACEMENT))
    if session.scalars(delete(SpanRow).filter_by(batch_id=batch.id).returning(SpanRow.serial)).all():
        known = state(session, model)
        dates.replace(known, "stored", read(session, model, STORED))
        dates.replace(known, "expired", read(session, model, ~STORED))


def _reduce(session: Session, model: ModelRow, batch: BatchRow) -> None:
    """Keep only what the counts hold already, so that a deletion can still take it out of them."""
    for serial in session.scalars(select(SpanRow.serial).filter_by(batch_id=batch.id)).all():
        span = and_(SpanRow.model_id == model.id, SpanRow.serial == serial)
        rows = np.frombuffer(session.scalars(select(SpanRow.placements).where(span)).one(), PLACEMENT).copy()
        dates.widen(state(session, model), "expired", rows)
        rows["time"], rows["novelty_score"] = rows["time"] // QUARTER * QUARTER, 0
        rows = rows[np.lexsort((rows["is_novel"], rows["prototype"], rows["time"]))]
        times = {"first_time": float(rows["time"][0]), "last_time": float(rows["time"][-1])}
        reduced = {"epoch": None, "sketches": None, "placements": rows.tobytes(), **times}
        session.connection().execute(update(SpanRow).where(span).values(reduced))
