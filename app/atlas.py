"""Where a bounded sample of the stored rows falls among a version's prototypes.

Only places and figures are remembered, never samples, so an erasure leaves nothing here to show.
"""

import random
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, cached

from gmat.inputs import Samples
from gmat_app.store import batches, embeddings, placements, samples
from gmat_app.store.database import Database
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, ModelRow

if TYPE_CHECKING:
    from gmat import GMAT

ROWS = 2000
PHOTO_ROWS = 200  # each is a large file to read, and one that isn't embedded yet takes the backbone
NEWEST_BATCHES = 100
REMEMBERED = 32


class Atlas:
    def __init__(self, db: Database) -> None:
        self._db = db
        remember = cached(LRUCache(REMEMBERED), key=lambda key, _: key, condition=threading.Condition())
        self._once = remember(lambda _, survey: survey())  # callers with one key share one survey
        self._working = threading.Lock()  # one survey at a time leaves the other cores to scoring

    def assignments(
        self, model: ModelRow, version: int, learner: "GMAT"
    ) -> dict[Place, tuple[int, float, bool]]:
        """Each sample's prototype, novelty score and flag."""

        def assign(places: list[Place], part: Samples) -> list[Any]:
            answer = learner.placer.assign(part, rate)
            is_novel = answer.is_novel
            if _takes_photos(model):  # their patches were checked when they came, which takes the backbone
                with self._db.read() as session:
                    is_novel |= placements.flags(session, places[0].batch_id, [place.row for place in places])
            columns = (answer.prototype.tolist(), answer.novelty_score.tolist(), is_novel.tolist())
            return list(zip(*columns, strict=True))

        rate = model.settings.false_alarm_rate
        return self._survey(model, ("assignments", version, rate), assign)

    def positions(self, model: ModelRow, version: int, learner: "GMAT") -> dict[Place, list[float]]:
        return self._survey(model, ("positions", version), lambda _, part: learner.project(part).tolist())

    def _survey(
        self, model: ModelRow, topic: tuple[Any, ...], measure: Callable[[list[Place], Samples], list[Any]]
    ) -> dict[Place, Any]:
        with self._db.read() as session:
            stored = batches.find(session, model, batches.USABLE)[-NEWEST_BATCHES:]
        rows = PHOTO_ROWS if _takes_photos(model) else ROWS
        placed = _takes_photos(model) and tuple(batch.unplaced_from for batch in stored)

        def survey() -> dict[Place, Any]:
            with self._working:
                with self._db.read() as session:
                    found = list(samples.fetch(session, _draw(stored, rows)))
                pairs = (
                    zip(places, measure(places, self._kept(places, part)), strict=True)
                    for places, part in found
                )
                return dict(chain.from_iterable(pairs))

        return self._once((model.id, topic, placed, *(batch.id for batch in stored)), survey)

    def _kept(self, places: list[Place], part: Samples) -> Samples:
        return replace(part, ids=list(map(str, places)), lookup=embeddings.lookup(samples.reader(self._db)))


def _takes_photos(model: ModelRow) -> bool:
    spec = model.input or {}
    return spec.get("kind") == "image" and bool(spec.get("backbone"))


def _draw(stored: list[BatchRow], rows: int) -> list[Place]:
    """An equal share from each batch, so that a small one with a new kind in it is seen."""
    places: list[Place] = []
    for done, batch in enumerate(sorted(stored, key=lambda batch: batch.rows)):
        share = min(batch.rows, (rows - len(places)) // (len(stored) - done))
        places += [Place(batch.id, row) for row in random.Random(batch.id).sample(range(batch.rows), share)]
    return places
