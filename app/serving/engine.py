"""Where scoring runs, and how much of it is let in. Both protocols go through here."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Self, TypeVar

import anyio
import numpy as np
from fastapi import Request, Response

from gmat.errors import InputError, LimitError
from gmat.inputs import ReadOptions, Samples, conform, read
from gmat_app.bodies import stream_body
from gmat_app.metrics.instruments import Instruments
from gmat_app.refusals import BusyError
from gmat_app.serving.batching import Batcher, Question
from gmat_app.serving.capture import CaptureBuffer
from gmat_app.serving.recording import Recorder
from gmat_app.serving.registry import Loaded, Registry
from gmat_app.settings import ServiceSettings
from gmat_app.uploads import ReadQuery

# Work within these limits takes less time on the event loop than a trip to a thread would.
LIGHT_BODY_BYTES, LIGHT_TEXT_BYTES = 2**20, 2**17  # to parse
LIGHT_ROWS, LIGHT_MODEL_BYTES = 16, 64 * 2**20  # to score

LIGHT_BATCH_ROWS = 64  # of one product, which holds up the event loop
HEAVY_BATCH_ROWS = 2048  # of one product in a thread

THREADS = 4
BODIES_IN_FLIGHT = 8  # all bodies together may take this many times the limit on one
LONGEST_WAIT_SECONDS = 5.0  # once work has waited this long for a thread, no more is taken
BODY_SECONDS = 300  # or a client that vanished mid-body would keep its place for ever
EXPANSION = 8  # an archive or its images may unpack to this many times the limit on a body
MAX_INPUT_NUMBERS = 100_000_000
MAX_REPLY_NUMBERS = 20_000_000
MAX_MARKS = 2_000_000  # in one reply
MAX_SECONDS = 600  # of one core, as `GMAT.effort` foresees them
FEW_ROWS = 256  # aren't worth foreseeing

T = TypeVar("T")


class Engine:
    """Its counts change only on the event loop, so they need no lock."""

    def __init__(
        self,
        settings: ServiceSettings,
        registry: Registry,
        capture: CaptureBuffer,
        recorder: Recorder,
        instruments: Instruments,
    ) -> None:
        self.settings = settings
        self.registry = registry
        self.capture = capture
        self.recorder = recorder
        self.instruments = instruments
        self.requests = 0
        self.body_bytes = 0
        self.light = Batcher(self._answer_here, LIGHT_BATCH_ROWS)
        self.heavy = Batcher(self._answer_in_thread, HEAVY_BATCH_ROWS)
        self.threads = anyio.CapacityLimiter(THREADS)
        self._queued: dict[object, float] = {}  # since when each piece of work has waited for a thread
        self._loaders = anyio.CapacityLimiter(THREADS)  # apart, since a silent database can hold them all

    async def find(self, name: str, version: int | None) -> Loaded:
        return self.registry.peek(name, version) or await anyio.to_thread.run_sync(
            self.registry.get, name, version, limiter=self._loaders
        )

    def answer(self, questions: list[Question]) -> list[Response]:
        """Assign, count, capture, record and reply: to one question, or to vectors on the same terms."""
        samples, (loaded, rate, capture, earlier, record, weights), _, _ = questions[0]
        if len(questions) > 1:
            samples = Samples(kind="vector", data=np.concatenate([each.samples.data for each in questions]))
        found = loaded.model.assign(
            samples,
            false_alarm_rate=rate or loaded.settings.false_alarm_rate,
            earlier=earlier,
            weights=weights,
        )
        if loaded.tally is not None:  # an inactive version says nothing of the model's health
            loaded.tally.add(found, own_rate=rate is None)
            if loaded.settings.capture and capture:
                parts = [answered(each.samples, earlier) for each in questions]
                self.capture.offer(loaded, parts, found, recorded=record)
        if record:
            self.recorder.offer(questions, found)
        if len(questions) == 1:
            return [questions[0].reply(found)]
        start = 0
        return [
            each.reply(found.take(slice(start, start := start + len(each.samples)))) for each in questions
        ]

    async def _answer_here(self, questions: list[Question]) -> list[Response]:
        return self.answer(questions)

    async def _answer_in_thread(self, questions: list[Question]) -> list[Response]:
        return await self.in_thread(lambda: self.answer(questions))

    async def in_thread(self, function: Callable[[], T]) -> T:
        ticket, now = object(), time.monotonic()
        if now - min(self._queued.copy().values(), default=now) > LONGEST_WAIT_SECONDS:
            raise _busy()

        def start() -> T:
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

    def parse(self, query: ReadQuery, body: bytes, media: str) -> Iterator[Samples]:
        """The query is a frozen one."""
        limits = self.engine.settings
        options = _read_options(query, limits.max_score_rows, limits.max_body_bytes)
        return read(body, media, options, self.loaded.input)

    def accept(
        self, chunks: Iterable[Samples], reply_numbers: int = 1, *, explaining: bool = False
    ) -> Samples:
        """The samples as the model takes them, unless they, their reply or the work would be too large."""
        spec, parts, rows = self.loaded.input, [], 0
        # Counted before conforming, which enlarges small images to the model's size.
        most = max(1, min(MAX_INPUT_NUMBERS // self.loaded.input_numbers, MAX_REPLY_NUMBERS // reply_numbers))
        for chunk in chunks:
            if (rows := rows + len(chunk)) > most:
                raise LimitError(
                    f"These samples or their answers are too large. Send at most {most:,} at a time, "
                    "or ask for less about each."
                )
            parts.append(conform(chunk, spec))
        samples = Samples.concat(parts)
        if rows > FEW_ROWS:
            _require_bearable(rows, *self.loaded.model.effort(samples, explaining=explaining))
        self.engine.instruments.rows_of(self.loaded.model_name).inc(rows)
        return samples

    async def assign(self, parse: Callable[[], Question], text_bytes: float) -> Response:
        """Vectors that are quick to parse join a batch. The rest take one trip to a thread, alone.

        `text_bytes` is how much there is to parse besides raw numbers.
        """
        engine, loaded = self.engine, self.loaded
        if self._bytes > LIGHT_BODY_BYTES or text_bytes > LIGHT_TEXT_BYTES or loaded.input.kind != "vector":
            return await engine.in_thread(lambda: engine.answer([parse()])[0])
        question = parse()
        light = len(question.samples) <= LIGHT_ROWS and loaded.nbytes <= LIGHT_MODEL_BYTES
        return await (engine.light if light else engine.heavy).submit(question)


def _require_bearable(rows: int, seconds: float, marks: int) -> None:
    excess, cause = max(
        (seconds / MAX_SECONDS, f"take about {seconds / 60:,.0f} minutes; the limit is {MAX_SECONDS / 60:g}"),
        (marks / MAX_MARKS, f"get {marks:,} marks for blank readings; the limit is {MAX_MARKS:,}"),
    )
    if excess > 1:
        most = max(int(rows / excess), FEW_ROWS)
        raise LimitError(f"These samples would {cause}. Send at most {most:,} like them at a time.")


def answered(samples: Samples, earlier: int) -> Samples:
    return samples.take(slice(earlier, None)) if earlier else samples


@lru_cache(maxsize=256)
def _read_options(query: ReadQuery, max_rows: int, max_body_bytes: int) -> ReadOptions:
    fields = query.model_dump(include=set(ReadQuery.model_fields))
    return ReadOptions(**fields, max_rows=max_rows, max_bytes=EXPANSION * max_body_bytes)


def _busy() -> BusyError:
    return BusyError("The service has as much scoring in flight as it takes. Try again shortly.")
