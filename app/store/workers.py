"""Which workers are alive."""

import socket
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from gmat_app.store.tables import WorkerRow, now

BEAT_SECONDS = 5
ALIVE = timedelta(seconds=6 * BEAT_SECONDS)
REMEMBERED = timedelta(days=1)


def name_of(pid: int | str) -> str:
    return f"{socket.gethostname()}:{pid}"


def beat(session: Session, name: str, queues: Sequence[str], device: str) -> None:
    session.merge(WorkerRow(name=name, queues=list(queues), device=device, seen_at=now()))
    session.execute(delete(WorkerRow).where(WorkerRow.seen_at < now() - REMEMBERED))


def leave(session: Session, name: str) -> None:
    session.execute(delete(WorkerRow).filter_by(name=name))


def alive(session: Session) -> Sequence[WorkerRow]:
    return session.scalars(
        select(WorkerRow).where(WorkerRow.seen_at > now() - ALIVE).order_by(WorkerRow.name)
    ).all()
