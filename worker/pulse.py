"""Whether a Celery worker takes jobs: it is running one, or it listens to Redis with a free slot."""

import math
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import bootsteps

from gmat_worker.presence import LOOK_SECONDS

SILENT_SECONDS = 8  # longer than a reconnection to a Redis that is up


class Pulse:
    """Made before the fork. The parent listens, and its children run the jobs and send the heartbeat."""

    def __init__(self) -> None:
        self._last = multiprocessing.RawValue("d", -math.inf)  # shared by them all
        self._busy = False  # this process's own

    def takes_jobs(self) -> bool:
        if self._busy:
            self._last.value = time.monotonic()
        return bool(time.monotonic() - self._last.value < SILENT_SECONDS)

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def listener(self) -> type[bootsteps.StartStopStep]:
        """A step for Celery's consumer, whose timer runs only while it is connected and its loop turns."""
        last = self._last

        class Listening(bootsteps.StartStopStep):
            requires = ("celery.worker.consumer.tasks:Tasks",)
            timer: Any = None

            def start(self, consumer: Any) -> None:
                self.timer = consumer.timer.call_repeatedly(LOOK_SECONDS, self.look, (consumer,))

            def stop(self, _consumer: Any) -> None:
                if self.timer:
                    self.timer.cancel()

            def look(self, consumer: Any) -> None:
                if consumer.task_consumer and consumer.task_consumer.channel.qos.can_consume():
                    last.value = time.monotonic()

        return Listening
