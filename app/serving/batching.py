"""Scores the small requests that arrive together in one matrix product.

One row costs nearly as much as eight, since the time goes into reading the leaves and calling NumPy. Nothing
waits for company: a batch is whatever one turn of the event loop brought.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.serving.registry import Loaded
from gmat.inputs import Samples
from gmat.records import Assignments

MAX_ROWS = 64  # of one product, which holds up the event loop


class Terms(NamedTuple):
    """What requests must agree on to share a product."""

    rate: float | None  # the request's own false-alarm rate
    capture: bool = True


Key = tuple[Loaded, Terms]
Waiting = list[tuple[Samples, asyncio.Future[Assignments]]]


class Batcher:
    """For checked vectors only: a request that could fail must not share its fate with others."""

    def __init__(self, score: Callable[[Loaded, Samples, Terms], Assignments]) -> None:
        self._score = score
        self._waiting: dict[Key, Waiting] = {}
        self._rows: dict[Key, int] = {}

    def submit(self, loaded: Loaded, samples: Samples, terms: Terms) -> asyncio.Future[Assignments]:
        loop, key = asyncio.get_running_loop(), (loaded, terms)
        if key not in self._waiting or self._rows[key] + len(samples) > MAX_ROWS:
            self._waiting[key], self._rows[key] = [], 0
            loop.call_soon(self._run, key, self._waiting[key])
        future = loop.create_future()
        self._waiting[key].append((samples, future))
        self._rows[key] += len(samples)
        return future

    def _run(self, key: Key, batch: Waiting) -> None:
        if self._waiting.get(key) is batch:
            del self._waiting[key], self._rows[key]
        batch = [(samples, future) for samples, future in batch if not future.cancelled()]
        try:
            if len(batch) == 1:
                batch[0][1].set_result(self._score(key[0], batch[0][0], key[1]))
            elif batch:
                joined = Samples(kind="vector", data=np.concatenate([samples.data for samples, _ in batch]))
                found, start = self._score(key[0], joined, key[1]), 0
                for samples, future in batch:
                    future.set_result(_part(found, slice(start, start := start + len(samples))))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)


def _part(found: Assignments, rows: slice) -> Assignments:
    return Assignments(
        prototype=found.prototype[rows],
        weight=found.weight[rows],
        weights=found.weights[rows],
        label=found.label[rows],
        confidence=found.confidence[rows],
        novelty_score=found.novelty_score[rows],
        is_novel=found.is_novel[rows],
    )
