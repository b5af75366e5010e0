"""Counts what is scored with `record=true`. A request only appends; a thread stores what has gathered."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmat.records import Array, Assignments
from gmat_app.refusals import BusyError
from gmat_app.serving.batching import Question
from gmat_app.signals import runs
from gmat_app.store import incidents, models, placements, recorded, tallies
from gmat_app.store.database import Database, storage_error

log = logging.getLogger(__name__)

BUFFER_ROWS = 500_000


class _Scored(NamedTuple):
    keys: list[tuple[recorded.Key, int]]
    times: list[float]  # NaN for the time of arrival
    arrival: float
    prototype: Array
    is_novel: Array
    stretches: list[runs.Stretch]


class Recorder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._waiting: defaultdict[str, list[_Scored]] = defaultdict(list)
        self._rows = 0

    def require_room(self) -> None:
        if self._rows >= BUFFER_ROWS:
            raise BusyError("Recorded samples come faster than the database takes them. Try again shortly.")

    def offer(self, questions: Sequence[Question], found: Assignments) -> None:
        """The questions share their terms, and `found` answers them all."""
        terms = questions[0].terms
        stretches = runs.observe(terms.loaded.model, questions[0].samples, found.is_novel)
        scored = _Scored([], [], time.time(), found.prototype, found.is_novel, stretches)
        for samples, _, _, retry_key in questions:
            rows = len(samples) - terms.earlier
            if samples.ids is None:
                scored.keys.append((retry_key, rows))
            else:
                scored.keys.extend([(sample_id, 1) for sample_id in samples.ids[-rows:]])
            scored.times.extend([np.nan] * rows if samples.times is None else samples.times[-rows:].tolist())
        with self._lock:
            self._waiting[terms.loaded.model_id].append(scored)
            self._rows += len(scored.times)

    def flush(self, only: str | None = None) -> None:
        """Store what has gathered, or one model's. What the database can't take now waits for it."""
        with self._flushing:
            for model_id in list(self._waiting.copy()) if only is None else [only]:
                with self._lock:
                    parts = self._waiting.pop(model_id, [])
                try:
                    if parts:
                        self._store(model_id, parts)
                except Exception as error:
                    if storage_error(error):
                        with self._lock:
                            self._waiting[model_id][:0] = parts
                        return
                    log.exception("Recorded samples were dropped")
                with self._lock:
                    self._rows -= sum(len(part.times) for part in parts)

    def _store(self, model_id: str, parts: list[_Scored]) -> None:
        times = np.array([time for part in parts for time in part.times])
        arrival = np.repeat([part.arrival for part in parts], [len(part.times) for part in parts])
        rows = np.zeros(len(times), tallies.PLACEMENT)
        rows["time"] = np.where(np.isnan(times), arrival, times)
        rows["prototype"] = np.concatenate([part.prototype for part in parts])
        rows["is_novel"] = np.concatenate([part.is_novel for part in parts])
        with self._db.write() as session:
            if model := models.lock(session, model_id):
                keys = [key for part in parts for key in part.keys]
                recorded.add(session, model, placements.state(session, model), rows, keys)
                incidents.add(session, model, (stretch for part in parts for stretch in part.stretches))
