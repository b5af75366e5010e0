"""Follows a job to its end, with a progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gmat.client.errors import ApiError, JobError, UnreachableError
from gmat.client.replies import Job

OUTAGE_SECONDS = 120.0  # a job outlives a restart of the service, and so does the wait for it


def follow(job: Job, refresh: Callable[[str], Job], *, timeout: float | None, progress: bool | None) -> Job:
    started = answered = time.monotonic()
    with _display(progress) as show:
        show(job)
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
            show(job)
    if job.status == "failed":
        raise JobError(f"Job {job.id} failed: {job.error}", job=job)
    if job.status == "cancelled":
        raise JobError(f"Job {job.id} was cancelled.", job=job)
    return job


def _caption(job: Job) -> str:
    stage = {"queued": "waiting for a worker", "running": job.stage or "running"}.get(job.status, job.status)
    return f"{job.kind} {job.model}: {stage}"


@contextmanager
def _display(progress: bool | None) -> Iterator[Callable[[Job], None]]:
    """A bar where a person watches. Elsewhere nothing or, if progress was asked for, a line per tenth."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if progress is not False and (console.is_interactive or console.is_jupyter):
        caption = TextColumn("{task.description}", markup=False)
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), caption
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda job: bar.update(task, completed=job.progress, description=_caption(job))
        return

    shown = set()

    def line(job: Job) -> None:
        step = job.status, int(job.progress * 10)
        if progress and step not in shown:
            shown.add(step)
            print(f"{job.progress:4.0%} {_caption(job)}", file=sys.stderr, flush=True)

    yield line
