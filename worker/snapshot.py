"""A model as it stood when its job began, and its stored samples, read a chunk at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.inputs import Samples
from gmat_app.store import batches, captures, embeddings, labels, models, samples, versions
from gmat_app.store.memory import Recall
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, ModelRow, VersionRow, now
from gmat_worker import embedding
from gmat_worker.lease import Lease, LeaseLostError


class StaleError(Exception):
    """A batch was erased or excluded while the job used it. That wins, so the job starts again without it."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    model: ModelRow
    base: VersionRow | None  # the active version
    recall: Recall | None  # of that version's remembered samples

    @classmethod
    def take(cls, session: Session, lease: Lease) -> "Snapshot":
        model = session.get(ModelRow, lease.job.model_id)
        if model is None:
            raise LeaseLostError
        base = versions.get(session, model) if model.active_version else None
        return cls(model=model, base=base, recall=Recall(lease.read, model, base) if base else None)

    def learner(
        self, lease: Lease, device: str, *, reading: Collection[BatchRow] = (), fresh: bool = False
    ) -> GMAT:
        """The active version with the model's present settings, or an untrained model.

        If it takes texts or photos, those in the batches that it will be `reading` are embedded first.
        """
        settings = self.model.settings.learning
        if fresh or self.base is None or self.recall is None:
            learner = GMAT(settings, input=models.spec(self.model), device=device)
        else:
            learner = GMAT.from_bytes(lease.read(partial(versions.weights, version=self.base)), device=device)
            learner.settings = settings
            # A stream's batches keep expiring. Each new start looks further ahead, so that one finishes.
            self.recall.attach(learner, lasting=2 * (now() - (lease.job.started_at or now())))
        learner.next_id = max(learner.next_id, self.model.next_prototype)
        embedding.prepare(lease, learner, None if fresh else self.model.active_version, reading)
        return learner

    def require_usable(self, session: Session, read: Collection[BatchRow]) -> None:
        """These batches, and any that remembered samples were recalled from."""
        used = {batch.id for batch in read} | (self.recall.used if self.recall else set())
        if batches.usable(session, self.model, used) != used:
            raise StaleError


@dataclass(frozen=True, kw_only=True)
class Stock:
    """All of a model's samples. This grows with its age, so an update of new rows does without."""

    usable: list[BatchRow]  # stored, and not excluded
    answers: labels.Answers

    @classmethod
    def take(cls, session: Session, model: ModelRow, *, up_to: int | None = None) -> "Stock":
        return cls(
            usable=batches.find(session, model, batches.USABLE),
            answers=labels.answers(session, model, up_to=up_to),
        )

    @property
    def learned(self) -> list[BatchRow]:
        return [batch for batch in self.usable if batch.learned_at is not None]


def take_all(session: Session, lease: Lease) -> tuple[Snapshot, Stock]:
    snapshot = Snapshot.take(session, lease)
    return snapshot, Stock.take(session, snapshot.model)


class Stored:
    """Batches as the library takes them: chunks that can be gone through again and again.

    A sample's id here is its place, so the library never sees the ids that users gave.
    """

    def __init__(
        self, lease: Lease, stored: Collection[BatchRow], changed: Mapping[Place, str | None]
    ) -> None:
        self._lease, self._batches = lease, stored
        self._changed: dict[str, dict[int, str | None]] = defaultdict(dict)
        for place, label in changed.items():
            self._changed[place.batch_id][place.row] = label

    def __iter__(self) -> Iterator[Samples]:
        for batch in self._batches:
            start = 0
            while start < batch.rows:
                # A transaction for each chunk: a long one would keep erased bytes in SQLite's log.
                chunk = self._lease.read(partial(samples.read_chunk, batch_id=batch.id, start=start))
                if chunk is None:
                    raise StaleError
                yield self._dress(batch, chunk, range(start, start + len(chunk)))
                start += len(chunk)

    def _dress(self, batch: BatchRow, chunk: Samples, rows: range) -> Samples:
        now = chunk.labels
        if changed := self._changed.get(batch.id):
            now = [
                changed.get(row, label) for row, label in zip(rows, now or [None] * len(rows), strict=True)
            ]
        ids = [str(Place(batch.id, row)) for row in rows]
        lookup = embeddings.lookup(self._lease.read)
        return replace(chunk, labels=now, ids=ids, fair=batch.source != captures.NOVEL, lookup=lookup)


def as_ids(places: Collection[Place]) -> set[str]:
    return {str(place) for place in places}
