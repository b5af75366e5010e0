"""Prototypes: lists, the tree and the map, what each looks like, and its name."""

import io
import math
from datetime import UTC, datetime
from typing import Annotated, Any

import orjson
from fastapi import Depends, Query, Response
from pydantic import Field, field_validator
from sqlalchemy.orm import Session

from gmat.errors import LimitError, UnknownPrototypeError
from gmat.records import Prototype as Node
from gmat_app.refusals import ConflictError
from gmat_app.routes.activity import catch_up
from gmat_app.routes.common import (
    MAX_PAGE,
    MODEL,
    READ,
    WRITE,
    AtVersion,
    Body,
    Context,
    Name,
    Number,
    Page,
    Reply,
    cursor_number,
    new_router,
)
from gmat_app.store import activity, labels, prototypes, samples, versions
from gmat_app.store.lineage import Lineage
from gmat_app.store.samples import Place
from gmat_app.store.tables import ModelRow

router = new_router("Prototypes")

EXAMPLES = 5
DATES_WAIT_SECONDS = 1
MAX_GENERATED = 1000
MAX_GENERATED_NUMBERS = 10_000_000


class Prototype(Reply):
    id: int = Field(examples=[7])
    name: str | None = Field(examples=["lost card"])
    suggested_name: str | None = Field(description="To show while it has no name.", examples=["lost my card"])
    parent: int | None = Field(description="What it was split from, or budded from: that stays current.")
    support: int = Field(description="Real samples learned.", examples=[153])
    label: str | None = Field(examples=["card_lost"])
    labels: dict[str, float] = Field(description="Each label's share.")
    pending_label: str | None = Field(description="Given to the whole prototype, for the next update.")
    pending_withdrawal: bool = Field(description="Whether the next update takes its label away.")
    leaves: int
    created_in: int = Field(description="The version in which it appeared.")
    retired: bool
    replaced_by: list[int] = Field(description="The current prototypes that a retired one has become.")
    first_seen: datetime | None = Field(description="The time of its first stored or recorded sample.")
    last_seen: datetime | None


class Profiled(Prototype):
    mean: Any = Field(None, description="Decoded, in the form and units of a sample.")
    spread: Any = None
    words: list[str] | None = Field(None, description="Text: its distinctive words.")


class Example(Reply):
    sample_id: str
    sample: Any
    time: datetime
    meta: dict[str, Any]


class PrototypeInFull(Profiled):
    version: int
    examples: list[Example] | None = Field(description="Typical stored samples. Null for a `read` key.")


class Prototypes(Page[Profiled]):
    version: int


class Tree(Reply):
    version: int
    items: list[Prototype]


class Point(Reply):
    id: int
    x: float
    y: float


class SamplePoint(Reply):
    sample_id: str
    prototype: int
    is_novel: bool
    x: float
    y: float


class Map(Reply):
    version: int
    prototypes: list[Point]
    samples: list[SamplePoint] = Field(description="Some of the stored samples. Empty for a `read` key.")


class Generated(Reply):
    version: int
    samples: list[Any]


class Naming(Body):
    name: str | None = Field(max_length=256, description="Null or empty removes it.", examples=["lost card"])
    expected: str | None = Field(None, description="The name that you saw. If it has another by now: 409.")

    @field_validator("name", "expected")
    @classmethod
    def _trimmed(cls, name: str | None) -> str | None:
        return (name or "").strip() or None


class Catalogue:
    """One version's prototypes, as the database has them."""

    def __init__(self, context: Context, name: str, number: int | None) -> None:
        self._registry = context.state.registry
        with context.reading(name) as (session, model):
            self.model: ModelRow = model
            self.version = versions.get(session, model, number)
            lineage = Lineage(session, model, self.version)
            self.nodes, self._rows = lineage.nodes, lineage.rows
            self._seen = activity.seen(session, model, lineage)
            self._pending = labels.pending_for_prototypes(session, model)
        self.current = prototypes.current_ids(self.version)

    def learner(self) -> Any:
        return self._registry.get(self.model.name, self.version.number).model

    def show(self, prototype: int) -> Prototype:
        row, node = self._rows.get(prototype), self.nodes.get(prototype)
        if row is None or (node is None and (row.successors is None or row.created_in > self.version.number)):
            where = f" It belongs to version {row.created_in}: add ?version={row.created_in}." if row else ""
            raise UnknownPrototypeError(f"Version {self.version.number} has no prototype {prototype}.{where}")
        if node is None:  # retired when `train` started afresh
            node = Node(id=prototype, parent=None, support=0, label=None, labels={}, leaves=0, replaced_by=[])
        heirs = prototypes.heirs(self.nodes, prototype, self._rows)
        times = [time for each in {prototype, *heirs} for time in self._seen.get(each, ())]
        return Prototype(
            **dict(node) | {"replaced_by": [] if heirs == [prototype] else heirs},
            name=row.name,
            created_in=row.created_in,
            pending_label=self._pending.get(prototype),
            pending_withdrawal=prototype in self._pending and self._pending[prototype] is None,
            retired=heirs != [prototype],
            first_seen=datetime.fromtimestamp(min(times), UTC) if times else None,
            last_seen=datetime.fromtimestamp(max(times), UTC) if times else None,
        )


async def _dated(name: Name, context: Context) -> None:
    """A job's new prototypes get their dates a moment after it ends."""

    def lacks_dates(session: Session, model: ModelRow) -> bool:
        version = versions.get(session, model)
        seen = activity.seen(session, model, Lineage(session, model, version))
        return not seen.keys() >= set(prototypes.current_ids(version))

    await catch_up(context, name, DATES_WAIT_SECONDS, lacks_dates)


@router.get(MODEL + "/prototypes", dependencies=[*READ, Depends(_dated)])
def list_prototypes(
    name: Name,
    context: Context,
    version: AtVersion = None,
    profiles: Annotated[bool, Query(description="Add each one's mean, spread and words.")] = False,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
    cursor: str | None = None,
) -> Prototypes:
    """The current ones, by id."""
    catalogue = Catalogue(context, name, version)
    last = cursor_number(cursor) if cursor else -1
    ids = [prototype for prototype in catalogue.current if prototype > last]
    learner = catalogue.learner() if profiles else None
    items = [
        Profiled(**dict(catalogue.show(i)), **(_profile(learner, i) if learner else {})) for i in ids[:limit]
    ]
    return Prototypes(
        version=catalogue.version.number, items=items, next=str(ids[limit - 1]) if len(ids) > limit else None
    )


@router.get(MODEL + "/prototypes/{id}", dependencies=[*READ, Depends(_dated)])
def get_prototype(name: Name, id: Number, context: Context, version: AtVersion = None) -> PrototypeInFull:
    """A retired id has no profile, and says what it was `replaced_by`."""
    catalogue = Catalogue(context, name, version)
    shown, number = catalogue.show(id), catalogue.version.number
    if shown.retired:
        return PrototypeInFull(**dict(shown), version=number, examples=None)
    learner, examples = catalogue.learner(), None
    if context.caller.may("write"):
        assigned = context.state.atlas.assignments(catalogue.model, number, learner)
        typical = sorted((score, place) for place, (owner, score, _) in assigned.items() if owner == id)
        places = [place for _, place in typical[:EXAMPLES]]
        with context.db.read() as session:
            found = samples.fetch_each(session, places)
        rows = [found[place] for place in places if place in found]
        examples = [Example(sample_id=samples.id_of(row), **samples.show(row)) for row in rows]
    return PrototypeInFull(**dict(shown), **_profile(learner, id), version=number, examples=examples)


@router.patch(MODEL + "/prototypes/{id}", dependencies=WRITE)
def name_prototype(
    name: Name, id: Number, body: Naming, context: Context, version: AtVersion = None
) -> Prototype:
    """A name belongs to the id, so it shows in every version that has the id."""
    shown = Catalogue(context, name, version).show(id)
    with context.changing(name) as (session, model):
        now = prototypes.rows(session, model)[id].name
        if "expected" in body.model_fields_set and now not in (body.expected, body.name):
            has = f"the name {now!r}" if now else "no name"
            raise ConflictError(f"Prototype {id} now has {has}. Look again, and resend.", code="name_changed")
        prototypes.rename(session, model, id, body.name)
    return shown.model_copy(update={"name": body.name})


@router.get(
    MODEL + "/prototypes/{id}/image",
    dependencies=READ,
    response_class=Response,
    responses={200: {"content": {"image/png": {"schema": {"type": "string", "format": "binary"}}}}},
)
def get_prototype_image(name: Name, id: Number, context: Context, version: AtVersion = None) -> Response:
    """The decoded mean, for a model that learns images as pixels."""
    from PIL import Image

    catalogue = Catalogue(context, name, version)
    prototypes.require_current(catalogue.version, [id])
    pixels = catalogue.learner().picture(id)
    if pixels is None:
        message = "This model's prototypes don't decode to pictures. GET the prototype for its profile."
        raise ConflictError(message, code="no_picture")
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(png, "PNG")
    return Response(png.getvalue(), media_type="image/png")


@router.get(MODEL + "/prototypes/{id}/samples", dependencies=READ)
def generate_samples(
    name: Name,
    id: Number,
    context: Context,
    version: AtVersion = None,
    n: Annotated[int, Query(ge=1, le=MAX_GENERATED)] = 8,
    seed: Annotated[int, Query(ge=0, lt=2**32)] = 0,
) -> Generated:
    """Drawn from the prototype, not from stored data."""
    catalogue = Catalogue(context, name, version)
    prototypes.require_current(catalogue.version, [id])
    learner = catalogue.learner()
    numbers = max(learner.width, math.prod(learner.input.shape or ()))
    if n * numbers > MAX_GENERATED_NUMBERS:
        raise LimitError(f"Ask for at most {MAX_GENERATED_NUMBERS // numbers} samples of this size at once.")
    return Generated(version=catalogue.version.number, samples=_plain(learner.generate(id, n, seed=seed)))


@router.get(MODEL + "/tree", dependencies=READ)
def get_tree(name: Name, context: Context, version: AtVersion = None) -> Tree:
    """Every node of the tree of splits, retired ones included."""
    catalogue = Catalogue(context, name, version)
    return Tree(version=catalogue.version.number, items=[catalogue.show(i) for i in sorted(catalogue.nodes)])


@router.get(MODEL + "/map", dependencies=READ)
def get_map(name: Name, context: Context, version: AtVersion = None) -> Map:
    """The prototypes in two dimensions. Positions compare only within one version."""
    catalogue = Catalogue(context, name, version)
    learner, number = catalogue.learner(), catalogue.version.number
    points = zip(catalogue.current, learner.project().tolist(), strict=True)
    reply = Map(version=number, prototypes=[Point(id=i, x=x, y=y) for i, (x, y) in points], samples=[])
    if context.caller.may("write"):
        assigned = context.state.atlas.assignments(catalogue.model, number, learner)
        positions: dict[Place, list[float]] = context.state.atlas.positions(catalogue.model, number, learner)
        with context.db.read() as session:
            for places, part in samples.fetch(session, assigned.keys() & positions.keys()):
                for place, sample_id in zip(places, part.ids or (), strict=True):
                    (prototype, _, is_novel), (x, y) = assigned[place], positions[place]
                    reply.samples.append(
                        SamplePoint(sample_id=sample_id, prototype=prototype, is_novel=is_novel, x=x, y=y)
                    )
    return reply


def _profile(learner: Any, prototype: int) -> dict[str, Any]:
    return _plain(dict(learner.profile(prototype)))


def _plain(value: Any) -> Any:
    """Arrays as lists, with the short decimals of their own precision."""
    return orjson.loads(
        orjson.dumps(value, default=lambda array: array.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)
    )
