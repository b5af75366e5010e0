"""Versions: lineage, activation and rollback, pruning, export and import."""

import re
from datetime import datetime
from typing import IO, Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field
from sqlalchemy import select

from gmat.errors import InputError
from gmat_app.routes import models as model_routes
from gmat_app.routes.common import (
    ADMIN,
    ADMIN_MODEL,
    MODEL,
    READ,
    Body,
    Context,
    IdempotencyKey,
    Name,
    Number,
    Page,
    Paged,
    Reply,
    new_router,
)
from gmat_app.routes.retries import earlier_try
from gmat_app.store import batches, models, transfer, versions
from gmat_app.store.tables import ActivationRow, BatchRow, ModelRow, VersionRow, VersionStatus

router = new_router("Versions")

MODEL_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
MEMORY_DROPPED = (
    "The file's memory of samples was left out, since a version holds none. No answer changes, "
    "and the model remembers again from its next update."
)


class Version(Reply):
    number: int = Field(examples=[3])
    status: VersionStatus
    parent: int | None = Field(description="The version that it started from.", examples=[2])
    kind: Literal["train", "update", "grow", "merge", "import"]
    held_reason: str | None = Field(description="Why it was not activated when it was made.")
    job_id: str | None = Field(description="The job that made it, whose own record may have expired.")
    batches: list[str] = Field(description="Learned in this version, on top of its parent's.")
    prototypes: int
    size: int = Field(description="Of its file, in bytes.")
    settings: dict[str, Any]
    created_at: datetime


class VersionInFull(Version):
    input: dict[str, Any]
    report: dict[str, Any] | None = Field(description="Cycles, what was added and moved, and retention.")


class Imported(Version):
    notes: list[str] = Field(description="What was left out of the file.")


class Activated(model_routes.Model):
    pending_batches: list[str] = Field(description="What the next update would learn. Exclude a corrupt one.")
    erased_batches: list[str] = Field(description="Learned until now, but erased, so not learnable again.")


class Activation(Reply):
    version: int
    previous: int | None
    actor: str = Field(description="A key's name, or a job.", examples=["admin"])
    created_at: datetime


class Prune(Body):
    keep: int = Field(
        ge=0, le=100_000, strict=True, description="How many inactive versions stay.", examples=[5]
    )


class Pruned(Reply):
    pruned: list[int]


@router.get(MODEL + "/versions", dependencies=READ)
def list_versions(name: Name, paging: Paged, context: Context) -> Page[Version]:
    """Oldest first."""
    with context.reading(name) as (session, model):
        rows, cursor = paging.of(session, select(VersionRow).filter_by(model_id=model.id), VersionRow.number)
        return Page(items=[Version.model_validate(row) for row in rows], next=cursor)


@router.get(MODEL + "/versions/{number}", dependencies=READ)
def get_version(name: Name, number: Number, context: Context) -> VersionInFull:
    with context.reading(name) as (session, model):
        version = versions.get(session, model, number)
        return VersionInFull(**VersionInFull.fields_of(version) | {"input": version.input or model.input})


@router.post(ADMIN_MODEL + "/versions/{number}/activate", dependencies=ADMIN)
def activate_version(name: Name, number: Number, context: Context) -> Activated:
    """Promotes a held version, or rolls back. What the version's ancestry hasn't learned is pending again."""
    context.state.registry.get(name, number)  # refuses one that can't be loaded
    with context.changing(name) as (session, model):
        version = versions.get(session, model, number)
        versions.weights(session, version)  # and one that was pruned or damaged since it was loaded
        erased = batches.find(session, model, ~batches.STORED, BatchRow.learned_at.is_not(None))
        context.audit = {"previous": model.active_version}
        version.routine = False
        versions.activate(session, model, version, actor=context.caller.name)
        return Activated(
            **dict(model_routes.show(session, model)),
            pending_batches=[batch.id for batch in batches.find(session, model, batches.PENDING)],
            erased_batches=[batch.id for batch in erased if batch.learned_at is None],
        )


@router.get(MODEL + "/activations", dependencies=READ)
def list_activations(name: Name, paging: Paged, context: Context) -> Page[Activation]:
    """Newest first."""
    with context.reading(name) as (session, model):
        query = select(ActivationRow).filter_by(model_id=model.id)
        rows, cursor = paging.of(session, query, ActivationRow.id, "desc")
        return Page(items=[Activation.model_validate(row) for row in rows], next=cursor)


@router.delete(ADMIN_MODEL + "/versions/{number}", status_code=204, dependencies=ADMIN)
def prune_version(name: Name, number: Number, context: Context) -> None:
    """Erases its weights and keeps its record. This is also how a held version is turned down."""
    with context.changing(name) as (session, model):
        versions.prune(session, model, versions.get(session, model, number))


@router.post(ADMIN_MODEL + "/prune", dependencies=ADMIN)
def prune_versions(name: Name, body: Prune, context: Context) -> Pruned:
    """Prunes the inactive versions but those that served last. The active one and held ones stay."""
    with context.changing(name) as (session, model):
        surplus = versions.beyond(session, model, body.keep)
        for version in surplus:
            versions.prune(session, model, version)
        context.audit["pruned"] = sorted(version.number for version in surplus)
        return Pruned(**context.audit)


@router.get(
    ADMIN_MODEL + "/versions/{number}/export",
    dependencies=ADMIN,
    response_class=Response,
    responses={200: {"content": MODEL_FILE}},
)
def export_version(
    name: Name,
    number: Number,
    context: Context,
    memory: Annotated[bool, Query(description="Put the remembered samples in the file.")] = False,
) -> Response:
    """One file with the prototypes' names, which `import` and the library's `GMAT.load` open."""
    file = transfer.export(context.db, name, number, memory=memory)
    disposition = f'attachment; filename="{name}-{number}.gmat"'
    return Response(file, media_type="application/octet-stream", headers={"Content-Disposition": disposition})


@router.post(
    ADMIN_MODEL + "/import",
    status_code=201,
    dependencies=ADMIN,
    openapi_extra={"requestBody": {"required": True, "content": MODEL_FILE}},
)
async def import_version(
    name: Name,
    request: Request,
    context: Context,
    activate: bool = True,
    idempotency_key: IdempotencyKey = None,
) -> Imported:
    """Adds a model file as a version, and creates the model if need be. Prototypes keep their ids."""

    def store(body: IO[bytes]) -> Imported:
        from gmat import GMAT

        file = body.read()
        learner = GMAT.from_bytes(file)
        learner.check_backbone()  # refuses another pretrained model before the version can be active
        provenance = transfer.provenance_of(file)
        notes = [MEMORY_DROPPED] if learner.remembered else []
        with context.write() as session:
            model = session.scalar(select(ModelRow).filter_by(name=name).with_for_update())
            settings = learner.settings.model_dump(mode="json", exclude_defaults=True)
            model = model or models.create(session, ModelRow(name=name, chosen_settings=settings))
            if earlier := earlier_try(session, context, idempotency_key, model.id, str(activate), file):
                version = versions.get(session, model, earlier["version"])
            else:
                version = transfer.add(
                    session, model, learner, provenance, activate=activate, actor=context.caller.name
                )
            session.flush()
            context.audit["version"] = version.number
            reply = Imported(**dict(Version.model_validate(version)), notes=notes)
        context.state.registry.refresh(name)
        return reply

    if not re.fullmatch(models.NAME_PATTERN, name):
        raise InputError(
            "A model's name is up to 64 letters, digits, `_`, `.` and `-`, and starts with no mark."
        )
    async with context.state.uploads.receive(request) as body:
        return await context.state.uploads.work(store, body)
