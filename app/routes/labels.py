"""Active learning: asking which samples to label, taking the answers, and doubting some of them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import ConfigDict, Field, StrictInt, StrictStr, StringConstraints, model_validator
from sqlalchemy.orm import Session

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
    Paging,
    PrototypeId,
    Reply,
    new_router,
)
from gmat_app.routes.jobs import JobInFull, Submit
from gmat_app.store import answering, label_limit, labels, picks, prototypes, samples, versions
from gmat_app.store.tables import ModelRow, PickRow

router = new_router("Labels")

MAX_BUDGET = 1000
MAX_ANSWERS = 10_000

Labeller = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]*$")]
_WHO = "Tells apart people who share a key. Default: the key's name."


class Queries(Body):
    budget: int = Field(ge=1, le=MAX_BUDGET, strict=True, examples=[20])
    strategy: Strategy = "auto"
    labeller: Labeller | None = Field(None, description=_WHO)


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
    action: labels.Action = Field(
        "label", description="`keep` confirms the present label, and settles a doubt."
    )
    expected: GivenLabel = Field(
        None, description="The label that you saw, or null for none. If it has another by now: 409."
    )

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
    labeller: Labeller | None = Field(None, description=_WHO)


class Accepted(Reply):
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    accepted: int
    pending_labels: int = Field(description="Samples and prototypes with a change for the next update.")
    warnings: list[str] = Field(
        [],
        exclude_if=lambda warnings: not warnings,
        description="Of likely slips, and of others' answers that were replaced. Left out if there are none.",
    )


class Label(Reply):
    label: str = Field(examples=["card_lost"])
    learned: bool = Field(description="By the active version.")
    pending: int = Field(description="How often it waits for an update.")


class OpenDoubt(Reply):
    sample_id: str
    sample: Any
    time: datetime
    meta: dict[str, Any]
    label: str
    suggested: str
    confidence: float


class OpenDoubts(Page[OpenDoubt]):
    checked_at: datetime | None = Field(description="When they were sought. Null if they never were.")


@router.post(MODEL + "/queries", status_code=202, dependencies=WRITE)
def choose_queries(submit: Submit, body: Queries) -> JobInFull:
    """Picks stored unlabelled samples worth labelling, as the job's `result.queries`."""
    return submit(
        "queries", body.model_copy(update={"labeller": body.labeller or submit.context.caller.name})
    )


@router.get(MODEL + "/queries", dependencies=WRITE)
def list_open_queries(
    name: Name,
    paging: Paged,
    context: Context,
    labeller: Annotated[Labeller | None, Query(description="Only theirs.")] = None,
) -> Page[OpenQuery]:
    """Those handed out lately and not yet answered. They aren't picked again, and hold their samples."""
    with context.reading(name) as (session, model):
        rows, cursor = paging.of(session, picks.open_queries(model, labeller), PickRow.id)
        return Page(
            items=[OpenQuery(**pick) for pick in picks.show(session, rows, with_samples=True)], next=cursor
        )


@router.delete(MODEL + "/queries", status_code=204, dependencies=WRITE)
def release_queries(
    name: Name, context: Context, labeller: Annotated[Labeller | None, Query(description=_WHO)] = None
) -> None:
    """Ends a labeller's round. Their open queries may be picked again, for anyone."""
    with context.changing(name) as (session, model):
        for pick in session.scalars(picks.open_queries(model, labeller or context.caller.name)):
            pick.open_until = None


@router.get(MODEL + "/labels", dependencies=WRITE)
def list_labels(name: Name, paging: Paged, context: Context) -> Page[Label]:
    """Every label that is learned or pending, by its spelling."""
    with context.reading(name) as (session, model):
        learned, pending = answering.learned_labels(session, model), answering.pending_labels(session, model)
    page, cursor = _page(learned | pending.keys(), paging)
    return Page(items=[Label(label=x, learned=x in learned, pending=pending[x]) for x in page], next=cursor)


@router.post(MODEL + "/labels", dependencies=WRITE)
def add_labels(name: Name, body: Answers, context: Context) -> Accepted:
    """Takes all of the answers or none. A later one replaces an earlier one, and `update` learns them."""
    with context.changing(name) as (session, model):
        if whole := [answer.prototype for answer in body.labels if answer.prototype is not None]:
            prototypes.require_current(versions.get(session, model), whole)
        answers = [_located(session, model, answer) for answer in body.labels]
        warnings = answering.take(session, model, answers, body.labeller or context.caller.name)
        label_limit.require_room(session, model, (answer.label for answer in answers))
        pending = labels.count_pending(session, model)
        return Accepted(accepted=len(answers), pending_labels=pending, warnings=warnings)


@router.post(MODEL + "/doubts", status_code=202, dependencies=WRITE)
def find_doubts(submit: Submit) -> JobInFull:
    """Finds labels that the other samples contradict, as the job's `result.doubts`."""
    return submit("doubts", Body(), versions.get)


@router.get(MODEL + "/doubts", dependencies=WRITE)
def list_open_doubts(name: Name, paging: Paged, context: Context) -> OpenDoubts:
    """What the last search found, the most doubtful first, less the labels changed or kept since."""
    with context.reading(name) as (session, model):
        job, found = picks.open_doubts(session, model)
        by_id = {pick.id: pick for pick in found}
        page, cursor = _page(by_id, paging)
        shown = picks.show(session, [by_id[each] for each in page], with_samples=True)
        items = [OpenDoubt(**pick) for pick in shown]
        return OpenDoubts(items=items, next=cursor, checked_at=job.finished_at if job else None)


def _located(session: Session, model: ModelRow, answer: Answer) -> answering.Answer:
    label = to_label(answer.label)
    action = "withdraw" if answer.action == "label" and label is None else answer.action
    expected = [to_label(answer.expected)] if "expected" in answer.model_fields_set else []
    if answer.prototype is not None:
        return answering.Answer(f"Prototype {answer.prototype}", answer.prototype, action, label, expected)
    place = samples.locate(session, model, str(answer.sample_id))
    return answering.Answer(f"Sample {str(answer.sample_id)!r}", place, action, label, expected)


def _page(keys: Iterable[str], paging: Paging) -> tuple[list[str], str | None]:
    falling, last = paging.order == "desc", paging.cursor
    left = sorted((k for k in keys if last is None or (k < last if falling else k > last)), reverse=falling)
    return left[: paging.limit], left[paging.limit - 1] if len(left) > paging.limit else None
