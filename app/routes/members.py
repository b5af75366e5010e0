"""Stored samples by where they belong: a prototype's members, and those nearest to a sample."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import ConfigDict, Field
from sqlalchemy.orm import Session

from gmat.errors import InputError, LimitError
from gmat.records import Array
from gmat_app.routes.activity import (
    WAIT_SECONDS,
    AskedAt,
    During,
    OfPrototype,
    Placed,
    Wait,
    catch_up,
    progress,
)
from gmat_app.routes.batches import SAMPLES_BODY, Sample, show_samples
from gmat_app.routes.common import (
    MODEL,
    WRITE,
    Context,
    Name,
    Number,
    Page,
    Paged,
    Reply,
    bad_cursor,
    cursor_number,
    new_router,
)
from gmat_app.serving.engine import Work
from gmat_app.serving.registry import Loaded
from gmat_app.store import members, models, samples, similar
from gmat_app.store.lineage import Lineage
from gmat_app.store.samples import Place
from gmat_app.store.tables import ModelRow
from gmat_app.uploads import ReadQuery

router = new_router("Activity")

MAX_TOP, MAX_SAMPLES = 100, 1000
MAX_NEIGHBOURS, MAX_IMAGES, MAX_NUMBERS = 10_000, 1000, 4_000_000  # in one reply

Top = Annotated[int, Query(ge=1, le=MAX_TOP, description="Neighbours for each sample.")]


class Member(Sample):
    prototype: int = Field(examples=[7])
    novelty_score: float = Field(description="Lower is more typical.", examples=[0.8])
    is_novel: bool = Field(description="When it came, whatever has been learned since.")


class Members(Page[Member], Placed):
    total: int | None = Field(description="On all pages. Null with `q` or `entity`.", examples=[153])


class Neighbour(Member):
    distance: float = Field(description="Euclidean, between their embeddings.", examples=[0.31])


class Neighbourhood(Reply):
    id: str | None = Field(description="The sample's own, if it has one.")
    neighbours: list[Neighbour] = Field(description="Nearest first.")


class Similar(Placed):
    results: list[Neighbourhood]
    notes: list[str] = Field(description="What was left out or changed while reading.")


class SimilarQuery(ReadQuery):
    model_config = ConfigDict(frozen=True)

    top: Top = 10
    wait: Wait = WAIT_SECONDS


@dataclass
class Listing:
    name: Name
    context: Context
    times: During
    paging: Paged
    asked_at: AskedAt
    by: Annotated[
        Literal["time", "typical"],
        Query(description="By default the newest, or the most typical, come first."),
    ] = "time"
    novel: Annotated[bool | None, Query(description="Only those that were novel, or only the others.")] = None
    q: Annotated[
        str | None,
        Query(max_length=256, description="Text to find, in any case, in a sample, its label, meta or id."),
    ] = None
    entity: Annotated[str | None, Query(max_length=256, description="In a series: only this one's.")] = None

    def page(self, prototype: int | None) -> Members:
        paging, key = self.paging, _KEYS[self.by]
        descending = paging.order == "desc" if paging.order else self.by == "time"
        with self.context.reading(self.name) as (session, model):
            placed, lineage = progress(session, model, self.asked_at), Lineage(session, model)
            wanted = members.Wanted(
                period=self.times.period,
                prototypes=None if prototype is None else lineage.covered_by(prototype),
                novel=self.novel,
                text=(self.q or "").strip() or None,
                cell=None if self.entity is None else (_entity_column(model), self.entity),
            )
            ranks, total = members.ranked(
                session, model, wanted, key, descending=descending, after=self._after(), most=paging.limit + 1
            )
            serials = [serial for _, serial in ranks[: paging.limit]]
            found = members.by_serial(session, model, serials)
            items = _show(session, model, lineage, [found[serial] for serial in serials])
        cursor = "{!r},{}".format(*ranks[paging.limit - 1]) if len(ranks) > paging.limit else None
        return Members(**dict(placed), items=list(items.values()), total=total, next=cursor)

    def _after(self) -> members.Rank | None:
        if self.paging.cursor is None:
            return None
        key, _, serial = self.paging.cursor.partition(",")
        try:
            return float(key), cursor_number(serial)
        except ValueError:
            raise bad_cursor() from None


_KEYS: dict[str, members.Key] = {"time": "time", "typical": "novelty_score"}
Listed = Annotated[Listing, Depends()]


@router.get(MODEL + "/prototypes/{id}/members", dependencies=WRITE)
def list_members(id: Number, listing: Listed) -> Members:
    """Its stored samples. Those of a retired id are the members of what it has become."""
    return listing.page(id)


@router.get(MODEL + "/samples", dependencies=WRITE)
def find_samples(listing: Listed, prototype: OfPrototype = None) -> Members:
    """The stored samples of all prototypes, in one list."""
    return listing.page(prototype)


@router.post(MODEL + "/similar", dependencies=WRITE, openapi_extra=SAMPLES_BODY)
async def find_similar(
    name: Name, query: Annotated[SimilarQuery, Query()], request: Request, context: Context
) -> Similar:
    """For each sample, the nearest stored ones."""
    asked_at = await catch_up(context, name, query.wait)
    with Work(request) as work:
        body = await work.receive(request, None)

        def answer() -> Similar:
            given = work.accept(work.parse(query, body, request.headers.get("content-type", "")))
            _require_few(work.loaded, len(given), query.top)
            queries = work.loaded.model.embed(given)
            with context.reading(name) as (session, model):
                placed = progress(session, model, asked_at)
                found = _neighbours(session, model, work.loaded, queries, query.top)
            results = [
                Neighbourhood(id=given.ids[row] if given.ids else None, neighbours=each)
                for row, each in enumerate(found)
            ]
            return Similar(**dict(placed), results=results, notes=list(given.notes))

        return await work.engine.in_thread(answer)


@router.get(MODEL + "/similar", dependencies=WRITE)
def find_similar_to_stored(
    name: Name,
    sample_id: Annotated[str, Query(description="A stored sample's.", examples=["ticket-1"])],
    context: Context,
    asked_at: AskedAt,
    top: Top = 10,
) -> Similar:
    """The other stored samples that are nearest to this one."""
    loaded = context.state.registry.get(name)
    _require_few(loaded, 1, top)
    with context.reading(name) as (session, model):
        place, placed = samples.locate(session, model, sample_id), progress(session, model, asked_at)
        queries = similar.embed(session, loaded.model, [place])
        (found,) = _neighbours(session, model, loaded, queries, top, without=place)
    return Similar(**dict(placed), results=[Neighbourhood(id=sample_id, neighbours=found)], notes=[])


def _entity_column(model: ModelRow) -> str:
    spec = models.spec(model)
    if not (spec and spec.series and spec.series.entity):
        raise InputError(f"Model {model.name!r} is no series with entities. Leave `entity` out, or use `q`.")
    return spec.series.entity


def _require_few(loaded: Loaded, count: int, top: int) -> None:
    neighbours = MAX_IMAGES if loaded.input.kind == "image" else MAX_NEIGHBOURS
    neighbours = max(1, min(neighbours, MAX_NUMBERS // loaded.input_numbers))
    if count > MAX_SAMPLES or count * top > neighbours:
        raise LimitError(
            f"One request takes at most {MAX_SAMPLES:,} samples, and gives at most {neighbours:,} neighbours "
            "of this size in all. Send fewer samples, or lower `top`."
        )


def _neighbours(
    session: Session, model: ModelRow, loaded: Loaded, queries: Array, top: int, without: Place | None = None
) -> list[list[Neighbour]]:
    found = similar.nearest(session, model, loaded.model, queries, top + (without is not None))
    found = [[pair for pair in each if pair[0].place != without][:top] for each in found]
    shown = _show(session, model, Lineage(session, model), [member for each in found for member, _ in each])
    return [[Neighbour(**dict(shown[member.place]), distance=far) for member, far in each] for each in found]


def _show(
    session: Session, model: ModelRow, lineage: Lineage, found: list[members.Member]
) -> dict[Place, Member]:
    return {
        member.place: Member(
            **dict(sample),
            prototype=lineage.stand_ins.get(member.prototype, member.prototype),
            novelty_score=member.novelty_score,
            is_novel=member.is_novel,
        )
        for member, sample in zip(found, show_samples(session, model, [m.place for m in found]), strict=True)
    }
