"""Puts the API together. The database must be migrated first, as `gmat_app.server` does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from fastapi import FastAPI

from gmat_app import console, errors, housekeeping, metrics, serving
from gmat_app.atlas import Atlas
from gmat_app.auth import REFRESH_SECONDS, Keyring
from gmat_app.broker import Broker
from gmat_app.logs import RequestLog
from gmat_app.routes import (
    activity,
    batches,
    captures,
    events,
    health,
    jobs,
    keys,
    labels,
    losses,
    members,
    models,
    prototypes,
    scorings,
    signals,
    versions,
    webhooks,
)
from gmat_app.settings import ServiceSettings
from gmat_app.store.database import Database
from gmat_app.uploads import Uploads
from gmat_app.webhooks.dispatcher import Dispatcher


class Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = errors.Problem.model_json_schema()
        return document


def create_app(settings: ServiceSettings | None = None) -> FastAPI:
    settings = settings or ServiceSettings()
    app = Service(
        title="gmat",
        summary="Learns what kinds of data a stream holds, and says when a sample is new.",
        version=version("gmat-service"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI would look for an OpenTelemetry provider on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    state = app.state
    state.settings = settings
    state.db = Database(settings)
    state.keyring = Keyring(state.db, settings.ensure_admin_key(), settings.key_grace_seconds)
    state.broker = Broker(settings.broker_url) if settings.broker_url else None
    state.uploads = Uploads(settings)
    state.atlas = Atlas(state.db)
    state.routes_in_flight = 0

    errors.install(app)
    serving.install(app)  # first, as routes are tried in order
    state.dispatcher = Dispatcher(state.db, settings, state.instruments)
    for feature in (
        models,
        batches,
        jobs,
        scorings,
        versions,
        prototypes,
        activity,
        members,
        labels,
        losses,
        captures,
        signals,
        events,
        webhooks,
        keys,
        health,
    ):
        app.router.routes += feature.router.routes  # `include_router` would build each route a second time
    app.router.routes += health.probes.routes
    console.install(app)
    metrics.install(app)
    app.add_middleware(RequestLog, enabled=settings.access_log, count=state.instruments.count_request)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state = app.state
    sweep = partial(housekeeping.sweep, state.db, state.broker, state.settings)
    in_a_thread = partial(anyio.to_thread.run_sync, sweep, limiter=anyio.CapacityLimiter(1))
    try:
        async with serving.lifespan(app), anyio.create_task_group() as tasks:
            tasks.start_soon(housekeeping.repeat, "Reading the keys", state.keyring.refresh, REFRESH_SECONDS)
            tasks.start_soon(housekeeping.repeat, "The sweep", in_a_thread, state.settings.sweep_seconds)
            tasks.start_soon(state.dispatcher.run)
            yield
            tasks.cancel_scope.cancel()
    finally:
        if state.broker:
            state.broker.close()
        state.db.close()
