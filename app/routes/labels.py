"""Active learning: asking which samples to label, taking the answers, and doubting some of them."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StrictInt, StrictStr, model_validator

from gmat.inputs import to_label
from gmat.records import Strategy
from gmat_app.routes.common import (
    MODEL,
    WRITE,
    Body,
    Context,
    GivenLabel,
    Name,
    Page,
    Paged,
    PrototypeId,
    Reply,
    new_router,
)
from gmat_app.routes.jobs import JobInFull, Submit
from gmat_app.store import labels, picks, prototypes, samples, versions
from gmat_app.store.tables import LabelChangeRow, PickRow

router = new_router("Labels")

MAX_BUDGET = 1000
MAX_ANSWERS = 10_000


class Queries(Body):
    budget: int = Field(ge=1, le=MAX_BUDGET, strict=True, examples=[20])
    strategy: Strategy = "auto"


class OpenQuery(Reply):
    sample_id: str
    sample: Any
    time: datetime
    meta: dict[str, Any]
    score: float | None
    reason: str


class Answer(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"sample_id": "ticket-17", "label": "card_lost"}]}
    )

    sample_id: StrictStr | StrictInt | None = None
    prototype: PrototypeId | None = Field(None, description="In place of `sample_id`: labels all of it.")
    label: GivenLabel = Field(None, description="Null withdraws.")
    action: labels.Action = "label"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.sample_id is None) == (self.prototype is None):
            raise ValueError("give either `sample_id` or `prototype`")
        if self.prototype is not None and self.action not in ("label", "withdraw"):
            raise ValueError(
                "a prototype's label can be given or withdrawn; the other actions are for samples"
            )
        if self.action == "label" and "label" not in self.model_fields_set:
            raise ValueError("give a `label`, or another `action`")
        if self.action != "label" and self.label is not None:
            raise ValueError(f"the action `{self.action}` takes no label")
        return self


class Answers(Body):
    labels: Annotated[list[Answer], Field(min_length=1, max_length=MAX_ANSWERS)]


class Accepted(Reply):
    accepted: int
    pending_labels: int = Field(description="Changes that the next update will learn.")


@router.post(MODEL + "/queries", status_code=202, dependencies=WRITE)
def choose_queries(submit: Submit, body: Queries) -> JobInFull:
    """Picks stored unlabelled samples worth labelling, as the job's `result.queries`."""
    return submit("queries", body)


@router.get(MODEL + "/queries", dependencies=WRITE)
def list_open_queries(name: Name, paging: Paged, context: Context) -> Page[OpenQuery]:
    """Those handed out lately and not yet answered. They aren't picked again, and hold their samples."""
    with context.reading(name) as (session, model):
        rows, cursor = paging.of(session, picks.open_queries(model), PickRow.id)
        return Page(
            items=[OpenQuery(**pick) for pick in picks.show(session, rows, with_samples=True)], next=cursor
        )


@router.post(MODEL + "/labels", dependencies=WRITE)
def add_labels(name: Name, body: Answers, context: Context) -> Accepted:
    """Takes all of the answers or none. A later one replaces an earlier one, and `update` learns them."""
    with context.changing(name) as (session, model):
        if whole := [answer.prototype for answer in body.labels if answer.prototype is not None]:
            prototypes.require_current(versions.get(session, model), whole)
        changes, answered = [], set()
        for answer in body.labels:
            label = to_label(answer.label)
            action = "withdraw" if answer.action == "label" and label is None else answer.action
            change = LabelChangeRow(prototype=answer.prototype, action=action, label=label)
            if answer.sample_id is not None:
                change.batch_id, change.row = place = samples.locate(session, model, str(answer.sample_id))
                answered.add(place)
            changes.append(change)
        labels.add(session, model, changes)
        picks.close(session, model, answered)
        return Accepted(accepted=len(changes), pending_labels=labels.count_pending(session, model))


@router.post(MODEL + "/doubts", status_code=202, dependencies=WRITE)
def find_doubts(submit: Submit) -> JobInFull:
    """Finds labels that the other samples contradict, as the job's `result.doubts`."""
    return submit("doubts", Body(), versions.get)
