"""The jobs that single out samples for a person: queries and doubts."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from gmat.records import Doubt, Query
from gmat_app.store import jobs, picks
from gmat_app.store.samples import Place
from gmat_app.store.tables import JobRow, JobStatus, ModelRow, now
from gmat_worker.lease import Lease
from gmat_worker.snapshot import Snapshot, Stored, as_ids, require_usable

MAX_DOUBTS = 1000


def queries(lease: Lease, device: str) -> None:
    def look(session: Session) -> tuple[Snapshot, set[Place]]:
        snapshot = Snapshot.take(session, lease.job.model_id)
        waiting = session.scalars(picks.open_queries(snapshot.model))
        return snapshot, set(filter(None, map(picks.place_of, waiting)))

    snapshot, handed_out = lease.read(look)
    chosen: list[Query] = []
    if snapshot.usable:
        chosen = snapshot.learner(lease, device).query(
            Stored(lease, snapshot.usable, snapshot.answers.labels, with_ids=True),
            lease.job.params["budget"],
            strategy=lease.job.params["strategy"],
            exclude=as_ids(handed_out | snapshot.answers.skipped),
            irrelevant=as_ids(snapshot.answers.irrelevant),
            progress=lease.progress(),
        )
    _commit(lease, snapshot, chosen, now() + timedelta(seconds=lease.settings.query_hold_seconds))


def doubts(lease: Lease, device: str) -> None:
    snapshot = lease.read(lambda session: Snapshot.take(session, lease.job.model_id))
    pool = Stored(lease, snapshot.usable, snapshot.answers.labels, with_ids=True)
    doubted = snapshot.learner(lease, device).doubts(pool) if snapshot.usable else []
    _commit(lease, snapshot, doubted[:MAX_DOUBTS], None)


def _commit(
    lease: Lease, snapshot: Snapshot, found: Sequence[Query | Doubt], open_until: datetime | None
) -> None:
    def store(session: Session, model: ModelRow, job: JobRow) -> None:
        require_usable(session, model, snapshot.usable)
        picks.add(session, job, found, open_until=open_until)
        job.result = {"count": len(found), "based_on": snapshot.model.active_version}
        jobs.finish(job, JobStatus.SUCCEEDED)

    lease.write(store)
