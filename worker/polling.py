"""The worker that needs no broker: it polls the table of jobs."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from gmat_app.housekeeping import carrying_on
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs, workers
from gmat_app.store.database import Database
from gmat_worker.placing import Placing
from gmat_worker.presence import Presence
from gmat_worker.runner import run_job

POLL_SECONDS = 0.1
RETRY_SECONDS = 2


def run_next(db: Database, settings: ServiceSettings, queues: Sequence[str], device: str) -> bool:
    """Run the oldest job whose turn it is, or else help with one that has shards. False if there is none."""
    with db.read() as session:
        waiting = session.scalars(jobs.runnable(*queues)).all()
    return any(run_job(db, settings, job.id, device) for job in waiting)


def work(settings: ServiceSettings, queues: Sequence[str], device: str) -> None:
    """Until SIGTERM or Ctrl-C, which put a running job back in the queue."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    db = Database(settings)
    presence = Presence(db, workers.name_of(os.getpid()), queues, device)
    placing = Placing(db, settings)
    presence.start()
    placing.start()
    with suppress(KeyboardInterrupt):
        while True:
            pause: float = RETRY_SECONDS
            with carrying_on("Looking for a job"):
                pause = 0 if run_next(db, settings, queues, device) else POLL_SECONDS
            time.sleep(pause)
    placing.stop()
    presence.stop()
