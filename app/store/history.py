"""Bounds the records of jobs and the audit. Versions and activations keep their own, and lose nothing."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, extract, func, select
from sqlalchemy.orm import Session

from gmat_app.settings import ServiceSettings
from gmat_app.store import models
from gmat_app.store.tables import AuditRow, JobRow, JobTotalRow, PickRow, now

DURATION_EDGES = (1, 5, 15, 60, 300, 900, 3600)  # seconds; stored totals follow them, so they can't change
ROWS_AT_ONCE = 1000  # keeps the transaction short; the next sweep takes more


def expired_audit(session: Session, settings: ServiceSettings) -> Sequence[str]:
    old = AuditRow.created_at < now() - timedelta(days=settings.audit_history_days)
    return session.scalars(select(AuditRow.id).where(old).limit(ROWS_AT_ONCE)).all()


def expired_jobs(session: Session, settings: ServiceSettings) -> Sequence[str]:
    old = JobRow.finished_at < now() - timedelta(days=settings.job_history_days)
    asking = select(PickRow.id).where(PickRow.job_id == JobRow.id, PickRow.open_until > now())
    return session.scalars(select(JobRow.id).where(old, ~asking.exists()).limit(ROWS_AT_ONCE)).all()


def forget_audit(session: Session, ids: Sequence[str]) -> None:
    session.execute(delete(AuditRow).where(AuditRow.id.in_(ids)))


def forget_jobs(session: Session, ids: Sequence[str]) -> None:
    """Their counts stay, since Prometheus takes a counter that falls for one that started again."""
    named = JobRow.id.in_(ids)
    # Locked before counting, so that a job which another process is forgetting isn't counted twice.
    for model_id in session.scalars(
        select(JobRow.model_id).where(named).distinct().order_by("model_id")
    ).all():
        models.lock(session, model_id)
    for more in list(_tally(session, named)):
        session.merge(_sum(more, session.get(JobTotalRow, _key(more))))
    session.execute(delete(JobRow).where(named))


def job_totals(session: Session) -> list[JobTotalRow]:
    """Of every job that has ended, forgotten or not, by model, kind and status."""
    totals = {_key(total): total for total in session.scalars(select(JobTotalRow))}
    for more in _tally(session, JobRow.finished_at.is_not(None)):
        totals[_key(more)] = _sum(more, totals.get(_key(more)))
    return list(totals.values())


def _tally(session: Session, which: ColumnElement[bool]) -> Iterator[JobTotalRow]:
    seconds: ColumnElement[float] | ColumnElement[int]
    if session.get_bind().dialect.name == "sqlite":
        seconds = (func.julianday(JobRow.finished_at) - func.julianday(JobRow.started_at)) * 86_400
    else:
        seconds = extract("epoch", JobRow.finished_at - JobRow.started_at)
    group = (JobRow.model_id, JobRow.kind, JobRow.status)
    buckets = (func.count().filter(seconds <= edge) for edge in DURATION_EDGES)
    query = select(*group, func.count(), func.sum(seconds), *buckets).where(which).group_by(*group)
    for model_id, kind, status, count, total, *within in session.execute(query):
        yield JobTotalRow(
            model_id=model_id, kind=kind, status=status, count=count, seconds=float(total or 0), within=within
        )


def _key(total: JobTotalRow) -> tuple[str, str, str]:
    return total.model_id, total.kind, total.status


def _sum(fresh: JobTotalRow, stored: JobTotalRow | None) -> JobTotalRow:
    if stored is not None:
        fresh.count += stored.count
        fresh.seconds += stored.seconds
        fresh.within = [a + b for a, b in zip(fresh.within, stored.within, strict=True)]
    return fresh
