"""Events made to order, and a receiver on loopback to send them to."""

import json
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from gmat_app.store import events, models
from gmat_app.store.database import Database


def announce(
    db: Database, count: int = 1, *, name: str = "m", type: Any = "kind_emerging", **more: Any
) -> list[str]:
    """Add events in one transaction. Returns their ids."""
    with db.write() as session:
        model = models.get(session, name, lock=True)
        summary = f"{events.KIND if 'prototype' in more else 'The model'} did something."
        added = [events.add(session, model, type, summary, {}, **more) for _ in range(count)]
        return [event.id for event in added if event]


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Keeps each POST, then answers with `status`, or has `answer` write the reply.

    Its port is its own from the start, and refuses connections unless it is `up`.
    """

    request_queue_size = 64

    def __init__(self, *, up: bool = True, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[Received] = []
        self.connections, self.status = 0, 204
        self.answer: Callable[[BaseHTTPRequestHandler], None] | None = None
        self.closing = threading.Event()
        self._tls = tls
        self._thread = threading.Thread(target=self.serve_forever, args=[0.02])
        if up:
            self.start()

    def start(self) -> None:
        self.server_activate()
        self._thread.start()

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # the base class would look the address up
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        with (
            suppress(OSError),
            self._tls.wrap_socket(request, server_side=True) if self._tls else request as peer,
        ):
            super().finish_request(peer, client_address)

    def ids(self) -> list[str]:
        return [each.headers["webhook-id"] for each in self.received]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(Received(self.path, dict(self.headers), body))
        if self.server.answer:
            return self.server.answer(self)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass
