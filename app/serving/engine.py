"""Where scoring runs, and how much of it is let in. Both protocols go through here."""

import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

import anyio
from fastapi import Request

from app.bodies import stream_body
from app.metrics.instruments import Instruments
from app.refusals import BusyError
from app.serving.batching import Batcher
from app.serving.capture import CaptureBuffer
from app.serving.registry import Loaded, Registry
from app.settings import ServiceSettings
from gmat.errors import LimitError
from gmat.inputs import Samples
from gmat.records import Assignments

T = TypeVar("T")

# Work within all three limits takes less time on the event loop than a trip to a thread would.
LIGHT_BODY_BYTES = 128 * 1024
LIGHT_ROWS = 16
LIGHT_MODEL_BYTES = 64 * 2**20

THREADS = 4
BODIES_IN_FLIGHT = 8  # all bodies together may take this many times the limit on one
EXPANSION = 8  # an archive or its images may unpack to this many times the limit on a body
LONGEST_WAIT_SECONDS = 5.0  # once work has waited this long for a thread, no more is taken
MAX_REPLY_NUMBERS = 20_000_000


class Engine:
    """Its methods run on the event loop, so its counts need no lock."""

    def __init__(
        self, settings: ServiceSettings, registry: Registry, capture: CaptureBuffer, instruments: Instruments
    ) -> None:
        self.settings = settings
        self.registry = registry
        self.capture = capture
        self.instruments = instruments
        self.requests = 0
        self.body_bytes = 0
        self.queued: dict[object, float] = {}  # since when each piece of work has waited, oldest first
        self.batcher = Batcher(self._score_and_count)
        self.threads = anyio.CapacityLimiter(THREADS)
        self._loaders = anyio.CapacityLimiter(THREADS)  # apart, since a silent database can hold them all

    async def find(self, name: str, version: int | None) -> Loaded:
        return self.registry.peek(name, version) or await anyio.to_thread.run_sync(
            self.registry.get, name, version, limiter=self._loaders
        )

    def count(self, loaded: Loaded, samples: Samples, found: Assignments, rate: float | None) -> None:
        if loaded.tally is None:  # an inactive version says nothing of the model's health
            return
        loaded.tally.add(found, own_rate=rate is None)
        if loaded.settings.capture:
            self.capture.offer(loaded, samples, found)

    def _score_and_count(self, loaded: Loaded, samples: Samples, rate: float | None) -> Assignments:
        found = _score(loaded, samples, rate)
        self.count(loaded, samples, found, rate)
        return found


class Work:
    """One request's place among those in flight, as a context manager."""

    loaded: Loaded

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._bytes = 0
        self._started = False
        self.light = False
        self.max_rows = engine.settings.max_score_rows
        self.max_expanded_bytes = EXPANSION * engine.settings.max_body_bytes

    def __enter__(self) -> Self:
        if self._engine.requests >= self._engine.settings.max_in_flight:
            raise _busy()
        self._engine.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.requests -= 1
        self._engine.body_bytes -= self._bytes

    async def receive(self, request: Request, version: int | None) -> bytes:
        """Read the body, and settle which version answers."""
        engine, limit, pieces = self._engine, self._engine.settings.max_body_bytes, []
        async for piece in stream_body(request, limit):
            self._bytes += len(piece)
            engine.body_bytes += len(piece)
            if engine.body_bytes > BODIES_IN_FLIGHT * limit:
                raise _busy()
            pieces.append(piece)
        self.loaded = loaded = await engine.find(request.path_params["name"], version)
        self.light = (
            self._bytes <= LIGHT_BODY_BYTES
            and loaded.input.kind == "vector"
            and loaded.nbytes <= LIGHT_MODEL_BYTES
        )
        return b"".join(pieces)

    def accept(self, samples: Samples, numbers_per_row: int = 1) -> None:
        """Take on the parsed samples, unless the reply would be too large."""
        if len(samples) * numbers_per_row > MAX_REPLY_NUMBERS:
            raise LimitError(
                f"The reply to {len(samples):,} samples would be too large. Send at most "
                f"{max(1, MAX_REPLY_NUMBERS // numbers_per_row):,} at a time, or ask for less about each."
            )
        self.light = self.light and len(samples) <= LIGHT_ROWS
        self._engine.instruments.rows_of(self.loaded.model_name).inc(len(samples))

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """Light work at once; the rest in a thread."""
        if self.light:
            return function(*args)
        queued = self._engine.queued
        oldest = min(queued.copy().values(), default=time.monotonic())
        if not self._started and time.monotonic() - oldest > LONGEST_WAIT_SECONDS:
            raise _busy()
        self._started = True

        def start() -> T:
            queued.pop(self, None)
            return function(*args)

        queued[self] = time.monotonic()
        try:
            return await anyio.to_thread.run_sync(start, limiter=self._engine.threads)
        finally:
            queued.pop(self, None)

    async def assign(self, samples: Samples, rate: float | None) -> Assignments:
        if self.light:
            return await self._engine.batcher.submit(self.loaded, samples, rate)
        found = await self.run(_score, self.loaded, samples, rate)
        self._engine.count(self.loaded, samples, found, rate)
        return found


def _score(loaded: Loaded, samples: Samples, rate: float | None) -> Assignments:
    return loaded.model.assign(samples, false_alarm_rate=rate or loaded.settings.false_alarm_rate)


def _busy() -> BusyError:
    return BusyError("The service has as much scoring in flight as it takes. Try again shortly.")
