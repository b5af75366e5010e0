"""The client's calls on where stored samples belong: volumes over time, members, and similar samples."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Literal, TypeVar, Unpack

from gmat.client import replies
from gmat.client.connection import Json, model_path
from gmat.client.parts import send_in_parts
from gmat.client.scoring import Scoring
from gmat.client.sources import FileOptions, sources
from gmat.client.transport import Body
from gmat.errors import InputError

T = TypeVar("T")
Time = datetime | date | str | float | None

WAIT_SECONDS = 30.0
_LONGEST_WAIT = 20  # seconds, of one request
_PAGE, _NEIGHBOURS = 1000, 1000  # in one reply


class Count(replies.Reply):
    start: datetime
    prototype: int
    count: int
    novel: int  # those that were novel when they came


class Member(replies.StoredSample):
    batch: str
    prototype: int
    novelty_score: float  # lower is more typical
    is_novel: bool  # when it came


class Neighbour(Member):
    distance: float


class Neighbourhood(replies.Reply):
    id: str | None
    neighbours: list[Neighbour]


class Placed(list[T]):
    """A list that also says whether the service had placed all stored samples by its active version."""

    def __init__(self, items: Iterable[T], reply: Json) -> None:
        super().__init__(items)
        self.version: int = reply["version"]
        self.behind: bool = reply["behind"]
        self.stalled: str | None = reply["stalled"]  # why it is not catching up
        self.total: int | None = reply.get(
            "total"
        )  # of members: all that match, but for a search or an entity


class Activity(Scoring):
    """Each call waits up to `wait` seconds for the service to catch up. See `behind` on what it returns."""

    def activity(
        self,
        name: str,
        *,
        step: Literal["hour", "day", "week"] = "day",
        start: Time = None,
        end: Time = None,
        prototype: int | None = None,
        zone: str = "UTC",
        wait: float = WAIT_SECONDS,
    ) -> Placed[Count]:
        """Stored and recorded samples for each step and prototype. `end` is left out, as are empty steps.

        The steps follow the clocks of the IANA `zone`, as does a time that has no zone of its own.
        """
        query = {"step": step, "prototype": prototype, **period(start, end, zone)}
        first, items = self._list(f"{model_path(name)}/activity", query, wait, None, None)
        return Placed((Count(**item) for item in items), first)

    def members(
        self,
        name: str,
        prototype: int | None = None,
        *,
        by: Literal["time", "typical"] = "time",
        order: Literal["asc", "desc"] | None = None,
        start: Time = None,
        end: Time = None,
        zone: str = "UTC",
        novel: bool | None = None,
        search: str | None = None,
        entity: str | None = None,
        limit: int | None = 100,
        wait: float = WAIT_SECONDS,
    ) -> Placed[Member]:
        """A prototype's stored samples, or the whole model's: the newest or the most typical first.

        `search` finds text, in any case, in a sample, its meta or its id. `entity` is one of a series'.
        `limit=None` fetches them all.
        """
        query = {"by": by, "order": order, "novel": novel, "q": search, "entity": entity}
        path = model_path(name) + ("/samples" if prototype is None else f"/prototypes/{prototype}/members")
        first, items = self._list(path, query | period(start, end, zone), wait, limit, _PAGE)
        return Placed((Member(**item) for item in items), first)

    def similar(
        self,
        name: str,
        data: Any = None,
        *,
        sample_id: str | None = None,
        top: int = 10,
        wait: float = WAIT_SECONDS,
        **options: Unpack[FileOptions],
    ) -> Placed[Neighbourhood]:
        """The nearest stored samples: for each sample in `data`, or for the stored one with this id."""
        if (data is None) == (sample_id is None):
            raise InputError("Give either samples or a stored sample's id.")
        path, deadline = f"{model_path(name)}/similar", time.monotonic() + wait
        answers: list[Json] = []

        def post(body: Body | None, query: Json, _part: str = "") -> None:
            method = "GET" if body is None else "POST"
            answers.append(self._patiently(method, path, body, {"top": top, **query}, deadline))

        if sample_id is not None:
            post(None, {"sample_id": sample_id})
        else:
            spec = self._settled_input(name)
            for source in sources(data, **options):
                chunks = (replace(chunk, labels=None) for chunk in source.chunks(spec))
                send_in_parts(post, chunks, max(1, _NEIGHBOURS // max(top, 1)))
        if not answers:
            raise InputError("There are no samples to find similar ones for.", code="empty")
        results = (Neighbourhood(**result) for answer in answers for result in answer["results"])
        return Placed(results, max(answers, key=lambda answer: answer["behind"]))

    def _list(
        self, path: str, query: Json, wait: float, limit: int | None, page: int | None
    ) -> tuple[Json, list[Json]]:
        """The first reply, and the items of all."""
        query = {**query, "limit": page if limit is None else min(limit, page or limit)}
        first = reply = self._patiently("GET", path, None, query, time.monotonic() + wait)
        items = list(first["items"])
        while reply["next"] and (limit is None or len(items) < limit):
            reply = self._api.json("GET", path, params={**query, "cursor": reply["next"], "wait": 0})
            items += reply["items"]
        return first, items[:limit]

    def _patiently(self, method: str, path: str, body: Body | None, query: Json, deadline: float) -> Json:
        while True:
            left = max(0, deadline - time.monotonic())
            reply: Json = self._api.json(
                method, path, body, params={**query, "wait": min(left, _LONGEST_WAIT)}
            )
            if not reply["behind"] or reply["stalled"] or left <= _LONGEST_WAIT:
                return reply


def period(start: Time, end: Time, zone: str) -> dict[str, Any]:
    """As query parameters."""
    texts = (each.isoformat() if isinstance(each, date) else each for each in (start, end))
    return dict(zip(("from", "to"), texts, strict=True), zone=zone)
