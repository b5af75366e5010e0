"""The one function that runs a job, whether Celery delivered its id or the table was polled."""

import gc
import logging
import os
from contextlib import suppress

import torch

from gmat.errors import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs, workers
from gmat_app.store.database import Database, storage_error
from gmat_app.store.tables import JobRow
from gmat_worker import asking, learning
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
}


def run_job(db: Database, settings: ServiceSettings, job_id: str, device: str) -> bool:
    """False if the job is taken, over, or not next in line. A job's failure is recorded, not raised."""
    with db.write() as session:
        job = jobs.claim(session, job_id, workers.name_of(os.getpid()), settings.lease_seconds)
    if job is None:
        return False
    fields = {"job": job.id, "kind": job.kind, "attempt": job.attempts}
    log.info("Job started", extra={"fields": fields})
    with Lease(db, settings, job) as lease:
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
            _hand_back(db, job)
            raise
    if device != "cpu":  # hand the GPU's memory back, also what a failure's traceback still holds
        gc.collect()
        torch.cuda.empty_cache()
    return True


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
