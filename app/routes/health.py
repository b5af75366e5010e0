"""Whether the service and its workers are up."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request
from sqlalchemy import select

from gmat_app.errors import PROBLEMS
from gmat_app.routes.common import ADMIN, Context, Page, Reply, new_router
from gmat_app.store import workers
from gmat_app.store.tables import ModelRow

probes = APIRouter(tags=["Health"], responses={"5XX": PROBLEMS["5XX"]})
router = new_router("Health")


class Health(Reply):
    status: Literal["ok"] = "ok"


class Worker(Reply):
    name: str
    queues: list[str]
    device: str
    seen_at: datetime


@probes.get("/healthz")
async def check_alive() -> Health:
    """The process answers."""
    return Health()


@probes.get("/readyz")
def check_ready(request: Request) -> Health:
    """The database answers too."""
    with request.app.state.db.read() as session:
        session.execute(select(ModelRow.id).limit(1))
    return Health()


@router.get("/v1/admin/workers", dependencies=ADMIN)
def list_workers(context: Context) -> Page[Worker]:
    """Those seen in the last half minute."""
    with context.db.read() as session:
        return Page(items=[Worker.model_validate(row) for row in workers.alive(session)], next=None)
