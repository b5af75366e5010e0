"""Keys, and the record of what admins did with them."""

from datetime import datetime
from typing import Annotated, Any

from anyio import from_thread
from fastapi import Header
from pydantic import Field
from sqlalchemy import ColumnElement, func, or_, select, true

from gmat_app.auth import Caller, Scope, digest
from gmat_app.refusals import ForbiddenError, NotFoundError
from gmat_app.routes.common import (
    ADMIN_MODEL,
    MODEL,
    NARROWED_ADMIN,
    NARROWED_READ,
    Body,
    Context,
    Page,
    Paged,
    Reply,
    new_router,
)
from gmat_app.routes.retries import earlier_try
from gmat_app.settings import new_key
from gmat_app.store.models import NAME_PATTERN
from gmat_app.store.tables import AuditRow, KeyRow, ModelRow

router = new_router("Keys")

MAX_MODELS = 100
OPEN_METRICS = "/metrics names every model and needs no key. Set GMAT_METRICS_NEED_KEY=true to close it."

RetryKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=256,
        description="A retry with the same one replaces the secret of the first try's key.",
    ),
]


class KeyRequest(Body):
    name: str = Field(min_length=1, max_length=256, examples=["dashboard"])
    scope: Scope
    models: list[Annotated[str, Field(pattern=NAME_PATTERN)]] | None = Field(
        None,
        min_length=1,
        max_length=MAX_MODELS,
        description="The only models that it may see, whether or not they exist yet. Default: all.",
        examples=[["digits"]],
    )


class Identity(Reply):
    id: str
    name: str = Field(examples=["dashboard"])
    scope: Scope
    models: list[str] | None = Field(description="Those that it is limited to; null for all.")


class Key(Identity):
    created_at: datetime


class NewKey(Key):
    key: str = Field(description="Shown only this once.")
    notes: list[str]


class AuditRecord(Reply):
    id: str
    key_id: str | None = Field(description="Null for what the service did by a model's settings.")
    key_name: str
    action: str = Field(examples=["activate_version"])
    target: str = Field(examples=["/v1/admin/models/digits/versions/2/activate"])
    details: dict[str, Any]
    request_id: str | None
    created_at: datetime


@router.get("/v1/me", dependencies=NARROWED_READ)
async def get_identity(context: Context) -> Identity:
    """The name, scope and models of the key that asks."""
    return Identity.model_validate(context.caller)


@router.post("/v1/admin/keys", status_code=201, dependencies=NARROWED_ADMIN)
def create_key(body: KeyRequest, context: Context, idempotency_key: RetryKey = None) -> NewKey:
    """A key that is limited to some models makes only keys that are limited to some of those."""
    if not context.caller.covers(body.models):
        raise ForbiddenError("This key may make keys only for its own models. Name some of them in `models`.")
    secret, models = new_key(), body.models and sorted(set(body.models))
    with context.write() as session:
        earlier = earlier_try(session, context, idempotency_key, body.model_dump_json())
        first = session.get(KeyRow, earlier["id"], with_for_update=True) if earlier else None
        key = first or KeyRow(name=body.name, scope=body.scope, models=models)
        key.digest = digest(secret.encode())
        session.add(key)
        session.flush()
        context.audit |= {"id": key.id, "name": key.name, "scope": key.scope, "models": models}
        existing = session.scalars(select(ModelRow.name).where(ModelRow.name.in_(models or ()))).all()
    from_thread.run(context.state.keyring.refresh)
    notes = [f"There is no model named {name!r} yet." for name in models or () if name not in existing]
    if models and not context.settings.metrics_need_key:
        notes.append(OPEN_METRICS)
    return NewKey(**Key.fields_of(key), key=secret, notes=notes)


@router.get("/v1/admin/keys", dependencies=NARROWED_ADMIN)
def list_keys(paging: Paged, context: Context) -> Page[Key]:
    """Those that see no more models than the key that asks."""
    with context.db.read() as session:
        query = select(KeyRow)
        if context.caller.models is not None:
            within = [key.id for key in session.scalars(query) if context.caller.covers(key.models)]
            query = query.where(KeyRow.id.in_(within))
        rows, cursor = paging.of(session, query, KeyRow.id)
        return Page(items=[Key.model_validate(row) for row in rows], next=cursor)


@router.delete("/v1/admin/keys/{id}", status_code=204, dependencies=NARROWED_ADMIN)
def revoke_key(id: str, context: Context) -> None:
    """At once in this process, and within about a second in every other."""
    with context.write() as session:
        key = session.get(KeyRow, id, with_for_update=True)
        if key is None or not context.caller.covers(key.models):
            raise NotFoundError("There is no such key. GET /v1/admin/keys lists them.", code="unknown_key")
        session.delete(key)
        context.audit = {"name": key.name, "scope": key.scope}
    from_thread.run(context.state.keyring.refresh)


@router.get("/v1/admin/audit", dependencies=NARROWED_ADMIN)
def list_audit(paging: Paged, context: Context) -> Page[AuditRecord]:
    """Every change made through an admin's route in the last `GMAT_AUDIT_HISTORY_DAYS`, newest first."""
    with context.db.read() as session:
        rows, cursor = paging.of(
            session, select(AuditRow).where(_concerns(context.caller)), AuditRow.id, "desc"
        )
        return Page(items=[AuditRecord.model_validate(row) for row in rows], next=cursor)


def _concerns(caller: Caller) -> ColumnElement[bool]:
    """For a limited key: what it did itself, and what anyone did under its models' paths."""
    if caller.models is None:
        return true()
    paths = [path.format(name=name) + "/" for name in caller.models for path in (MODEL, ADMIN_MODEL)]
    # Not LIKE, which in SQLite would take the model `M` for `m`.
    under = (func.substr(AuditRow.target + "/", 1, len(path)) == path for path in paths)
    return or_(AuditRow.key_id == caller.id, *under)
