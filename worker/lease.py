"""A worker's hold on one job: the heartbeat that keeps it, and the transactions that it guards."""

import threading
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from sqlalchemy.orm import Session
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from gmat.errors import GmatError
from gmat.records import Cycle, Progress, Step
from gmat_app.housekeeping import carrying_on
from gmat_app.refusals import UnavailableError
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs, models
from gmat_app.store.database import Database, storage_error
from gmat_app.store.tables import JobRow, ModelRow

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

BEAT_SECONDS = 0.5
RETRY_SECONDS = 0.5
PATIENCE_SECONDS = 300  # with a database that doesn't answer


def patiently(method: F) -> F:
    """Outlast a restart of the database rather than throw the work away."""
    is_down = retry_if_exception(lambda error: isinstance(storage_error(error), UnavailableError))
    wait, stop = wait_fixed(RETRY_SECONDS), stop_after_delay(PATIENCE_SECONDS)
    return cast(F, retry(retry=is_down, wait=wait, stop=stop, reraise=True)(method))  # keeps its generics


class LeaseLostError(Exception):
    """The job was cancelled, or given to another worker."""


class Lease:
    def __init__(
        self, db: Database, settings: ServiceSettings, job: JobRow, dispatch: Callable[[], None] | None = None
    ) -> None:
        """`dispatch` tells the broker's workers of the jobs that want one."""
        self.db, self.settings, self.job, self._dispatch = db, settings, job, dispatch
        self._deadline = time.monotonic() + settings.job_timeout_seconds
        self._fraction, self._stage = 0.0, job.stage
        self._cycles: list[Cycle] = []
        self._lost = False
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._heart.join()

    def check(self) -> None:
        """Raise if the job should stop."""
        if self._lost:
            raise LeaseLostError
        if time.monotonic() > self._deadline:
            raise GmatError(
                f"The job passed its limit of {self.settings.job_timeout_seconds:g} seconds. "
                "Learn fewer batches at once, or raise GMAT_JOB_TIMEOUT_SECONDS.",
                code="timed_out",
            )

    def progress(self, start: float = 0.0, end: float = 1.0) -> Progress:
        """The library's callback, for a run that fills this part of the job."""

        def report(step: Step) -> None:
            self.check()
            # The last hundredth is the commit.
            self._fraction = max(self._fraction, min(start + (end - start) * step.fraction, 0.99))
            self._stage = step.stage
            if step.cycle is not None:
                self._cycles.append(step.cycle)

        return report

    @patiently
    def read(self, look: Callable[[Session], T]) -> T:
        self.check()
        with self.db.read() as session:
            return look(session)

    @patiently
    def write(self, change: Callable[[Session, ModelRow, JobRow], T]) -> T:
        """One transaction with the model and the job locked, which only the lease's holder gets."""
        with self.db.write() as session:
            model = models.lock(session, self.job.model_id)
            job = jobs.hold(session, self.job)
            if model is None or job is None:
                raise LeaseLostError
            return change(session, model, job)

    def invite(self) -> None:
        """Ask one more worker to help, if the job has shards to spare. Each that comes asks the next."""
        if self._dispatch:
            with carrying_on("Inviting a worker"):
                with self.db.write() as session:
                    jobs.want_another(session, self.job)
                self._dispatch()

    def _renew(self, session: Session, news: dict[str, Any]) -> bool:
        return jobs.renew(session, self.job, self.settings.lease_seconds, news)

    def _beat(self) -> None:
        written = 0
        while not self._ended.wait(BEAT_SECONDS) and not self._lost:
            if time.monotonic() > self._deadline + self.settings.lease_seconds:
                return  # stuck where no check is made: let the lease lapse
            cycles = self._cycles[:]
            news: dict[str, Any] = {"progress": self._fraction, "stage": self._stage}
            if len(cycles) > written:
                news["cycles"] = [cycle.model_dump(mode="json") for cycle in cycles]
            with carrying_on("The heartbeat"):
                with self.db.write() as session:
                    self._lost = not self._renew(session, news)
                written = len(cycles)
