"""Follows a job to its end, with a progress bar."""

import time
from collections.abc import Callable

from gmat.client.errors import ApiError, JobError, UnreachableError
from gmat.client.progress import bar
from gmat.client.replies import Job

OUTAGE_SECONDS = 120.0  # a job outlives a restart of the service, and so does the wait for it


def follow(job: Job, refresh: Callable[[str], Job], *, timeout: float | None, progress: bool | None) -> Job:
    started = answered = time.monotonic()
    with bar(progress) as show:
        show(job.progress, _caption(job), job.status)
        while job.status in ("queued", "running"):
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise JobError(
                    f"Job {job.id} is still {job.status} after {timeout:g} s. It goes on.", job=job
                )
            time.sleep(min(1.0, 0.05 + waited / 20))
            try:
                job, answered = refresh(job.id), time.monotonic()
            except (UnreachableError, ApiError) as error:
                lasting = isinstance(error, ApiError) and error.status < 500 and error.status != 429
                if lasting or time.monotonic() - answered > OUTAGE_SECONDS:
                    raise
            show(job.progress, _caption(job), job.status)
    if job.status == "failed":
        raise JobError(f"Job {job.id} failed: {job.error}", job=job)
    if job.status == "cancelled":
        raise JobError(f"Job {job.id} was cancelled.", job=job)
    return job


def _caption(job: Job) -> str:
    stage = {"queued": "waiting for a worker", "running": job.stage or "running"}.get(job.status, job.status)
    return f"{job.kind} {job.model}: {stage}"
