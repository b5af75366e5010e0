"""A version's memory. Its file only points at stored samples, by their places, so erasing them wins."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from gmat.inputs import Samples
from gmat_app.store import batches, embeddings, labels, samples
from gmat_app.store.samples import Place, Read
from gmat_app.store.tables import BatchRow, LabelChangeRow, ModelRow, VersionRow

if TYPE_CHECKING:
    from gmat import GMAT


class Recall:
    """Fetches a version's remembered samples, with the labels that the version has learned."""

    def __init__(self, read: Read, model: ModelRow, version: VersionRow) -> None:
        self._read, self._model, self._last_label = read, model, version.last_label
        self.used: set[str] = set()  # the batches that it has read from

    def attach(self, learner: "GMAT", *, lasting: timedelta = timedelta()) -> None:
        """Have the version's model recall from here, and forget what is erased or excluded.

        It also forgets what a limit in days will erase within `lasting`.
        """
        batch_of = {name: name.partition(":")[0] for name in learner.remembered if name}
        limit = batches.oldest_allowed(self._model)
        young = [BatchRow.created_at >= limit + lasting] if limit else []
        usable = self._read(lambda session: batches.usable(session, self._model, batch_of.values(), *young))
        learner.forget([name for name, batch_id in batch_of.items() if batch_id not in usable])
        learner.recall = self

    def __call__(self, ids: Sequence[str]) -> Iterator[Samples]:
        places = list(filter(None, map(Place.parse, ids)))
        among = LabelChangeRow.batch_id.in_({place.batch_id for place in places})
        learned = self._read(
            lambda session: labels.answers(session, self._model, among, up_to=self._last_label)
        )
        for first, here in self._read(partial(samples.by_chunk, places=places)).items():
            chunk = self._read(partial(samples.read_chunk, batch_id=first.batch_id, start=first.row))
            if chunk is not None:
                self.used.add(first.batch_id)
                found = chunk.take([place.row - first.row for place in here])
                known = labels.current(found.labels, here, learned.labels)
                lookup = embeddings.lookup(self._read)
                yield replace(found, ids=[str(place) for place in here], labels=known, lookup=lookup)
