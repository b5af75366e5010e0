"""Plans the shards of a series, so that each row has the past that it would have among all the rows."""

from collections.abc import Sequence

import numpy as np

from gmat.errors import LimitError
from gmat.inputs import Series, entities, instant_and_clock
from gmat.records import Array
from gmat_app.store.shards import Piece, Plan, grouped
from gmat_worker.lease import Lease
from gmat_worker.pieces import Reader

MOST_SHARDS_WORTH = 64  # of rows that one shard may hold, with their past


def plans(
    lease: Lease, series: Series, chunks: Sequence[Piece], wanted: Sequence[Piece], rows: int
) -> list[Plan]:
    """For the `wanted` chunks, whose past may lie in any of the `chunks`, in any order.

    Shards grow while they would read more past than rows of their own, as they do with many entities.
    """
    if not wanted:
        return []
    order, most = _Order(lease, series, chunks), MOST_SHARDS_WORTH * rows
    while True:
        planned = [Plan(plan.pieces, order.past_of(plan.pieces)) for plan in grouped(wanted, rows)]
        pasts = [sum(piece.rows for piece in plan.context) for plan in planned]
        if sum(pasts) <= sum(plan.rows for plan in planned) or len(planned) == 1 or 4 * rows > most:
            break
        rows *= 4
    if max(pasts) > most:
        raise LimitError(
            f"Some rows have their past spread among more than {most:,} others. Sort the series by time, or "
            "by entity and time, and send it again."
        )
    return planned


class _Order:
    """All rows, entity by entity and each entity's by time."""

    def __init__(self, lease: Lease, series: Series, chunks: Sequence[Piece]) -> None:
        self._chunks, self._reach = chunks, series.reach
        self._edges = np.cumsum([0, *(chunk.rows for chunk in chunks)])
        self._starts = dict(zip(chunks, self._edges.tolist(), strict=False))
        entity, instant = np.full(self._edges[-1], -1, np.int32), np.zeros(self._edges[-1])
        reader, codes = Reader(lease), dict[str | None, int]()
        for chunk, start in self._starts.items():
            if (part := reader.samples(chunk)) is not None:
                here = slice(start, start + chunk.rows)
                entity[here] = [codes.setdefault(name, len(codes)) for name in entities(part.data, series)]
                instant[here] = [
                    instant_and_clock(time)[0] for time in part.data.columns[series.time].tolist()
                ]
        self._order = np.lexsort((instant, entity))
        self._entity, self._rank = entity[self._order], self._order.argsort()

    def past_of(self, own: Sequence[Piece]) -> list[Piece]:
        """Of each other chunk that has some of it, the rows from the first that is needed to the last."""
        ranks = np.sort(np.concatenate([self._rank[self._starts[c] :][: c.rows] for c in own]))
        gaps = np.diff(ranks, prepend=-1) - 1
        firsts, gaps = ranks[gaps > 0], gaps[gaps > 0]
        earlier = firsts - self._entity.searchsorted(self._entity[firsts])
        needed = np.sort(self._order[_before(firsts, np.minimum(gaps, earlier).clip(max=self._reach))])
        cuts = needed.searchsorted(self._edges)
        context = []
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            chunk = self._chunks[number]
            first, last = (needed[[cuts[number], cuts[number + 1] - 1]] - self._edges[number]).tolist()
            context.append(chunk._replace(start=chunk.start + first, stop=chunk.start + last + 1))
        return context


def _before(ends: Array, counts: Array) -> Array:
    """So many numbers before each end."""
    numbers: Array = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
    return numbers
