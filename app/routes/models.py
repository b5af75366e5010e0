"""Creating, showing, changing and erasing models."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from fastapi.exceptions import RequestValidationError
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gmat.inputs import Column, InputSpec, TimeAndMeta
from gmat_app.refusals import ForbiddenError
from gmat_app.routes.common import (
    ADMIN,
    MODEL,
    NARROWED_ADMIN,
    NARROWED_READ,
    READ,
    Body,
    Context,
    Name,
    Page,
    Paged,
    Reply,
    new_router,
)
from gmat_app.store import batches, labels, models
from gmat_app.store.policy import ModelSettings
from gmat_app.store.tables import BatchRow, CaptureRow, ModelRow, VersionRow, VersionStatus

router = new_router("Models")

SomeSettings = Annotated[
    dict[str, Any] | None, BeforeValidator(lambda given: given, json_schema_input_type=ModelSettings | None)
]


class ModelChange(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"settings": {"retention": "until_learned"}}]})

    input: InputSpec | None = Field(None, description="Fixed once the model has a stored batch or a version.")
    settings: SomeSettings = Field(None, description="Only those that you name are set.")

    def settings_over(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Checked together, since whether one setting is allowed can depend on another."""
        try:
            settings = ModelSettings.model_validate(earlier | (self.settings or {}))
        except ValidationError as error:
            faults = [{**fault, "loc": ("body", "settings", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None
        return settings.model_dump(mode="json", exclude_unset=True)


class NewModel(ModelChange):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "digits"}]})

    name: str = Field(pattern=models.NAME_PATTERN, description="Up to 64 letters, digits, `_`, `.` and `-`.")


class Model(Reply):
    name: str = Field(examples=["digits"])
    input: InputSpec | None
    columns: tuple[Column, ...] | None = Field(
        description="A table's. Unlike those in `input`, they also have the readings that were inferred."
    )
    time_and_meta: TimeAndMeta = Field(
        description="Where files hold those, as declared or as in the first batch."
    )
    settings: ModelSettings
    active_version: int | None = Field(examples=[3])
    held_versions: list[int] = Field(description="Those that wait for an admin's decision.")
    prototypes: int = Field(description="How many the active version has.", examples=[10])
    stored_rows: int
    pending_rows: int = Field(description="Stored rows that the next update will learn.")
    pending_labels: int
    captured_rows: int
    created_at: datetime


def _shown_input(model: ModelRow, spec: InputSpec | None) -> InputSpec | None:
    """Without the readings that were inferred or remembered, since 0.1.0's client refuses any."""
    if spec is None:
        return None
    declared = InputSpec.model_validate(model.declared_input or {})
    given = declared.columns or ()
    columns = spec.columns and tuple(column if column in given else column.bare for column in spec.columns)
    said = {field: getattr(declared, field) for field in (*TimeAndMeta.model_fields, "photo_side")}
    return spec.model_copy(update={"columns": columns, **said})


def show(session: Session, model: ModelRow) -> Model:
    return _show_all(session, [model])[0]


def _show_all(session: Session, shown: Sequence[ModelRow]) -> list[Model]:
    """In two queries, however many there are. Only those with pending labels take more."""
    ids = [model.id for model in shown]
    rows = select(func.coalesce(func.sum(BatchRow.rows), 0)).where(BatchRow.model_id == ModelRow.id)
    counts = (
        rows.where(batches.STORED),
        rows.where(batches.PENDING),
        select(func.count()).where(CaptureRow.model_id == ModelRow.id),
    )
    query = select(
        ModelRow.id, VersionRow.prototypes, VersionRow.last_label, *(c.scalar_subquery() for c in counts)
    )
    active = (VersionRow.model_id == ModelRow.id) & (VersionRow.number == ModelRow.active_version)
    found = session.execute(query.outerjoin_from(ModelRow, VersionRow, active).where(ModelRow.id.in_(ids)))
    figures, held = {row[0]: row[1:] for row in found}, defaultdict(list)
    waiting = select(VersionRow.model_id, VersionRow.number).filter_by(status=VersionStatus.HELD)
    for model_id, number in session.execute(waiting.where(VersionRow.model_id.in_(ids))):
        held[model_id].append(number)

    def one(model: ModelRow) -> Model:
        spec, (prototypes, last_label, stored, pending, captured) = models.spec(model), figures[model.id]
        return Model(
            **Model.fields_of(model) | {"input": _shown_input(model, spec), "columns": spec and spec.columns},
            time_and_meta=TimeAndMeta.of(spec),
            held_versions=sorted(held[model.id]),
            prototypes=prototypes or 0,
            stored_rows=stored,
            pending_rows=pending,
            pending_labels=labels.count_pending(session, model)
            if model.last_label > (last_label or 0)
            else 0,
            captured_rows=captured,
        )

    return [one(model) for model in shown]


@router.post("/v1/models", status_code=201, dependencies=NARROWED_ADMIN)
def create_model(body: NewModel, context: Context) -> Model:
    if not context.caller.covers([body.name]):
        raise ForbiddenError(
            "This key may create only the models that it is limited to. GET /v1/me lists them."
        )
    with context.write() as session:
        model = models.create(session, ModelRow(name=body.name, chosen_settings=body.settings_over({})))
        models.declare_input(session, model, body.input)
        context.audit = {"name": body.name, "settings": body.settings}
        return show(session, model)


@router.get("/v1/models", dependencies=NARROWED_READ)
def list_models(paging: Paged, context: Context) -> Page[Model]:
    """By name."""
    with context.db.read() as session:
        query = select(ModelRow).where(context.visible(ModelRow.id))
        rows, cursor = paging.of(session, query, ModelRow.name)
        return Page(items=_show_all(session, rows), next=cursor)


@router.get(MODEL, dependencies=READ)
def get_model(name: Name, context: Context) -> Model:
    with context.reading(name) as (session, model):
        return show(session, model)


@router.patch(MODEL, dependencies=ADMIN)
def change_model(name: Name, body: ModelChange, context: Context) -> Model:
    """`false_alarm_rate` and the service's own settings apply at once; the others apply to the next job."""
    with context.changing(name) as (session, model):
        if "input" in body.model_fields_set and body.input != _shown_input(model, models.spec(model)):
            models.declare_input(session, model, body.input)
        model.chosen_settings = body.settings_over(model.chosen_settings)
        model.revision += 1
        context.audit = {"settings": body.settings, "input": "input" in body.model_fields_set}
        return show(session, model)


@router.delete(MODEL, status_code=204, dependencies=ADMIN)
def delete_model(name: Name, context: Context) -> None:
    """Erases its samples, labels, versions and names, and cancels its jobs."""
    with context.write() as session:
        models.erase(session, models.get(session, name, lock=True))
    context.state.registry.refresh(name)
