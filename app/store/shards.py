"""Shards: the parts of a running job that any worker may take. Each has a lease of its own, as a job has."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, delete, func, insert, or_, select, update
from sqlalchemy.orm import Session

from gmat_app.store.tables import PRESENT, JobRow, ShardRow, now


class Piece(NamedTuple):
    """Consecutive samples of one chunk. All three numbers count from the start of the batch or file."""

    batch_id: str | None  # None for a scoring's file
    chunk: int
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def in_chunk(self) -> slice:
        return slice(self.start - self.chunk, self.stop - self.chunk)

    def cut(self, rows: int) -> Iterator["Piece"]:
        for start in range(self.start, self.stop, rows):
            yield self._replace(start=start, stop=min(start + rows, self.stop))


class Plan(NamedTuple):
    pieces: Sequence[Piece]  # what the shard is to work on
    context: Sequence[Piece] = ()  # what it has to read besides

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @classmethod
    def of(cls, shard: ShardRow) -> "Plan":
        return cls(*([Piece(*piece) for piece in pieces] for pieces in shard.plan))


def grouped(pieces: Iterable[Piece], rows: int) -> list[Plan]:
    """In order, with at most so many rows in each, unless one piece has more."""
    groups: list[list[Piece]] = []
    held = rows
    for piece in pieces:
        if (held := held + piece.rows) > rows:
            groups.append([])
            held = piece.rows
        groups[-1].append(piece)
    return list(map(Plan, groups))


def add(session: Session, job: JobRow, kind: str, version: int | None, plans: Sequence[Plan]) -> None:
    shared = {"job_id": job.id, "kind": kind, "version": version}
    rows = [
        shared | {"number": number, "rows": plan.rows, "plan": [list(map(list, part)) for part in plan]}
        for number, plan in enumerate(plans)
    ]
    if rows:
        session.execute(insert(ShardRow), rows)


def free() -> ColumnElement[bool]:
    """Neither done nor held by a living worker."""
    return and_(~ShardRow.is_done, or_(ShardRow.lease_until.is_(None), ShardRow.lease_until < PRESENT))


def claim(session: Session, job_id: str, worker: str, lease_seconds: float) -> ShardRow | None:
    query = select(ShardRow).where(ShardRow.job_id == job_id, free()).order_by(ShardRow.number).limit(1)
    if shard := session.scalar(query.with_for_update(skip_locked=True)):
        shard.worker, shard.attempts = worker, shard.attempts + 1
        shard.lease, shard.lease_until = secrets.token_hex(16), now() + timedelta(seconds=lease_seconds)
    return shard


def _held(claimed: ShardRow) -> tuple[ColumnElement[bool], ...]:
    key = ShardRow.job_id == claimed.job_id, ShardRow.kind == claimed.kind, ShardRow.number == claimed.number
    return *key, ShardRow.lease == claimed.lease


def _change(session: Session, claimed: ShardRow, **values: Any) -> bool:
    """False if the lease has passed to another worker, or the job is over."""
    change = update(ShardRow).where(*_held(claimed)).values(values).returning(ShardRow.number)
    return session.connection().scalar(change) is not None


def renew(session: Session, claimed: ShardRow, lease_seconds: float) -> bool:
    return _change(session, claimed, lease_until=now() + timedelta(seconds=lease_seconds))


def finish(session: Session, claimed: ShardRow, result: dict[str, Any] | None) -> bool:
    return _change(session, claimed, is_done=True, result=result, lease=None, lease_until=None)


def hand_back(session: Session, claimed: ShardRow) -> None:
    _change(session, claimed, attempts=claimed.attempts - 1, lease=None, lease_until=None)


def release(session: Session, job: JobRow) -> None:
    """Free whatever the job's own worker held when it died."""
    mine = update(ShardRow).filter_by(job_id=job.id, worker=job.worker)
    session.execute(mine.values(lease=None, lease_until=None))


def rows_done(session: Session, job: JobRow, kind: str) -> tuple[int, int]:
    """And the rows of all these shards."""
    sums = select(func.sum(ShardRow.rows).filter(ShardRow.is_done), func.sum(ShardRow.rows))
    done, total = session.execute(sums.where(ShardRow.job_id == job.id, ShardRow.kind == kind)).one()
    return int(done or 0), int(total or 0)


def results(session: Session, job: JobRow, kind: str) -> list[dict[str, Any]]:
    query = select(ShardRow.result).filter_by(job_id=job.id, kind=kind).order_by(ShardRow.number)
    return [result or {} for result in session.scalars(query)]


def clear(session: Session, job: JobRow) -> None:
    """A worker that is busy with one of them finds its lease lost."""
    session.execute(delete(ShardRow).filter_by(job_id=job.id))
