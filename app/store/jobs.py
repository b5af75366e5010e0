"""Jobs. The row is the truth: a broker carries only its id, and only the holder of its lease may write."""

import secrets
from datetime import timedelta
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, func, or_, select, update
from sqlalchemy.orm import Session, aliased, object_session

from gmat_app.refusals import BusyError, ConflictError, NotFoundError
from gmat_app.settings import ServiceSettings
from gmat_app.store import events, models, shards
from gmat_app.store.tables import UNFINISHED, JobRow, JobStatus, ModelRow, ShardRow, now

SCORING = "scoring"  # the one kind that changes nothing of its model, and so needn't wait its turn
IN_TURN = JobRow.kind != SCORING


def get(
    session: Session, job_id: str, *among: ColumnElement[bool], lock: bool = False
) -> tuple[JobRow, ModelRow]:
    query = select(JobRow).where(JobRow.id == job_id, *among)
    job = session.scalar(query.with_for_update() if lock else query)
    if job is None:
        message = f"There is no job {job_id[:64]!r}, or its record has expired. GET /v1/jobs lists them."
        raise NotFoundError(message, code="unknown_job")
    return job, session.get_one(ModelRow, job.model_id)


def unfinished(session: Session, model: ModelRow, *among: ColumnElement[bool]) -> int:
    query = select(func.count()).where(JobRow.model_id == model.id, JobRow.status.in_(UNFINISHED), *among)
    return session.scalar(query) or 0


def queued(session: Session) -> int:
    return session.scalar(select(func.count()).where(JobRow.status == JobStatus.QUEUED)) or 0


def earlier_try(session: Session, model: ModelRow, job: JobRow) -> JobRow | None:
    """The job that this one's idempotency key has submitted already."""
    if job.idempotency_key is None:
        return None
    earlier = session.scalar(select(JobRow).filter_by(model_id=model.id, idempotency_key=job.idempotency_key))
    if earlier and (earlier.kind, earlier.params) != (job.kind, job.params):
        message = f"This Idempotency-Key submitted another request, as job {earlier.id}. Use a new key."
        raise ConflictError(message, code="idempotency_key_reused")
    return earlier


def submit(session: Session, model: ModelRow, job: JobRow, settings: ServiceSettings) -> JobRow:
    if queued(session) >= settings.max_queued_jobs:
        message = f"The queue is at its limit of {settings.max_queued_jobs} jobs. Wait, or cancel some."
        raise BusyError(message, code="queue_full")
    job.model_id, job.queue = model.id, model.settings.queue
    session.add(job)
    session.flush()
    if job.kind == "update":
        model.last_update_at = job.created_at
    return job


def _is_due() -> ColumnElement[bool]:
    """Queued, and its turn has come: a model runs its jobs one at a time, in order."""
    other = aliased(JobRow)
    ahead = select(other.id).where(
        other.model_id == JobRow.model_id,
        other.kind != SCORING,
        or_(other.status == JobStatus.RUNNING, and_(other.status == JobStatus.QUEUED, other.id < JobRow.id)),
    )
    return and_(JobRow.status == JobStatus.QUEUED, or_(~IN_TURN, ~ahead.exists()))


@cache
def runnable(*queues: str) -> Select[JobRow]:
    """The jobs that a free worker can do something for: start them or, failing that, take their shards."""
    running = JobRow.status == JobStatus.RUNNING
    spare = select(ShardRow.number).where(ShardRow.job_id == JobRow.id, shards.free())
    among = select(JobRow).where(JobRow.queue.in_(queues)) if queues else select(JobRow)
    return among.where(or_(_is_due(), and_(running, spare.exists()))).order_by(running, JobRow.id)


def want_another(session: Session, job: JobRow) -> None:
    """Have the next dispatch send a message for it."""
    session.execute(update(JobRow).filter_by(id=job.id).values(published_at=None))


def claim(session: Session, job_id: str, worker: str, lease_seconds: float) -> JobRow | None:
    """None if the job is taken, over, or not next in line."""
    model_id = session.scalar(select(JobRow.model_id).filter_by(id=job_id, status=JobStatus.QUEUED))
    # The model's lock, not only the job's: two of its jobs could otherwise each find the other not running.
    if model_id is None or models.lock(session, model_id) is None:
        return None
    job = session.scalar(select(JobRow).where(JobRow.id == job_id, _is_due()).with_for_update(of=JobRow))
    if job is not None:
        job.status, job.stage, job.worker, job.started_at = JobStatus.RUNNING, "starting", worker, now()
        job.lease, job.lease_until = secrets.token_hex(16), now() + timedelta(seconds=lease_seconds)
        job.attempts += 1
    return job


def renew(session: Session, claimed: JobRow, lease_seconds: float, news: dict[str, Any]) -> bool:
    """False if the lease has passed to another worker, or the job was cancelled."""
    renewal = update(JobRow).filter_by(id=claimed.id, lease=claimed.lease).returning(JobRow.id)
    return (
        session.scalar(renewal.values(lease_until=now() + timedelta(seconds=lease_seconds), **news))
        is not None
    )


def hold(session: Session, claimed: JobRow) -> JobRow | None:
    """The job's row, locked, if this claim still has its lease."""
    return session.scalar(select(JobRow).filter_by(id=claimed.id, lease=claimed.lease).with_for_update())


def finish(job: JobRow, status: JobStatus) -> None:
    job.status, job.stage, job.finished_at, job.lease, job.lease_until = status, None, now(), None, None
    if status == JobStatus.SUCCEEDED:
        job.progress = 1.0
    shards.clear(_session_of(job), job)


def _session_of(job: JobRow) -> Session:
    session = object_session(job)
    assert session is not None
    return session


def fail(job: JobRow, code: str, message: str) -> None:
    """For a locked model. The event leaves the message out, since it may quote a sample."""
    finish(job, JobStatus.FAILED)
    job.error_code, job.error = code, message.encode(errors="replace").decode().replace("\0", "")
    session = _session_of(job)
    summary = f"The {job.kind} job {job.id} failed: {code.replace('_', ' ')}."
    data = {"job": job.id, "kind": job.kind, "error_code": code, "automatic": job.automatic}
    events.add(session, session.get_one(ModelRow, job.model_id), "job_failed", summary, data)


def requeue(job: JobRow) -> None:
    """Its shards stay, and other workers go on with those that they hold."""
    shards.release(_session_of(job), job)
    job.status, job.progress, job.stage, job.cycles = JobStatus.QUEUED, 0.0, None, None
    job.lease = job.lease_until = job.published_at = job.worker = None


def cancel(job: JobRow) -> None:
    """At once, even if it is running: its worker loses the lease, and stops when it next looks."""
    if job.status in UNFINISHED:
        finish(job, JobStatus.CANCELLED)
    elif job.status != JobStatus.CANCELLED:
        message = f"Job {job.id} has already {job.status}. To undo a version, activate the one before it."
        raise ConflictError(message, code="job_finished")


def lapsed() -> Select[JobRow]:
    return select(JobRow).where(JobRow.status == JobStatus.RUNNING, JobRow.lease_until < now())


def recover(session: Session, abandoned: Select[JobRow], max_attempts: int) -> None:
    """Give running jobs that have lost their worker another try, or fail them if that was their last."""
    # The join locks their models too. An event needs that lock, and waiting for it here can deadlock.
    for job in session.scalars(abandoned.join(ModelRow).with_for_update(skip_locked=True)).all():
        if job.attempts < max_attempts:
            requeue(job)
        else:
            fail(job, "worker_lost", worker_lost(job.attempts))


def worker_lost(attempts: int) -> str:
    return (
        f"Its worker died or stopped answering in each of {attempts} attempts. It may have run "
        "out of memory: see the worker's log, and give it more or learn fewer batches at once."
    )


def run_by(worker: str) -> Select[JobRow]:
    return select(JobRow).filter_by(status=JobStatus.RUNNING, worker=worker)
