"""Scoring: a request is parsed once, answered by a loaded version, and never touches the database."""

import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from gmat_app.metrics.instruments import Instruments
from gmat_app.serving import inference, routes
from gmat_app.serving.capture import CaptureBuffer
from gmat_app.serving.direct import add_shortcut
from gmat_app.serving.engine import Engine
from gmat_app.serving.recording import Recorder
from gmat_app.serving.registry import Registry
from gmat_app.store.database import storage_error

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
FLUSH_SECONDS = 1.0
RECORD_SECONDS = 0.25
LOADERS = 4  # so that one slow load holds up no other model's swap


def install(app: FastAPI) -> None:
    state = app.state
    state.instruments = Instruments()
    state.registry = Registry(state.db, state.settings.model_memory_bytes, state.instruments)
    state.capture = CaptureBuffer(state.db, state.instruments)
    state.recorder = Recorder(state.db)
    state.engine = Engine(state.settings, state.registry, state.capture, state.recorder, state.instruments)
    routes.install(app)
    inference.install(app)
    add_shortcut(app)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Follows the database and flushes captured and recorded samples, in threads."""
    registry: Registry = app.state.registry
    stop = threading.Event()
    loaders = ThreadPoolExecutor(LOADERS, "gmat-loader")
    loading: dict[str, Future[None]] = {}

    def follow() -> None:
        for name in [name for name, load in loading.items() if load.done()]:
            del loading[name]
        for name in registry.poll():
            if name not in loading:
                loading[name] = loaders.submit(registry.refresh, name)

    def repeat(seconds: float, task: Callable[[], None]) -> None:
        while not stop.wait(seconds):
            _attempt(task)

    threads = [
        threading.Thread(target=repeat, args=job, daemon=True)
        for job in (
            (POLL_SECONDS, follow),
            (FLUSH_SECONDS, app.state.capture.flush),
            (RECORD_SECONDS, app.state.recorder.flush),
        )
    ]

    def finish() -> None:
        stop.set()
        for thread in threads:
            thread.join()
        loaders.shutdown(cancel_futures=True)
        app.state.recorder.flush()
        app.state.capture.flush()

    # Requests are the unit of parallel work. BLAS threads would only spin against them and the worker.
    with threadpool_limits(1, "blas"):
        await anyio.to_thread.run_sync(_attempt, follow)
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(finish)


def _attempt(task: Callable[[], None]) -> None:
    try:
        task()
    except Exception as error:
        if not storage_error(error):  # an outage shows in /readyz and the metrics, without a flood of lines
            log.exception("A background task of scoring failed")
