"""The client's calls on emerging groups and incidents."""

from datetime import datetime
from itertools import islice
from typing import Literal

from gmat.client import replies
from gmat.client.connection import Connection, model_path
from gmat.client.events import NEWS_SECONDS


class Group(replies.Reply):
    id: int
    status: str  # emerging, added or dispersed
    samples: int  # its members that are still stored
    first_seen: datetime
    last_seen: datetime
    nearest: int  # the prototype that had most of them
    became: int | None  # its own prototype, once it is added
    suggested_name: str | None
    examples: list[replies.StoredSample]  # none for a `read` key


class Incident(replies.Reply):
    id: str
    entity: str | None
    status: str  # open or closed
    start: datetime  # the time of its first novel row
    end: datetime | None  # and of its last, once it has closed
    last_novel: datetime
    novel_rows: int
    fields: list[str]  # at fault, the most blamed first


class Signals(Connection):
    def emerging(self, name: str, *, ended: bool = False) -> list[Group]:
        """Groups of recent samples that are no prototype yet, newest first; with `ended`, past ones too."""
        return [Group(**item) for item in self._api.pages(f"{model_path(name)}/emerging", all=ended or None)]

    def group_samples(self, name: str, group: int) -> list[replies.StoredSample]:
        """An emerging group's members that are still stored, the most central first."""
        path = f"{model_path(name)}/emerging/{int(group)}/samples"
        return [replies.StoredSample(**item) for item in self._api.pages(path)]

    def incidents(
        self,
        name: str,
        *,
        status: Literal["open", "closed"] | None = None,
        entity: str | None = None,
        limit: int | None = 100,
        wait: float = NEWS_SECONDS,
    ) -> list[Incident]:
        """A series' runs of novel rows, uploaded or recorded. The last to be opened comes first.

        It first waits up to `wait` seconds until the rows that were sent before are judged.
        """
        items = self._api.pages(f"{model_path(name)}/incidents", status=status, entity=entity, wait=wait)
        return [Incident(**item) for item in islice(items, limit)]
