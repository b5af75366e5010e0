"""Prometheus metrics. They name models, routes and prototype ids: never a sample, a label or a name."""

import os
from dataclasses import dataclass
from pathlib import Path

import anyio
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.samples import Sample
from sqlalchemy.exc import SQLAlchemyError

from gmat_app.auth import Caller, authorize, bearer
from gmat_app.metrics import stored
from gmat_app.metrics.instruments import Instruments
from gmat_app.store.database import Database

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
DATABASE_SECONDS = 4  # a scrape that times out loses every figure, so it gives up on the database sooner


def prepare(directory: Path) -> None:
    """Have the processes started from now on share their counts through this empty directory."""
    os.environ[SHARED_DIRECTORY] = str(directory)


def install(app: FastAPI) -> None:
    """Call after `gmat_app.serving.install`, whose instruments this exposes."""
    instruments: Instruments = app.state.instruments
    readers = anyio.CapacityLimiter(2)

    @app.get(
        "/metrics", tags=["Health"], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def metrics(request: Request) -> Response:
        """For Prometheus. Open, unless `GMAT_METRICS_NEED_KEY`. A limited key gets only its models'."""
        if app.state.settings.metrics_need_key:
            await authorize(request.scope, "read", narrows=True)
        caller = request.scope.get("gmat.caller") or app.state.keyring.known(bearer(request.scope))
        figures = None
        with anyio.move_on_after(DATABASE_SECONDS):
            figures = await anyio.to_thread.run_sync(
                _read, app.state.db, abandon_on_cancel=True, limiter=readers
            )
        text = await anyio.to_thread.run_sync(_render, instruments, figures, caller, limiter=readers)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Families:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _read(db: Database) -> list[Metric] | None:
    try:
        with db.read() as session:
            return stored.read(session)
    except SQLAlchemyError:
        return None


def _render(instruments: Instruments, figures: list[Metric] | None, caller: Caller | None) -> bytes:
    shared = SHARED_DIRECTORY in os.environ
    counted = list((MultiProcessCollector(None) if shared else instruments.registry).collect())
    models = {sample.labels.get("model") for family in figures or () for sample in family.samples}
    prototypes = {name: set(tally.series) for name, tally in instruments.tallies.copy().items()}

    def is_current(sample: Sample) -> bool:
        """Counters outlive deleted models and retired prototypes, and can't be removed from shared files."""
        model, prototype = sample.labels.get("model"), sample.labels.get("prototype")
        return not (
            sample.name.endswith("_created")
            or (model and figures and model not in models)
            or (model and prototype and prototype not in prototypes.get(model, ()))
        )

    for family in counted:
        family.samples = list(filter(is_current, family.samples))
    up = GaugeMetricFamily("gmat_database_up", "1 if the database answered this scrape.", figures is not None)
    families = [*counted, up, *(figures or ())]
    if caller and caller.models is not None:
        for family in families:
            family.samples = [each for each in family.samples if each.labels.get("model") in caller.models]
    return generate_latest(_Families(families))
