"""Samples are scored a block at a time, so the memory that it takes doesn't grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmat.inputs import Samples
from gmat.inputs.spec import Series
from gmat.inputs.timeline import Timeline
from gmat.records import Array

NUMBERS = 2_000_000  # in a block's features, or in its weights


class Block(NamedTuple):
    samples: Samples
    places: Array  # of each, among all the samples
    first: int = 0  # those before it are only there as the past of the others


def blocks(samples: Samples, rows: int, series: Series | None = None) -> Iterator[Block]:
    """Of conformed samples. Those of a series go in the order of its timeline, each block with its past."""
    if len(samples) <= rows:
        yield Block(samples, np.arange(len(samples)))
    elif series is None:
        for piece in pieces(len(samples), rows):
            yield Block(samples.take(piece), np.arange(piece.start, piece.stop))
    else:
        order = Timeline.of(samples.data, series).order
        for piece in pieces(len(samples), max(rows, 2 * series.reach)):
            first = min(piece.start, series.reach)
            places = order[piece.start - first : piece.stop]
            yield Block(samples.take(places), places, first)


def gathered(
    samples: Samples, rows: int, series: Series | None, answer: Callable[[Block], Sequence[Array]]
) -> Sequence[Array]:
    """The arrays that `answer` gives for each block, joined in the order of the samples."""
    joined: list[Array] = []
    for block in blocks(samples, rows, series):
        parts = answer(block)
        if block.samples is samples:
            return parts
        joined = joined or [np.empty((len(samples), *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[block.places[block.first :]] = part[block.first :]
    return joined


def pieces(count: int, most: int) -> Iterator[slice]:
    """Slices of at most so many, and at least one."""
    most = max(most, 1)
    return (slice(start, min(start + most, count)) for start in range(0, count, most))
