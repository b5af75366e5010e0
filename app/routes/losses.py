"""Dry runs: which of people's names and labels a merge, a split, a training or an erasure would take."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field
from sqlalchemy.orm import Session

from gmat.errors import InputError
from gmat.settings import MAX_PROTOTYPES
from gmat_app.routes.common import MAX_PAGE, MODEL, WRITE, Context, Name, Reply, new_router
from gmat_app.store import batches, labels, names, prototypes, samples, versions
from gmat_app.store.samples import Place
from gmat_app.store.tables import LabelChangeRow, ModelRow

router = new_router("Labels")

LABELS_LISTED = 100
Fate = Literal["kept", "lost", "uncertain"]


class NameFate(Reply):
    prototype: int
    name: str
    fate: Fate = Field(description="`kept` passes to the heir. `uncertain` does if there is exactly one.")


class LostLabel(Reply):
    sample_id: str | None = None
    prototype: int | None = Field(None, description="In place of `sample_id`, if it was given to all of one.")
    label: str | None = Field(description="Null for a withdrawal.")


class Losses(Reply):
    summary: str = Field(description="In words. Empty if nothing would be lost.")
    names: list[NameFate] = Field([], description="Of the prototypes that it would, or might, retire.")
    labels: list[LostLabel] = Field([], description=f"Those that would be lost, up to {LABELS_LISTED}.")
    unlearned_labels: int = Field(0, description="Erased before any version has learned them.")
    unlearned_rows: int = 0


@router.get(MODEL + "/losses", dependencies=WRITE)
def foresee_losses(
    name: Name,
    context: Context,
    action: Annotated[Literal["merge", "grow", "train", "erase"], Query(examples=["train"])],
    prototype: Annotated[
        list[int] | None, Query(max_length=MAX_PROTOTYPES, description="Those to merge, or the one to split.")
    ] = None,
    batch: Annotated[list[str] | None, Query(max_length=MAX_PAGE, description="Those to erase.")] = None,
) -> Losses:
    """What the action would take, if it ran now. Nothing changes."""
    ids = set(prototype or ())
    if bool(batch) != (action == "erase"):
        raise InputError("Give `batch` for the action `erase`, and for no other.")
    if not (len(ids) > 1 if action == "merge" else len(ids) <= (action == "grow")):
        raise InputError(
            "Give `prototype` twice or more for `merge`, at most once for `grow`, and else never."
        )
    with context.reading(name) as (session, model):
        if action == "erase":
            return _by_erasing(session, model, batch or [])
        if action == "train":
            return _by_training(session, model)
        return _by_editing(session, model, ids, merging=action == "merge")


def _names(session: Session, model: ModelRow, ids: set[int]) -> dict[int, str]:
    """Of these prototypes, in their order of precedence."""
    rows, nodes = prototypes.rows(session, model), prototypes.tree(versions.get(session, model))
    return {
        node.id: name for node in names.by_precedence(nodes[i] for i in ids) if (name := rows[node.id].name)
    }


def _by_editing(session: Session, model: ModelRow, ids: set[int], *, merging: bool) -> Losses:
    version = versions.get(session, model)
    prototypes.require_current(version, ids)
    named = _names(session, model, ids or set(prototypes.current_ids(version)))
    first = next(iter(named.values()), None)
    fates = [
        NameFate(prototype=prototype, name=name, fate="lost" if merging and name != first else "kept")
        for prototype, name in named.items()
    ]
    lost = ", ".join(repr(each.name) for each in fates if each.fate == "lost")
    return Losses(
        summary=lost and f"The merged prototype would be named {first!r}, and not {lost}.", names=fates
    )


def _by_training(session: Session, model: ModelRow) -> Losses:
    if (lost := prototypes.lost_by_training(session, model)) is None:
        return Losses(summary="")
    current = set(prototypes.current_ids(versions.get(session, model)))
    whole = prototypes.labelled_whole(session, model)
    return Losses(
        summary=f"Training afresh would put at risk: {lost}.",
        names=[
            NameFate(prototype=prototype, name=name, fate="uncertain" if prototype in current else "lost")
            for prototype, name in _names(session, model, set(prototypes.named(session, model))).items()
        ],
        labels=[LostLabel(prototype=p, label=label) for p, label in whole.items()][:LABELS_LISTED],
    )


def _by_erasing(session: Session, model: ModelRow, ids: list[str]) -> Losses:
    stored = [batch for i in set(ids) if (batch := batches.get(session, model, i)).erased_at is None]
    among = LabelChangeRow.batch_id.in_([batch.id for batch in stored])
    said = labels.answers(session, model, among).said
    learned, unlearned = labels.learned_up_to(session, model), {b.id for b in stored if not b.learned_at}
    lost: dict[Place, str | None] = {
        place: word.label
        for place, word in said.items()
        if word.prototype is None and (word.number > learned or place.batch_id in unlearned)
    }
    # An answer in an unlearned batch is lost in place of the uploaded label that it replaced.
    replaced = samples.fetch(session, (place for place in lost if place.batch_id in unlearned))
    count = len(lost) - sum(label is not None for _, part in replaced for label in part.labels or ())
    count += sum(batch.labelled for batch in stored if batch.id in unlearned)
    rows = sum(batch.unlearned_rows for batch in stored)
    listed = samples.fetch_each(session, sorted(lost)[:LABELS_LISTED])
    what = " and ".join(
        f"{n:,} {word}{'s' * (n > 1)}" for word, n in (("label", count), ("sample", rows)) if n
    )
    return Losses(
        summary=what and f"The model has not learned {what} yet, which erasing would take.",
        labels=[LostLabel(sample_id=samples.id_of(row), label=lost[place]) for place, row in listed.items()],
        unlearned_labels=count,
        unlearned_rows=rows,
    )
