"""Empties the outbox. Every API process runs one, with a task for each webhook that has deliveries due."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import anyio
from sqlalchemy.orm import Session

from gmat_app.housekeeping import carrying_on, repeat
from gmat_app.metrics.instruments import Instruments
from gmat_app.settings import ServiceSettings
from gmat_app.store import deliveries
from gmat_app.store.database import Database
from gmat_app.store.deliveries import Attempt
from gmat_app.store.tables import DeliveryRow, DeliveryStatus
from gmat_app.webhooks.hosts import Hosts
from gmat_app.webhooks.posting import Poster

log = logging.getLogger(__name__)

T = TypeVar("T")

POLL_SECONDS = 0.5


class Dispatcher:
    def __init__(self, db: Database, settings: ServiceSettings, instruments: Instruments) -> None:
        self.poster = Poster(Hosts(settings.webhook_hosts), settings.webhook_timeout_seconds)
        self.claim_seconds = settings.webhook_timeout_seconds + settings.lease_seconds
        self._db, self._attempts = db, instruments.webhook_attempts
        # No thread, connection or lock is held while a receiver is waited for.
        self._thread = anyio.CapacityLimiter(1)
        self._draining: set[str] = set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:

            async def look() -> None:
                for webhook_id in await self._with_work() - self._draining:
                    self._draining.add(webhook_id)
                    tasks.start_soon(self._drain, webhook_id)

            await repeat("Looking for deliveries", look, POLL_SECONDS)

    async def send(self, attempt: Attempt) -> DeliveryRow | None:
        """Make a claimed attempt, and record how it went."""
        started = time.monotonic()
        outcome = await self.poster.post(attempt.message)
        seconds = time.monotonic() - started
        self._attempts.labels("failed" if outcome.error else "delivered").inc()
        delivery = await self._write(lambda session: deliveries.record(session, attempt, outcome, seconds))
        if delivery and delivery.event_id and delivery.status == DeliveryStatus.FAILED:
            fields = {"webhook": delivery.webhook_id, "event": delivery.event_id}
            log.warning("A delivery was given up", extra={"fields": fields})
        return delivery

    async def _drain(self, webhook_id: str) -> None:
        """Until the first failure, so that a dead receiver costs one attempt a poll, whatever its backlog."""
        claim = partial(deliveries.claim_next, webhook_id=webhook_id, seconds=self.claim_seconds)
        with carrying_on("Delivering to a webhook"):
            while attempt := await self._write(claim):
                delivery = await self.send(attempt)
                if delivery is None or delivery.status != DeliveryStatus.DELIVERED:
                    break
        self._draining.discard(webhook_id)

    async def _with_work(self) -> set[str]:
        def read() -> set[str]:
            with self._db.read() as session:
                return set(deliveries.webhooks_with_work(session))

        return await anyio.to_thread.run_sync(read, limiter=self._thread)

    async def _write(self, change: Callable[[Session], T]) -> T:
        def write() -> T:
            with self._db.write() as session:
                return change(session)

        return await anyio.to_thread.run_sync(write, limiter=self._thread)
