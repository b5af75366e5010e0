"""The sweep that every API process runs. Its steps lock what they change, so several may run at once."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import anyio

from gmat_app.settings import ServiceSettings
from gmat_app.store import chores, history, jobs, models, scorings, upkeep
from gmat_app.store.database import Database, storage_error

if TYPE_CHECKING:
    from gmat_app.broker import Broker

log = logging.getLogger(__name__)


def sweep(db: Database, broker: "Broker | None", settings: ServiceSettings) -> None:
    # Each step looks before it writes, since SQLite has one writer at a time.
    with db.read() as session:
        any_lapsed = session.scalar(jobs.lapsed().limit(1)) is not None
        with_chores = [model.id for model in chores.candidates(session) if upkeep.due(session, model)]
        old = history.expired(session, settings)
        stale = scorings.stale(session, settings)
    if any_lapsed:
        with carrying_on("Recovering jobs"), db.write() as session:
            jobs.recover(session, jobs.lapsed(), settings.max_attempts)
    for model_id in with_chores:
        with carrying_on("A model's upkeep"), db.write() as session:
            if model := models.lock(session, model_id):
                upkeep.perform(session, model, settings)
    if old:
        with carrying_on("Forgetting old records"), db.write() as session:
            history.forget(session, old)
    if stale:
        with carrying_on("Erasing scorings"), db.write() as session:
            scorings.forget(session, stale)
    if broker:
        broker.dispatch(db)
    if db.scrub_due:
        db.scrub()


async def repeat(name: str, step: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        with carrying_on(name):
            await step()
        await anyio.sleep(seconds)


@contextmanager
def carrying_on(name: str) -> Iterator[None]:
    """Log a failure of work that will be tried again."""
    try:
        yield
    except Exception as error:
        if known := storage_error(error):
            log.warning("%s failed: %s", name, known)
        else:
            log.exception("%s failed", name)
