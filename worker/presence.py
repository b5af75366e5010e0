"""Tells the database that a worker is alive, busy or not."""

import threading
from collections.abc import Sequence

from gmat_app.housekeeping import carrying_on
from gmat_app.store import workers
from gmat_app.store.database import Database


class Presence(threading.Thread):
    def __init__(self, db: Database, name: str, queues: Sequence[str], device: str) -> None:
        super().__init__(name=name, daemon=True)
        self._db, self._queues, self._device = db, queues, device
        self._leaving = threading.Event()

    def run(self) -> None:
        while not self._leaving.is_set():
            with carrying_on("The worker's heartbeat"), self._db.write() as session:
                workers.beat(session, self.name, self._queues, self._device)
            self._leaving.wait(workers.BEAT_SECONDS)

    def stop(self) -> None:
        self._leaving.set()
        self.join()
        sign_off(self._db, self.name)


def sign_off(db: Database, name: str) -> None:
    with carrying_on("Signing off"), db.write() as session:
        workers.leave(session, name)
