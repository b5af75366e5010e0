"""Tells the database that a worker takes jobs, busy or not."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from gmat_app.housekeeping import carrying_on
from gmat_app.store import workers
from gmat_app.store.database import Database

LOOK_SECONDS = 0.5


class Presence(threading.Thread):
    """Beats while `takes_jobs`, and signs off for as long as it doesn't."""

    def __init__(
        self,
        db: Database,
        name: str,
        queues: Sequence[str],
        device: str,
        takes_jobs: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._db, self._queues, self._device, self._takes_jobs = db, queues, device, takes_jobs
        self._leaving = threading.Event()

    def run(self) -> None:
        last_beat = -math.inf
        while not self._leaving.is_set():
            if not self._takes_jobs():
                if last_beat > -math.inf:
                    sign_off(self._db, self.name)
                last_beat = -math.inf
            elif time.monotonic() - last_beat >= workers.BEAT_SECONDS:
                last_beat = time.monotonic()
                with carrying_on("The worker's heartbeat"), self._db.write() as session:
                    workers.beat(session, self.name, self._queues, self._device)
            self._leaving.wait(LOOK_SECONDS)

    def stop(self) -> None:
        self._leaving.set()
        self.join()
        sign_off(self._db, self.name)


def sign_off(db: Database, name: str) -> None:
    with carrying_on("Signing off"), db.write() as session:
        workers.leave(session, name)
