"""Keeps some of what opted-in models score. A request only appends; a thread chooses and stores."""

import logging
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson

from gmat.inputs import Samples, Table
from gmat.records import Array, Assignments
from gmat_app.metrics.instruments import Instruments
from gmat_app.serving.registry import Loaded
from gmat_app.store import captures
from gmat_app.store.database import Database, storage_error

log = logging.getLogger(__name__)

BUFFER_BYTES = 64 * 2**20  # past this, requests go uncaptured until the next flush
OVERHEAD_BYTES = 1024  # of one buffered request
STRANGE_SHARE = 0.1  # a new kind that sits beside an old one is seldom flagged, but ranks this high


@dataclass(frozen=True, slots=True)
class _Scored:
    samples: list[Samples]
    recorded: bool
    prototype: Array
    novelty_score: Array
    is_novel: Array


def choose(
    novelty_score: Array, is_novel: Array, limit: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The rows of a fair sample, and the strangest of the others: at most `limit` of each, in order.

    The fair sample is drawn first and blind. Drawn from what the strangest leave over, it would lack a tail,
    and each update would flag more familiar samples than the one before.
    """
    shuffled = rng.permutation(len(novelty_score))
    fair, others = shuffled[:limit], shuffled[limit:]
    count = max(int(STRANGE_SHARE * len(others)), int(is_novel[others].sum()))
    strange = others[np.argsort(-novelty_score[others])[: min(count, limit)]]
    return np.sort(fair), np.sort(strange)


class CaptureBuffer:
    def __init__(self, db: Database, instruments: Instruments) -> None:
        self._db = db
        self._instruments = instruments
        self._rng = np.random.default_rng()
        self._lock = threading.Lock()
        self._waiting: defaultdict[Loaded, list[_Scored]] = defaultdict(list)
        self._bytes = 0

    def offer(self, loaded: Loaded, samples: list[Samples], found: Assignments, *, recorded: bool) -> None:
        if self._bytes >= BUFFER_BYTES:
            return
        scored = _Scored(samples, recorded, found.prototype, found.novelty_score, found.is_novel)
        with self._lock:
            self._waiting[loaded].append(scored)
            self._bytes += sum(OVERHEAD_BYTES + _size(part.data) + _meta_size(part) for part in samples)

    def flush(self) -> None:
        """Store a choice of what was offered. What the database can't take now is dropped."""
        with self._lock:
            waiting, self._waiting, self._bytes = self._waiting, defaultdict(list), 0
        for loaded, parts in waiting.items():
            try:
                self._store(loaded, parts)
            except Exception as error:
                message = "Captured samples of model %s were dropped"
                log.warning(message, loaded.model_name, exc_info=not storage_error(error))

    def _store(self, loaded: Loaded, parts: list[_Scored]) -> None:
        # A key that may only score must not be able to teach labels.
        sent = [each for part in parts for each in part.samples]
        samples = replace(Samples.concat(sent), labels=None, ids=None, notes=())
        ids = [each.ids[row] if each.ids else None for each in sent for row in range(len(each))]
        recorded = np.repeat([part.recorded for part in parts], [len(part.prototype) for part in parts])
        prototype = np.concatenate([part.prototype for part in parts])
        score = np.concatenate([part.novelty_score for part in parts])
        novel = np.concatenate([part.is_novel for part in parts])
        chosen = choose(score, novel, loaded.settings.capture_limit, self._rng)
        for sort, rows in zip(("fair", "strange"), chosen, strict=True):
            if len(rows):
                captures.add(
                    self._db,
                    loaded.model_id,
                    loaded.version,
                    samples.take(rows),
                    fair=sort == "fair",
                    prototype=prototype[rows],
                    novelty_score=score[rows],
                    is_novel=novel[rows],
                    ids=[ids[row] for row in rows.tolist()],
                    recorded=recorded[rows],
                )
                self._instruments.captured.labels(loaded.model_name, sort).inc(len(rows))


def _meta_size(samples: Samples) -> int:
    return len(orjson.dumps(samples.meta)) + 256 * len(samples) if samples.meta else 0


def _size(data: Any) -> int:
    if isinstance(data, Table):
        return sum(map(_size, data.columns.values()))
    if isinstance(data, np.ndarray) and data.dtype != object:
        return data.nbytes
    return sum(64 + len(item) for item in data if item is not None and not isinstance(item, bool))
