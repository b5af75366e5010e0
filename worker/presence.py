"""Tells the database that this worker is alive, busy or not."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from app.housekeeping import carrying_on
from app.store import workers
from app.store.database import Database


@contextmanager
def present(db: Database, queues: Sequence[str], device: str) -> Iterator[None]:
    name, leaving = workers.name_of(os.getpid()), threading.Event()

    def beat() -> None:
        while not leaving.is_set():
            with carrying_on("The worker's heartbeat"), db.write() as session:
                workers.beat(session, name, queues, device)
            leaving.wait(workers.BEAT_SECONDS)

    heart = threading.Thread(target=beat, name="presence", daemon=True)
    heart.start()
    try:
        yield
    finally:
        leaving.set()
        heart.join()
        with carrying_on("Signing off"), db.write() as session:
            workers.leave(session, name)
