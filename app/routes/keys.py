"""Keys, and the record of what admins did with them."""

from datetime import datetime
from typing import Any

from anyio import from_thread
from pydantic import Field
from sqlalchemy import select

from gmat_app.auth import Scope, digest
from gmat_app.refusals import NotFoundError
from gmat_app.routes.common import ADMIN, READ, Body, Context, Page, Paged, Reply, new_router
from gmat_app.settings import new_key
from gmat_app.store.tables import AuditRow, KeyRow

router = new_router("Keys")


class KeyRequest(Body):
    name: str = Field(min_length=1, max_length=256, examples=["dashboard"])
    scope: Scope


class Identity(Reply):
    id: str
    name: str = Field(examples=["dashboard"])
    scope: Scope


class Key(Identity):
    created_at: datetime


class NewKey(Key):
    key: str = Field(description="Shown only this once.")


class AuditRecord(Reply):
    id: str
    key_id: str | None = Field(description="Null for what the service did by a model's settings.")
    key_name: str
    action: str = Field(examples=["activate_version"])
    target: str = Field(examples=["/v1/admin/models/digits/versions/2/activate"])
    details: dict[str, Any]
    request_id: str | None
    created_at: datetime


@router.get("/v1/me", dependencies=READ)
async def get_identity(context: Context) -> Identity:
    """The name and scope of the key that asks."""
    return Identity.model_validate(context.caller)


@router.post("/v1/admin/keys", status_code=201, dependencies=ADMIN)
def create_key(body: KeyRequest, context: Context) -> NewKey:
    secret = new_key()
    with context.write() as session:
        key = KeyRow(name=body.name, scope=body.scope, digest=digest(secret.encode()))
        session.add(key)
        session.flush()
        context.audit = {"id": key.id, "name": key.name, "scope": key.scope}
    from_thread.run(context.state.keyring.refresh)
    return NewKey(**Key.fields_of(key), key=secret)


@router.get("/v1/admin/keys", dependencies=ADMIN)
def list_keys(paging: Paged, context: Context) -> Page[Key]:
    with context.db.read() as session:
        rows, cursor = paging.of(session, select(KeyRow), KeyRow.id)
        return Page(items=[Key.model_validate(row) for row in rows], next=cursor)


@router.delete("/v1/admin/keys/{id}", status_code=204, dependencies=ADMIN)
def revoke_key(id: str, context: Context) -> None:
    """At once in this process, and within about a second in every other."""
    with context.write() as session:
        key = session.get(KeyRow, id, with_for_update=True)
        if key is None:
            raise NotFoundError("There is no such key. GET /v1/admin/keys lists them.", code="unknown_key")
        session.delete(key)
        context.audit = {"name": key.name, "scope": key.scope}
    from_thread.run(context.state.keyring.refresh)


@router.get("/v1/admin/audit", dependencies=ADMIN)
def list_audit(paging: Paged, context: Context) -> Page[AuditRecord]:
    """Every change made through an admin's route in the last `GMAT_AUDIT_HISTORY_DAYS`, newest first."""
    with context.db.read() as session:
        rows, cursor = paging.of(session, select(AuditRow), AuditRow.id, "desc")
        return Page(items=[AuditRecord.model_validate(row) for row in rows], next=cursor)
