"""Spreads a job's work over the workers that are free.

The job's own worker takes shards like any other, and waits only for those that another has in hand. So one
worker alone does them all, in this same code. The shards are planned from the data alone, and their results
are read in order, so the outcome doesn't depend on who did which.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sqlalchemy.orm import Session

from gmat import GMAT, GmatError
from gmat.records import Progress, Step
from gmat_app.store import jobs, models, shards, versions, workers
from gmat_app.store.shards import Plan
from gmat_app.store.tables import JobRow, ModelRow, ShardRow
from gmat_worker.lease import Lease, LeaseLostError, patiently

WAIT_SECONDS = 0.05


class Done(NamedTuple):
    store: Callable[[Session], object]  # runs in the transaction that ends the shard, and so at most once
    result: dict[str, Any] | None = None  # for the job's own worker


Kind = Callable[[Lease, GMAT, Plan], Done]
K = TypeVar("K", bound=Kind)

_KINDS: dict[str, Kind] = {}


def kind(work: K) -> K:
    """Make a function a kind of shard. It gets the version that `spread` was given."""
    _KINDS[work.__name__] = work
    return work


class ShardLease(Lease):
    def __init__(self, job: Lease, shard: ShardRow) -> None:
        super().__init__(job.db, job.settings, job.job)
        self.shard = shard

    def _renew(self, session: Session, news: dict[str, Any]) -> bool:
        return shards.renew(session, self.shard, self.settings.lease_seconds)

    @patiently
    def commit(self, done: Done) -> None:
        """Beside other shards' commits, but not beside an erasure or the job's end."""
        with self.db.write() as session:
            for table, key in ((ModelRow, self.job.model_id), (JobRow, self.job.id)):
                session.get(table, key, with_for_update={"read": True, "key_share": True})
            if not shards.finish(session, self.shard, done.result):
                raise LeaseLostError
            done.store(session)


class Hand:
    """One worker's part in one job. `lease` needn't be held: each shard is claimed by itself."""

    def __init__(self, lease: Lease, device: str) -> None:
        self._lease, self._device = lease, device
        self.learners: dict[int | None, GMAT] = {}

    @patiently
    def claim(self) -> ShardRow | None:
        lease, name = self._lease, workers.name_of(os.getpid())
        with lease.db.write() as session:
            return shards.claim(session, lease.job.id, name, lease.settings.lease_seconds)

    def work(self, shard: ShardRow) -> None:
        """An error that this raises is the job's."""
        with suppress(LeaseLostError), ShardLease(self._lease, shard) as lease:
            if shard.attempts > lease.settings.max_attempts:
                raise GmatError(jobs.worker_lost(shard.attempts - 1), code="worker_lost")
            try:
                lease.commit(_KINDS[shard.kind](lease, self._learner(lease, shard.version), Plan.of(shard)))
            except (KeyboardInterrupt, SystemExit):
                with lease.db.write() as session:
                    shards.hand_back(session, shard)
                raise

    def _learner(self, lease: Lease, number: int | None) -> GMAT:
        if number not in self.learners:
            self.learners[number] = load(lease, number, self._device)
        return self.learners[number]


def load(lease: Lease, number: int | None, device: str) -> GMAT:
    """A version of the job's model without its memory, or for None an untrained model."""

    def look(session: Session) -> tuple[ModelRow, bytes | None]:
        if (model := session.get(ModelRow, lease.job.model_id)) is None:
            raise LeaseLostError
        return model, versions.weights(session, versions.get(session, model, number)) if number else None

    model, data = lease.read(look)
    if data is None:
        return GMAT(input=models.spec(model), device=device)
    return GMAT.from_bytes(data, device=device).forget()


def spread(
    lease: Lease,
    work: Kind,
    learner: GMAT,
    version: int | None,
    plan: Callable[[], Sequence[Plan]],
    progress: Progress,
    stage: str,
) -> list[dict[str, Any]]:
    """Each shard's result, once all are done. A job that starts again keeps those that it had."""
    name, hand = work.__name__, Hand(lease, str(learner.device))
    hand.learners[version] = learner
    count = partial(lease.read, partial(shards.rows_done, job=lease.job, kind=name))
    progress(Step(fraction=0, stage=stage))
    if not count()[1]:
        if not (plans := plan()):
            return []
        lease.write(lambda session, _, job: shards.add(session, job, name, version, plans))
    shard = hand.claim()
    lease.invite()
    while True:
        if shard:
            hand.work(shard)
        done, total = count()
        if done == total:  # also if the job is over and has no shards left, which `write` finds out
            return lease.write(lambda session, _, job: shards.results(session, job, name))
        progress(Step(fraction=done / total, stage=stage))
        if (shard := hand.claim()) is None:
            time.sleep(WAIT_SECONDS)
