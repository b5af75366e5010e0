"""The jobs that single out samples for a person: queries and doubts."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from gmat.records import Doubt, Query
from gmat_app.store import jobs, picks
from gmat_app.store.samples import Place
from gmat_app.store.tables import JobRow, JobStatus, ModelRow, now
from gmat_worker.lease import Lease
from gmat_worker.snapshot import Snapshot, Stock, Stored, as_ids, take_all

MAX_DOUBTS = 1000


def queries(lease: Lease, device: str) -> None:
    def look(session: Session) -> tuple[Snapshot, Stock, set[Place]]:
        snapshot, stock = take_all(session, lease)
        waiting = session.scalars(picks.open_queries(snapshot.model))
        return snapshot, stock, set(filter(None, map(picks.place_of, waiting)))

    snapshot, stock, handed_out = lease.read(look)
    chosen: list[Query] = []
    if stock.usable:
        chosen = snapshot.learner(lease, device, reading=stock.usable).query(
            Stored(lease, stock.usable, stock.answers.labels),
            lease.job.params["budget"],
            strategy=lease.job.params["strategy"],
            exclude=as_ids(handed_out | stock.answers.skipped),
            irrelevant=as_ids(stock.answers.irrelevant),
            progress=lease.progress(),
        )
    _commit(lease, snapshot, stock, chosen, now() + timedelta(seconds=lease.settings.query_hold_seconds))


def doubts(lease: Lease, device: str) -> None:
    snapshot, stock = lease.read(lambda session: take_all(session, lease))
    doubted: list[Doubt] = []
    if stock.usable:
        doubted = snapshot.learner(lease, device, reading=stock.usable).doubts(
            Stored(lease, stock.usable, stock.answers.labels), kept=as_ids(stock.answers.kept)
        )
    _commit(lease, snapshot, stock, doubted[:MAX_DOUBTS], None)


def _commit(
    lease: Lease,
    snapshot: Snapshot,
    stock: Stock,
    found: Sequence[Query | Doubt],
    open_until: datetime | None,
) -> None:
    def store(session: Session, model: ModelRow, job: JobRow) -> None:
        snapshot.require_usable(session, stock.usable)
        picks.add(session, job, found, open_until=open_until)
        job.result = {"count": len(found), "based_on": snapshot.model.active_version}
        jobs.finish(job, JobStatus.SUCCEEDED)

    lease.write(store)
