"""Lists of stored samples, chosen and ordered by their placements."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gmat.inputs import Samples, Table
from gmat.records import Array
from gmat_app.store import labels, placements, samples
from gmat_app.store.activity import Period
from gmat_app.store.samples import Place
from gmat_app.store.tables import LabelChangeRow, ModelRow, SpanRow
from gmat_app.store.tallies import PLACEMENT

Key = Literal["time", "novelty_score"]
Rank = tuple[float, int]  # a sample's key, and its serial for those that tie


@dataclass(frozen=True, kw_only=True)
class Wanted:
    period: Period
    prototypes: list[int] | None = None
    novel: bool | None = None
    text: str | None = None  # in any case, and in any text, cell, label, meta field or id
    cell: tuple[str, str] | None = None  # a table's column, and exactly what it holds

    @property
    def reads_samples(self) -> bool:
        return bool(self.text or self.cell)

    def matches(self, found: Samples) -> Array:
        """A mask over samples, by the text and the cell."""
        chosen = _hold(self.text, found) if self.text else np.ones(len(found), bool)
        if self.cell:
            chosen &= found.data.columns[found.data.named(self.cell[0])] == self.cell[1]
        return chosen

    def among(self, rows: Array) -> Array:
        """A mask over placements, by all else."""
        chosen: Array = (rows["time"] >= self.period.start) & (rows["time"] < self.period.end)
        if self.prototypes is not None:
            chosen &= np.isin(rows["prototype"], self.prototypes)
        if self.novel is not None:
            chosen &= rows["is_novel"] == self.novel
        return chosen


class Member(NamedTuple):
    place: Place
    prototype: int
    novelty_score: float
    is_novel: bool


def ranked(
    session: Session,
    model: ModelRow,
    wanted: Wanted,
    key: Key,
    *,
    descending: bool,
    after: Rank | None,
    most: int,
) -> tuple[list[Rank], int | None]:
    """The first so many past a rank, and how many there are in all. A search stops short of counting them."""
    sign, total = -1 if descending else 1, 0
    best_keys, best_serials = np.empty(0), np.empty(0, np.int64)  # times `sign`, so that they always rise
    in_period = SpanRow.last_time >= wanted.period.start, SpanRow.first_time < wanted.period.end
    read = _reader(session, model)
    for whole in placements.blocks(
        session, model, SpanRow.placements, placements.STORED, *in_period, descending=descending
    ):
        # A search reads the chunks, so it goes span by span, and passes over those that come too late.
        for block in whole.each() if wanted.reads_samples else [whole]:
            rows = np.frombuffer(block.data, PLACEMENT)
            chosen = np.flatnonzero(wanted.among(rows))
            total += len(chosen)
            keys, serials = sign * rows[key][chosen].astype(float), sign * block.serials[chosen]
            counts = np.ones(len(chosen), bool)
            if after:
                counts &= _is_past(keys, serials, (sign * after[0], sign * after[1]))
            if len(best_keys) == most:
                counts &= ~_is_past(keys, serials, (best_keys[-1], best_serials[-1]))
            if wanted.reads_samples and counts.any():
                counts[counts] = wanted.matches(_samples_of(block, chosen[counts], read))
            if counts.any():
                keys, serials = np.append(best_keys, keys[counts]), np.append(best_serials, serials[counts])
                first = np.lexsort((serials, keys))[:most]
                best_keys, best_serials = keys[first], serials[first]
    ranks = zip((sign * best_keys).tolist(), (sign * best_serials).tolist(), strict=True)
    return list(ranks), None if wanted.reads_samples else total


def _reader(session: Session, model: ModelRow) -> Callable[[str, int], Samples]:
    """Reads a chunk by its batch and its start, with the labels that its samples have now."""

    @lru_cache(maxsize=1)
    def answered(batch_id: str) -> dict[Place, str | None]:
        return labels.answers(session, model, LabelChangeRow.batch_id == batch_id).labels

    @lru_cache(maxsize=1)
    def read(batch_id: str, start: int) -> Samples:
        chunk = samples.read_chunk(session, batch_id, start)
        assert chunk is not None  # the session is one snapshot
        if not answered(batch_id):
            return chunk
        places = [Place(batch_id, start + row) for row in range(len(chunk))]
        return replace(chunk, labels=labels.current(chunk.labels, places, answered(batch_id)))

    return read


def _is_past(keys: Array, serials: Array, rank: Rank) -> Array:
    return (keys > rank[0]) | ((keys == rank[0]) & (serials > rank[1]))


def _samples_of(block: placements.Block, rows: Array, read: Callable[[str, int], Samples]) -> Samples:
    """Some rows of a block of one span."""
    (span,) = block.spans
    chunk = read(span.batch_id, span.chunk)
    return chunk if len(rows) == len(chunk) else chunk.take(rows + span.start - span.chunk)


def _hold(text: str, found: Samples) -> Array:
    """Which samples hold the text."""
    text, holds = text.casefold(), np.zeros(len(found), bool)
    for column in _columns(found, numbers=not text.strip("0123456789.-+e")):
        if text in "\0".join(column).casefold():
            holds |= [text in cell.casefold() for cell in column]
    return holds


def _columns(found: Samples, *, numbers: bool) -> Iterator[list[str]]:
    """All that is searched, as text. Numbers are slow to write out, so only if they may match."""
    if found.kind == "text":
        yield found.data
    for column in found.data.columns.values() if isinstance(found.data, Table) else ():
        if numbers or column.dtype == object:
            yield ["" if cell is None or cell != cell else str(cell) for cell in column.tolist()]
    if found.ids:
        yield found.ids
    if found.labels:
        yield [label or "" for label in found.labels]
    if found.meta:
        yield ["\0".join([str(value) for value in meta.values() if value is not None]) for meta in found.meta]


def by_serial(session: Session, model: ModelRow, serials: list[int]) -> dict[int, Member]:
    """Of stored samples."""
    found: dict[int, Member] = {}
    wanted = sorted(set(serials))
    mine = SpanRow.model_id == model.id
    columns = SpanRow.serial, SpanRow.batch_id, SpanRow.start, SpanRow.placements
    while len(found) < len(wanted):
        holder = select(func.max(SpanRow.serial)).where(mine, SpanRow.serial <= wanted[len(found)])
        span = session.execute(select(*columns).where(mine, SpanRow.serial == holder.scalar_subquery())).one()
        rows = np.frombuffer(span.placements, PLACEMENT)
        for serial in wanted[len(found) : bisect_right(wanted, span.serial + len(rows) - 1)]:
            row = serial - span.serial
            found[serial] = Member(Place(span.batch_id, span.start + row), *rows[row].item()[1:])
    return found
