"""Places stored samples among the active version's prototypes: a thread of every worker, beside its jobs."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache

import numpy as np
from sqlalchemy.orm import Session

from gmat import GMAT, GmatError
from gmat.errors import InputError
from gmat.inputs import Samples
from gmat.records import Array
from gmat_app.housekeeping import carrying_on
from gmat_app.settings import ServiceSettings
from gmat_app.signals import runs
from gmat_app.store import embeddings, models, placements, placing, samples, tallies, versions
from gmat_app.store.database import Database, storage_error
from gmat_app.store.placing import Span
from gmat_app.store.samples import Place
from gmat_app.store.sketches import Sketcher
from gmat_app.store.tables import EpochRow, ModelRow, PlacingRow, now
from gmat_worker import watching

log = logging.getLogger(__name__)

POLL_SECONDS, RETRY_SECONDS = 0.2, 10
STEP_SECONDS, STEP_ROWS = 2.0, 200_000  # a step is one transaction, and then another model has its turn
SPAN_ROWS, BLOCK_ROWS = 4096, 50_000  # stored together, and scored together
PAST_CHUNKS = 100  # how far back a series' entity is looked for


class ErasedError(Exception):
    """A batch was erased while it was being placed."""


class Placing(threading.Thread):
    def __init__(self, db: Database, settings: ServiceSettings) -> None:
        super().__init__(name="placing", daemon=True)
        self._db, self._settings = db, settings
        self._leaving = threading.Event()
        self._learner = lru_cache(maxsize=2)(self._load)  # the active version, and the one before

    def run(self) -> None:
        while not self._leaving.is_set():
            pause: float = 10 * POLL_SECONDS
            with carrying_on("Placing stored samples"):
                pause = 0 if self.turn() else POLL_SECONDS
            self._leaving.wait(pause)

    def stop(self) -> None:
        self._leaving.set()
        self.join()

    def turn(self) -> bool:
        """One step for each model that is behind, and a look for surges. False if there was nothing to do."""
        with self._db.read() as session:
            waiting = session.scalars(placing.waiting()).all()
        for model_id in waiting:
            if not self._leaving.is_set():
                self._attend_to(model_id)
        is_busy = watching.turn(self._db, self._learner) or bool(waiting)
        if not is_busy:
            self._learner.cache_clear()
        return is_busy

    def _attend_to(self, model_id: str) -> None:
        with self._db.write() as session:
            model = models.lock(session, model_id)
            state = placing.claim(session, model, self._settings.lease_seconds) if model else None
        if model is None or state is None:
            return
        try:
            Step(self._db, model, state, lambda number: self._learner(model_id, number)).take()
        except ErasedError:
            self._release(model_id, None)
        except Exception as error:
            known = error if isinstance(error, GmatError) else storage_error(error)
            log.error("The samples of model %s can't be placed: %s", model.name, known, exc_info=not known)
            self._release(
                model_id, str(known or f"It failed with {type(error).__name__}; see the worker's log.")
            )

    def _release(self, model_id: str, error: str | None) -> None:
        with self._db.write() as session:
            if model := models.lock(session, model_id):
                state = placements.state(session, model)
                state.error, state.claimed_until = (
                    error,
                    now() + timedelta(seconds=RETRY_SECONDS if error else 0),
                )

    def _load(self, model_id: str, number: int) -> GMAT:
        with self._db.read() as session:
            if (model := session.get(ModelRow, model_id)) is None:
                raise ErasedError
            data = versions.weights(session, versions.get(session, model, number))
        return GMAT.from_bytes(data).forget()


class Step:
    """A few seconds of one model's placing: new samples first, and then those of earlier epochs."""

    def __init__(self, db: Database, model: ModelRow, state: PlacingRow, load: Callable[[int], GMAT]) -> None:
        assert model.active_version is not None
        self._db, self._model, self._state, self._load = db, model, state, load
        self._number, self._active = model.active_version, load(model.active_version)
        self._placer, self._spec = self._active.placer, self._active.space.spec
        self._chunk = lru_cache(maxsize=1)(self._read_chunk)

    def take(self) -> None:
        model, state = self._model, self._state
        if state.version != self._number:
            with self._db.write() as session:
                state = placing.follow(session, self._locked(session), self._number, self._active)
        embedded = embeddings.SPAN_ROWS[str(self._spec.kind)] if self._spec.backbone else None
        block_rows = embedded or min(self._placer.rows_at_once, BLOCK_ROWS)
        # A series' chunk stays whole, since only other chunks are searched for its past.
        span_rows = BLOCK_ROWS if self._spec.series else min(block_rows, SPAN_ROWS)
        with self._db.read() as session:
            spans = [*placing.unplaced(session, model, span_rows), *placing.outdated(session, state)]
            if (epoch := session.get(EpochRow, (model.id, state.epoch))) is None:
                raise ErasedError
        sketcher, done, deadline = Sketcher(epoch), list[Span](), time.monotonic() + STEP_SECONDS
        for block in _blocks(spans, block_rows):
            self._place(block, sketcher)
            done += block
            if time.monotonic() > deadline or sum(span.rows for span in done) >= STEP_ROWS:
                break
        self._store(done, epoch.number)

    def _store(self, spans: list[Span], epoch: int) -> None:
        with self._db.write() as session:
            model = self._locked(session)
            state = placements.state(session, model)
            state.claimed_until = state.error = None
            if state.epoch == epoch:
                new = placing.add(session, model, state, [span for span in spans if span.serial is None])
                old = placing.renew(
                    session, model, state, [span for span in spans if span.serial is not None]
                )
                placing.keep_features(session, new + old, self._placer.pretrained_key)
                placing.settle(session, model, state)

    def _place(self, spans: list[Span], sketcher: Sketcher) -> None:
        placer, rate = self._placer, self._model.settings.false_alarm_rate
        parts = [self._samples(span) for span in spans]
        own = Samples.concat(parts)
        if self._spec.backbone:  # a job may have embedded them
            places = (Place(s.first.batch_id, s.first.row + k) for s in spans for k in range(s.rows))
            own = replace(own, ids=list(map(str, places)), lookup=embeddings.lookup(samples.reader(self._db)))
        together = Samples.concat([*placer.past(own, self._neighbours(spans)), own])
        earlier = len(together) - len(own)
        kept = None if earlier else self._kept_features(spans)
        judge = self._judge(spans[0].judge)
        on_arrival, _, pretrained = placed = judge.placer.place(together, rate, kept)
        # Photos go twice too: their patches decide the verdict, and stay out of the score as they do later.
        if judge is not self._active or (kept is None and self._spec.kind == "image" and self._spec.backbone):
            alike = judge.placer.pretrained_key == placer.pretrained_key
            placed = placer.place(together, rate, pretrained if alike else None)
        assert own.times is not None
        rows = tallies.placements(own.times, placed.assigned.take(slice(earlier, None)))
        rows["is_novel"] = on_arrival.is_novel[earlier:]
        seen = runs.observe(judge, together, on_arrival.is_novel[earlier:]) if spans[0].is_watched else []
        sketches, start = sketcher.write(placer.embed(placed.features[earlier:]), rows["prototype"]), 0
        for span, part in zip(spans, parts, strict=True):
            mine = slice(start, start := start + span.rows)
            span.placements, span.sketches, span.ids = rows[mine], sketches[mine], part.ids
            span.stretches = runs.among(seen, mine, span.first.batch_id)
            if kept is None and placed.pretrained is not None:
                span.pretrained = placed.pretrained[earlier:][mine]

    def _judge(self, number: int | None) -> GMAT:
        """The numbered version, unless it is pruned or corrupt, or had another pretrained model."""
        if number is not None and number != self._number:
            with suppress(GmatError):
                (judge := self._load(number)).check_backbone()
                return judge
        return self._active

    def _kept_features(self, spans: list[Span]) -> Array | None:
        if (key := self._placer.pretrained_key) is None or spans[0].serial is None:
            return None
        with self._db.read() as session:
            found = [embeddings.get(session, span.first, key) for span in spans]
        kept = [features for features in found if features is not None]
        return np.concatenate(kept) if len(kept) == len(spans) else None

    def _neighbours(self, spans: list[Span]) -> Iterator[Samples]:
        mine = [Place(span.first.batch_id, span.chunk) for span in spans]
        with self._db.read() as session:
            others = placing.neighbouring_chunks(session, self._model, min(mine), max(mine), PAST_CHUNKS)
        return map(self._read_chunk, others)

    def _samples(self, span: Span) -> Samples:
        chunk, start = self._chunk(Place(span.first.batch_id, span.chunk)), span.first.row - span.chunk
        return chunk if len(chunk) == span.rows else chunk.take(slice(start, start + span.rows))

    def _read_chunk(self, first: Place) -> Samples:
        # A transaction for each chunk: a long one would keep erased bytes in SQLite's log.
        with self._db.read() as session:
            try:
                chunk = samples.read_chunk(session, *first)
            except InputError as error:
                raise GmatError(f"Batch {first.batch_id}: {error} Delete it.", code=error.code) from None
        if chunk is None:
            raise ErasedError
        return replace(chunk, labels=None, meta=None)

    def _locked(self, session: Session) -> ModelRow:
        if (model := models.lock(session, self._model.id)) is None:
            raise ErasedError
        return model


def _blocks(spans: Iterable[Span], rows: int) -> Iterator[list[Span]]:
    """Runs of spans that follow each other, each with about so many rows."""
    block: list[Span] = []
    held = 0
    for span in spans:
        if block and (held + span.rows > rows or not span.follows(block[-1])):
            yield block
            block, held = [], 0
        block.append(span)
        held += span.rows
    if block:
        yield block
