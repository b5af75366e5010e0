"""Volumes over time, and what the routes that read placements share."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import anyio
import numpy as np
import orjson
from fastapi import Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from sqlalchemy.orm import Session

from gmat.errors import InputError
from gmat.inputs import TimeAndMeta, check_zone, parse_time
from gmat.records import Array
from gmat_app.routes.common import MODEL, READ, Context, Name, Page, Paged, Reply, bad_cursor, new_router
from gmat_app.store import activity, placements, versions, watches, workers
from gmat_app.store.activity import ALWAYS, Period
from gmat_app.store.steps import Step
from gmat_app.store.tables import ModelRow, PlacingRow, now
from gmat_app.store.versions import MAX_NUMBER

router = new_router("Activity")

MAX_COUNTS = 50_000
WAIT_SECONDS, MAX_WAIT_SECONDS, LOOK_SECONDS = 5, 60, 0.05

OfPrototype = Annotated[
    int | None, Query(ge=0, le=MAX_NUMBER, description="Only this one, and those that it has become.")
]
Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="The most seconds to wait while it is `behind`.")
]
WaitForNews = Annotated[
    float,
    Query(
        ge=0, le=MAX_WAIT_SECONDS, description="The most seconds to wait until earlier samples are judged."
    ),
]
_TIME = "ISO 8601, which without an offset is in `zone`, or seconds since 1970."


class Placed(Reply):
    version: int
    behind: bool = Field(description="Some stored samples are not yet placed, or only by an earlier version.")
    stalled: str | None = Field(description="Why it is not catching up, if it isn't.", examples=[None])


class Count(Reply):
    start: datetime = Field(description="With the zone's offset at that time.")
    prototype: int = Field(examples=[7])
    count: int = Field(examples=[120])
    novel: int = Field(description="Those that were novel when they came.", examples=[3])


class Activity(Page[Count], Placed):
    step: Step
    zone: str = Field(examples=["Europe/Berlin"])


class Times:
    def __init__(
        self,
        start: Annotated[str | None, Query(alias="from", max_length=64, description=_TIME)] = None,
        end: Annotated[
            str | None, Query(alias="to", max_length=64, description="The same; excluded.")
        ] = None,
        zone: Annotated[str, Query(max_length=64, description="An IANA time zone.")] = "UTC",
    ) -> None:
        self.zone = ZoneInfo(check_zone(zone))
        self.period = Period(self._instant("from", start, ALWAYS.start), self._instant("to", end, ALWAYS.end))
        if self.period.start > self.period.end:
            raise InputError("`from` is later than `to`. Swap them.")

    def _instant(self, name: str, text: str | None, default: float) -> float:
        try:
            # An offset's plus sign arrives as a space unless it was escaped.
            text = text and re.sub(r"(T[0-9:.]+) ([0-9:]+)$", r"\1+\2", text)
            instant = parse_time(text, TimeAndMeta(time_zone=self.zone.key))
        except InputError as error:
            raise InputError(f"query.{name}: {error}") from None
        if instant is None:
            return default
        return instant.timestamp() if isinstance(instant, datetime) else instant


During = Annotated[Times, Depends()]


def progress(session: Session, model: ModelRow, asked_at: datetime) -> Placed:
    """Batches that came after the question don't count, or a busy stream would always be behind."""
    behind, stalled = placements.is_behind(session, model, as_of=asked_at), None
    if behind:
        state = session.get(PlacingRow, model.id)
        stalled = (state and state.error) or (None if workers.alive(session) else "No worker is running.")
    return Placed(version=versions.get(session, model).number, behind=behind, stalled=stalled)


async def catch_up(
    context: Context, name: str, seconds: float, lacks: Callable[[Session, ModelRow], bool] | None = None
) -> datetime:
    """Wait while the workers are placing samples, or only while something `lacks` too. Returns its start."""
    asked_at = now()

    def is_placing(session: Session, model: ModelRow) -> bool:
        placed = progress(session, model, asked_at)
        return placed.behind and not placed.stalled and (lacks is None or lacks(session, model))

    await _wait_while(is_placing, context, name, time.monotonic() + seconds)
    return asked_at


async def _wait_while(
    is_busy: Callable[[Session, ModelRow], bool], context: Context, name: str, deadline: float
) -> None:
    def is_worth_waiting() -> bool:
        with context.reading(name) as (session, model):
            return model.active_version is not None and is_busy(session, model)

    while time.monotonic() < deadline and await run_in_threadpool(is_worth_waiting):
        await anyio.sleep(LOOK_SECONDS)


async def _caught_up(name: Name, context: Context, wait: Wait = WAIT_SECONDS) -> datetime:
    return await catch_up(context, name, wait)


async def _judged(name: Name, context: Context, paging: Paged, wait: WaitForNews = 0) -> None:
    """Incidents are found as samples are placed or recorded, and surges and fades after that."""
    if paging.cursor is not None:
        return
    deadline = time.monotonic() + wait
    await run_in_threadpool(_store_recorded, context, name)
    asked_at, placed_at = await catch_up(context, name, wait), now()

    def is_judging(session: Session, model: ModelRow) -> bool:
        is_due = watches.is_due(session, model, placed_at) and bool(workers.alive(session))
        return is_due and not progress(session, model, asked_at).stalled

    await _wait_while(is_judging, context, name, deadline)


def _store_recorded(context: Context, name: str) -> None:
    with context.reading(name) as (_, model):
        model_id = model.id
    context.state.recorder.flush(model_id)


AskedAt = Annotated[datetime, Depends(_caught_up)]
Judged = Annotated[None, Depends(_judged)]


@router.get(MODEL + "/activity", dependencies=READ, response_model=Activity)
def get_activity(
    name: Name,
    context: Context,
    times: During,
    asked_at: AskedAt,
    step: Step = "day",
    prototype: OfPrototype = None,
    limit: Annotated[int, Query(ge=1, le=MAX_COUNTS)] = MAX_COUNTS,
    cursor: Annotated[str | None, Query(max_length=64, description="The last page's `next`.")] = None,
    order: Annotated[Literal["asc", "desc"], Query(description="`desc` is newest first.")] = "asc",
) -> Response:
    """Stored and recorded samples, by step and then by prototype. Steps without any are left out."""
    _store_recorded(context, name)
    period, descending, after = times.period, order == "desc", _after(cursor)
    if after and not descending:
        period = period._replace(start=max(period.start, after[0]))
    with context.reading(name) as (session, model):
        placed = progress(session, model, asked_at)
        blocks = activity.by_step(session, model, step, period, times.zone, prototype, descending=descending)
        with closing(blocks):
            found = _first(blocks, limit + 1, after, -1 if descending else 1).tolist()
    starts = {
        began: datetime.fromtimestamp(began, times.zone).isoformat() for began in {row[0] for row in found}
    }
    # Without `Activity`, since checking 50,000 items takes longer than counting them.
    reply: dict[str, Any] = placed.model_dump() | {
        "step": step,
        "zone": times.zone.key,
        "items": [
            {"start": starts[began], "prototype": of, "count": count, "novel": novel}
            for began, of, count, novel in found[:limit]
        ],
        "next": "{},{}".format(*found[limit - 1]) if len(found) > limit else None,
    }
    return Response(orjson.dumps(reply), media_type="application/json")


def _after(cursor: str | None) -> tuple[int, int] | None:
    if not cursor:
        return None
    if not (found := re.fullmatch(r"(-?[0-9]{1,12}),([0-9]{1,10})", cursor)):
        raise bad_cursor()
    return int(found[1]), int(found[2])


def _first(blocks: Iterator[Array], most: int, after: tuple[int, int] | None, sign: int) -> Array:
    kept: list[Array] = []
    for block in blocks:
        if after:
            later = sign * (block["start"] - after[0])
            block = block[
                (later > 0) | ((later == 0) & (sign * (block["prototype"].astype(int) - after[1]) > 0))
            ]
        kept.append(block)
        if sum(map(len, kept)) >= most:
            break
    return np.concatenate(kept)[:most]
