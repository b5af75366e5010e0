"""Where scoring runs, and how much of it is let in. Both protocols go through here."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import anyio
from fastapi import Request, Response

from app.bodies import stream_body
from app.metrics.instruments import Instruments
from app.refusals import BusyError
from app.serving.batching import Batcher, Terms
from app.serving.capture import CaptureBuffer
from app.serving.registry import Loaded, Registry
from app.settings import ServiceSettings
from gmat.errors import InputError, LimitError
from gmat.inputs import Samples, conform
from gmat.records import Assignments

# Work within all three limits takes less time on the event loop than a trip to a thread would.
LIGHT_BODY_BYTES = 128 * 1024
LIGHT_ROWS = 16
LIGHT_MODEL_BYTES = 64 * 2**20

THREADS = 4
BODIES_IN_FLIGHT = 8  # all bodies together may take this many times the limit on one
LONGEST_WAIT_SECONDS = 5.0  # once work has waited this long for a thread, no more is taken
BODY_SECONDS = 300  # or a client that vanished mid-body would keep its place for ever
MAX_INPUT_NUMBERS = 100_000_000
MAX_REPLY_NUMBERS = 20_000_000


@dataclass(slots=True)
class Question:
    """A parsed request for assignments, and how to word its reply."""

    samples: Samples
    terms: Terms
    reply: Callable[[Assignments], Response]


class Engine:
    """Its counts change only on the event loop, so they need no lock."""

    def __init__(
        self, settings: ServiceSettings, registry: Registry, capture: CaptureBuffer, instruments: Instruments
    ) -> None:
        self.settings = settings
        self.registry = registry
        self.capture = capture
        self.instruments = instruments
        self.requests = 0
        self.body_bytes = 0
        self.batcher = Batcher(self.score)
        self.threads = anyio.CapacityLimiter(THREADS)
        self._queued: dict[object, float] = {}  # since when each piece of work has waited for a thread
        self._loaders = anyio.CapacityLimiter(THREADS)  # apart, since a silent database can hold them all

    async def find(self, name: str, version: int | None) -> Loaded:
        return self.registry.peek(name, version) or await anyio.to_thread.run_sync(
            self.registry.get, name, version, limiter=self._loaders
        )

    def score(self, loaded: Loaded, samples: Samples, terms: Terms) -> Assignments:
        """Assign, count and capture. Any thread may call this."""
        found = loaded.model.assign(samples, false_alarm_rate=terms.rate or loaded.settings.false_alarm_rate)
        if loaded.tally is not None:  # an inactive version says nothing of the model's health
            loaded.tally.add(found, own_rate=terms.rate is None)
            if loaded.settings.capture and terms.capture:
                self.capture.offer(loaded, samples, found)
        return found

    async def in_thread(self, function: Callable[[], Response]) -> Response:
        ticket, now = object(), time.monotonic()
        if now - min(self._queued.copy().values(), default=now) > LONGEST_WAIT_SECONDS:
            raise _busy()

        def start() -> Response:
            self._queued.pop(ticket, None)
            return function()

        self._queued[ticket] = now
        try:
            return await anyio.to_thread.run_sync(start, limiter=self.threads)
        finally:
            self._queued.pop(ticket, None)


class Work:
    """One request's place among those in flight, as a context manager."""

    __slots__ = ("_bytes", "engine", "loaded")
    loaded: Loaded

    def __init__(self, request: Request) -> None:
        self.engine: Engine = request.scope["app"].state.engine
        self._bytes = 0

    def __enter__(self) -> Self:
        if self.engine.requests >= self.engine.settings.max_in_flight:
            raise _busy()
        self.engine.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.requests -= 1
        self.engine.body_bytes -= self._bytes

    async def receive(self, request: Request, version: int | None) -> bytes:
        """Read the body, and settle which version answers."""
        engine, limit, pieces = self.engine, self.engine.settings.max_body_bytes, []
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for piece in stream_body(request, limit):
                    if piece:  # the last is empty, and joining one piece copies nothing
                        self._bytes += len(piece)
                        engine.body_bytes += len(piece)
                        if engine.body_bytes > BODIES_IN_FLIGHT * limit:
                            raise _busy()
                        pieces.append(piece)
        except TimeoutError:
            message = f"The body did not arrive within {BODY_SECONDS} s. Send it in smaller parts."
            raise InputError(message, code="incomplete_body") from None
        self.loaded = await engine.find(request.scope["path_params"]["name"], version)
        return b"".join(pieces)

    def accept(self, chunks: Iterable[Samples], reply_numbers: int = 1) -> Samples:
        """The samples as the model takes them, unless they or their reply, per row, would be too large."""
        spec, parts, rows = self.loaded.input, [], 0
        # Counted before conforming, which enlarges small images to the model's size.
        most = max(
            1, min(MAX_INPUT_NUMBERS // math.prod(spec.shape or ()), MAX_REPLY_NUMBERS // reply_numbers)
        )
        for chunk in chunks:
            if (rows := rows + len(chunk)) > most:
                raise LimitError(
                    f"These samples or their answers are too large. Send at most {most:,} at a time, "
                    "or ask for less about each."
                )
            parts.append(conform(chunk, spec))
        samples = Samples.concat(parts)
        self.engine.instruments.rows_of(self.loaded.model_name).inc(rows)
        return samples

    async def assign(self, parse: Callable[[], Question], *, packed: bool = False) -> Response:
        """Light work is done on the event loop; the rest takes one trip to a thread.

        A `packed` body may be far larger than it looks, so it is never light.
        """
        engine, loaded = self.engine, self.loaded

        def answer(question: Question) -> Response:
            return question.reply(engine.score(loaded, question.samples, question.terms))

        small = self._bytes <= LIGHT_BODY_BYTES and loaded.nbytes <= LIGHT_MODEL_BYTES
        if packed or not small or loaded.input.kind != "vector":
            return await engine.in_thread(lambda: answer(parse()))
        question = parse()
        if len(question.samples) > LIGHT_ROWS:
            return await engine.in_thread(lambda: answer(question))
        return question.reply(await engine.batcher.submit(loaded, question.samples, question.terms))


def _busy() -> BusyError:
    return BusyError("The service has as much scoring in flight as it takes. Try again shortly.")
