"""The one function that runs a job, whether Celery delivered its id or the table was polled."""

import gc
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from gmat.errors import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs, models, workers
from gmat_app.store import shards as stored_shards
from gmat_app.store.database import Database, storage_error
from gmat_app.store.tables import JobRow, JobStatus, ShardRow
from gmat_worker import asking, learning, scoring, shards
from gmat_worker.lease import Lease, LeaseLostError
from gmat_worker.snapshot import StaleError

log = logging.getLogger(__name__)

KINDS = {
    "train": learning.train,
    "update": learning.update,
    "grow": learning.grow,
    "merge": learning.merge,
    "queries": asking.queries,
    "doubts": asking.doubts,
    jobs.SCORING: scoring.scoring,
}
TURN_SECONDS = 10  # of help with another worker's job, after which the jobs that wait come first


def run_job(
    db: Database,
    settings: ServiceSettings,
    job_id: str,
    device: str,
    dispatch: Callable[[], None] | None = None,
) -> bool:
    """Run it, or help the worker that does; False if neither is needed. A failure is only recorded."""
    with db.write() as session:
        claimed = jobs.claim(session, job_id, workers.name_of(os.getpid()), settings.lease_seconds)
        job = claimed or session.get(JobRow, job_id)
    if job is None or job.status != JobStatus.RUNNING:
        return False
    lease = Lease(db, settings, job, dispatch)
    worked = _lead(lease, device) if claimed else _help(lease, device)
    if worked and device != "cpu":  # hand the GPU's memory back, also what a failure's traceback still holds
        gc.collect()
        torch.cuda.empty_cache()
    return worked


def _lead(lease: Lease, device: str) -> bool:
    job = lease.job
    fields = {"job": job.id, "kind": job.kind, "attempt": job.attempts}
    log.info("Job started", extra={"fields": fields})
    with lease:
        try:
            _run(lease, device)
            log.info("Job succeeded", extra={"fields": fields})
        except LeaseLostError:
            log.info("Job dropped: it was cancelled, or given to another worker", extra={"fields": fields})
        except Exception as error:
            known = _explain(error, device)
            log.error("Job failed", exc_info=error, extra={"fields": fields | {"code": known.code}})
            with suppress(LeaseLostError):
                lease.write(lambda _session, _model, row: jobs.fail(row, known.code, str(known)))
        except (KeyboardInterrupt, SystemExit):
            _hand_back(lease.db, job)
            raise
    return True


def _help(lease: Lease, device: str) -> bool:
    """The lease is another worker's, so it only says which job is meant."""
    hand, deadline, count = shards.Hand(lease, device), time.monotonic() + TURN_SECONDS, 0
    while time.monotonic() < deadline and (shard := hand.claim()):
        if (count := count + 1) == 1:
            lease.invite()
        try:
            hand.work(shard)
        except Exception as error:
            known = _explain(error, device)
            log.error(
                "Job failed", exc_info=error, extra={"fields": {"job": lease.job.id, "code": known.code}}
            )
            _fail(lease, shard, known)
    if count:
        log.info("Helped with a job", extra={"fields": {"job": lease.job.id, "shards": count}})
    return count > 0


def _fail(lease: Lease, shard: ShardRow, error: GmatError) -> None:
    with lease.db.write() as session:
        models.lock(session, lease.job.model_id)
        job = session.get(JobRow, lease.job.id, with_for_update=True)
        if job and stored_shards.finish(session, shard, None):
            jobs.fail(job, error.code, str(error))


def _run(lease: Lease, device: str) -> None:
    while True:
        with suppress(StaleError):
            return KINDS[lease.job.kind](lease, device)


def _hand_back(db: Database, claimed: JobRow) -> None:
    """A worker that is told to stop doesn't cost the job an attempt."""
    with db.write() as session:
        if job := jobs.hold(session, claimed):
            jobs.requeue(job)
            job.attempts -= 1


def _explain(error: Exception, device: str) -> GmatError:
    if isinstance(error, GmatError):
        return error
    # On the CPU, torch reports a failed allocation as a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
        return GmatError(
            f"The worker ran out of memory on {device}. Learn fewer batches at once, or use a larger worker.",
            code="out_of_memory",
        )
    return storage_error(error) or GmatError(
        f"The job failed with {type(error).__name__}. The worker's log has the details, under the job's id.",
        code="internal_error",
    )
