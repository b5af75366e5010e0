"""Keeps the embedded worker running for as long as the server does."""

import logging
import os
import subprocess
import sys
import threading
from typing import Self

from gmat_app.housekeeping import carrying_on
from gmat_app.settings import ServiceSettings
from gmat_app.store import jobs, workers
from gmat_app.store.database import Database

log = logging.getLogger(__name__)

RESTART_SECONDS = 1
STOP_SECONDS = 5
LOOK_SECONDS = 0.2


class Supervisor:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, name="supervisor")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_running(self) -> None:
        while True:
            with carrying_on("Running the worker"):
                self._run_one()
            if self._stopping.wait(RESTART_SECONDS):
                return

    def _run_one(self) -> None:
        # It stops when its standard input closes, which happens even if this process is killed.
        # In a group of its own, it doesn't see the Ctrl-C that is meant for the server.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "gmat_worker", "--embedded"],
            stdin=subprocess.PIPE,
            env=os.environ | self._settings.environment(),
            process_group=0,
        ) as worker:
            while worker.poll() is None and not self._stopping.wait(LOOK_SECONDS):
                pass
            if self._stopping.is_set():
                worker.terminate()
                try:
                    worker.wait(STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    worker.kill()
            else:
                log.warning("The worker ended with status %s. Starting another.", worker.returncode)
        if worker.returncode:
            self._recover(workers.name_of(worker.pid))

    def _recover(self, name: str) -> None:
        """A worker that is known to be dead needn't have its lease waited out."""
        db = Database(self._settings)
        try:
            with db.write() as session:
                jobs.recover(session, jobs.run_by(name), self._settings.max_attempts)
                workers.leave(session, name)
        finally:
            db.close()
