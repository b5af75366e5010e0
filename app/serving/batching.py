"""Gathers the requests that arrive together, so that they share one matrix product.

One row costs nearly as much as eight, since the time goes into reading the leaves and calling NumPy. There is
no timer: a batch closes when it is full, or when a turn of the event loop adds nothing to it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from fastapi import Response

from gmat.inputs import Samples
from gmat.records import Assignments
from gmat_app.serving.registry import Loaded


class Terms(NamedTuple):
    """What requests must agree on to share a product."""

    loaded: Loaded
    rate: float | None  # the request's own false-alarm rate
    capture: bool = True
    earlier: int = 0  # the rows of a series that are only there as the past of the others
    record: bool = False
    weights: bool = True  # whether the reply needs those of every prototype


class Question(NamedTuple):
    """A parsed request for assignments, and how to word its reply."""

    samples: Samples
    terms: Terms
    reply: Callable[[Assignments], Response]
    retry_key: bytes | None = None  # for recording samples without ids: a retry has the same one


@dataclass(slots=True)
class _Batch:
    questions: list[Question] = field(default_factory=list)
    replies: list[asyncio.Future[Response]] = field(default_factory=list)
    rows: int = 0


class Batcher:
    """For checked vectors only: a request that could fail must not share its fate with others."""

    def __init__(self, answer: Callable[[list[Question]], Awaitable[list[Response]]], max_rows: int) -> None:
        self._answer = answer
        self._max_rows = max_rows
        self._open: dict[Terms, _Batch] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly

    def submit(self, question: Question) -> asyncio.Future[Response]:
        loop, rows = asyncio.get_running_loop(), len(question.samples)
        batch = self._open.get(question.terms)
        if batch is None or batch.rows + rows > self._max_rows:
            batch = self._open[question.terms] = _Batch()
            self._tasks.add(task := loop.create_task(self._run(question.terms, batch)))
            task.add_done_callback(self._tasks.discard)
        batch.questions.append(question)
        batch.replies.append(reply := loop.create_future())
        batch.rows += rows
        return reply

    async def _run(self, terms: Terms, batch: _Batch) -> None:
        seen = 0
        while seen < batch.rows:
            seen = batch.rows
            await asyncio.sleep(0)
        if self._open.get(terms) is batch:
            del self._open[terms]
        try:
            for reply, response in zip(batch.replies, await self._answer(batch.questions), strict=True):
                if not reply.cancelled():
                    reply.set_result(response)
        except Exception as error:
            for reply in batch.replies:
                if not reply.cancelled():
                    reply.set_exception(error)
