"""A model as it stood when its job began, and its stored samples, read a chunk at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.inputs import Samples
from gmat_app.store import batches, captures, labels, models, samples, versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import BatchRow, ModelRow, VersionRow
from gmat_worker.lease import Lease, LeaseLostError


class StaleError(Exception):
    """A batch was erased or excluded while the job used it. That wins, so the job starts again without it."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    model: ModelRow
    base: VersionRow | None  # the active version
    usable: list[BatchRow]  # stored, and not excluded
    answers: labels.Answers

    @classmethod
    def take(cls, session: Session, model_id: str) -> "Snapshot":
        model = session.get(ModelRow, model_id)
        if model is None:
            raise LeaseLostError
        return cls(
            model=model,
            base=versions.get(session, model) if model.active_version else None,
            usable=batches.find(session, model, batches.USABLE),
            answers=labels.answers(session, model),
        )

    @property
    def learned(self) -> list[BatchRow]:
        return [batch for batch in self.usable if batch.learned_at is not None]

    def learner(self, lease: Lease, device: str, *, fresh: bool = False) -> GMAT:
        """The active version with the model's present settings, or an untrained model."""
        settings = self.model.settings.learning
        if fresh or self.base is None:
            learner = GMAT(settings, input=models.spec(self.model), device=device)
        else:
            learner = GMAT.from_bytes(lease.read(partial(versions.weights, version=self.base)), device=device)
            learner.settings = settings
        learner.next_id = max(learner.next_id, self.model.next_prototype)
        return learner


class Stored:
    """Batches as the library takes them: chunks that can be gone through again and again.

    A sample's id here is its place, so the library never sees the ids that users gave.
    """

    def __init__(
        self,
        lease: Lease,
        stored: Collection[BatchRow],
        changed: Mapping[Place, str | None],
        *,
        with_ids: bool = False,
    ) -> None:
        self._lease, self._batches, self._with_ids = lease, stored, with_ids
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
        ids = [str(Place(batch.id, row)) for row in rows] if self._with_ids else None
        return replace(chunk, labels=now, ids=ids, fair=batch.source != captures.NOVEL)


def require_usable(session: Session, model: ModelRow, used: Collection[BatchRow]) -> None:
    if not {batch.id for batch in used} <= {
        batch.id for batch in batches.find(session, model, batches.USABLE)
    }:
        raise StaleError


def as_ids(places: Collection[Place]) -> set[str]:
    return {str(place) for place in places}
