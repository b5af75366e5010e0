"""The client's calls on events and webhooks."""

import logging
import time
from collections.abc import Iterator, Sequence
from itertools import islice

from gmat.client import replies
from gmat.client.activity import Time, period
from gmat.client.connection import Connection, given, model_path
from gmat.client.errors import ApiError, UnreachableError
from gmat.client.transport import segment

log = logging.getLogger("gmat.client")

WEBHOOKS = "/v1/admin/webhooks"
NEWS_SECONDS = 20.0
Types = str | Sequence[str] | None


class Events(Connection):
    def events(
        self,
        name: str | None = None,
        *,
        types: Types = None,
        prototype: int | None = None,
        start: Time = None,
        end: Time = None,
        zone: str = "UTC",
        after: str | None = None,
        limit: int | None = 100,
        wait: float = NEWS_SECONDS,
    ) -> list[replies.Event]:
        """One model's or all, last recorded first; with `after`, those later than that id, oldest first.

        `start` and `end` bound the events' `time`. A time with no zone is in `zone`. For one model, it
        first waits up to `wait` seconds until the samples that were sent before are judged.
        """
        params = {"after": after, "prototype": prototype, **period(start, end, zone)}
        path = "/v1/events" if name is None else f"{model_path(name)}/events"
        items = self._api.pages(path, type=_listed(types), wait=None if name is None else wait, **params)
        return [replies.Event(**item) for item in islice(items, limit)]

    def follow_events(
        self,
        name: str | None = None,
        *,
        types: Types = None,
        prototype: int | None = None,
        after: str | None = None,
        poll_seconds: float = 1.0,
    ) -> Iterator[replies.Event]:
        """Each event later than the id `after`, or else from this call on, in order and without end.

        It waits out an outage of the service, and misses nothing. `after="0"` starts with the oldest.
        """

        def follow(last: str) -> Iterator[replies.Event]:
            while True:
                found = []
                try:
                    found = self.events(name, types=types, prototype=prototype, after=last, wait=0)
                except (UnreachableError, ApiError) as error:
                    if isinstance(error, ApiError) and error.status < 500 and error.status != 429:
                        raise
                    log.warning("Still following events: %s", error)
                yield from found
                if found:
                    last = found[-1].id
                else:
                    time.sleep(poll_seconds)

        return follow(after or next((event.id for event in self.events(name, limit=1, wait=0)), "0"))

    def create_webhook(
        self, url: str, *, types: Types = None, model: str | None = None
    ) -> replies.NewWebhook:
        """The reply has the `secret` that signs its messages, this once."""
        body = given(url=url, types=_listed(types), model=model)
        return replies.NewWebhook(**self._api.json("POST", WEBHOOKS, body, repeatable=False))

    def webhooks(self) -> list[replies.Webhook]:
        return [replies.Webhook(**item) for item in self._api.pages(WEBHOOKS)]

    def webhook(self, webhook_id: str) -> replies.Webhook:
        return replies.Webhook(**self._api.json("GET", _path(webhook_id)))

    def delete_webhook(self, webhook_id: str) -> None:
        self._api.send("DELETE", _path(webhook_id))

    def test_webhook(self, webhook_id: str) -> replies.Delivery:
        """Send one test message, and wait for the receiver. See the reply's `status` and `log`."""
        return replies.Delivery(**self._api.json("POST", f"{_path(webhook_id)}/test", repeatable=False))

    def deliveries(
        self, webhook_id: str, *, status: replies.DeliveryStatus | None = None, limit: int | None = 100
    ) -> list[replies.Delivery]:
        """Newest first."""
        items = self._api.pages(f"{_path(webhook_id)}/deliveries", status=status)
        return [replies.Delivery(**item) for item in islice(items, limit)]

    def retry_delivery(self, webhook_id: str, delivery_id: str) -> replies.Delivery:
        """Queue one again, even if it was delivered."""
        path = f"{_path(webhook_id)}/deliveries/{segment(delivery_id)}/retry"
        return replies.Delivery(**self._api.json("POST", path))

    def retry_deliveries(self, webhook_id: str) -> int:
        """Send every event that has failed or is waiting, at once. Returns how many there are."""
        return self._api.json("POST", f"{_path(webhook_id)}/retry")["queued"]


def _path(webhook_id: str) -> str:
    return f"{WEBHOOKS}/{segment(webhook_id)}"


def _listed(types: Types) -> list[str] | None:
    return None if types is None else [types] if isinstance(types, str) else list(types)
