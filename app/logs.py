"""JSON logs on standard error, with request ids, and never a key, a query string or a sample."""

import logging
import random
import re
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gmat_app.errors import error_response

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_USABLE_ID = re.compile(rb"[\w.:-]{1,128}")
_PROBES = frozenset({"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if request_id.get():
            line["request_id"] = request_id.get()
        if record.exc_info and (error := record.exc_info[1]):
            # The type and the place, without the message, which may quote a sample.
            line["error"] = type(error).__name__
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return orjson.dumps(line).decode()


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("gmat_app", "gmat_worker", "gmat"):
        logging.getLogger(name).setLevel(level.upper())


class RequestLog:
    """Gives each request an id, a log line and a count, and an unforeseen failure a proper reply."""

    def __init__(self, app: ASGIApp, *, enabled: bool, count: Callable[[Scope, int, float], None]) -> None:
        self.app = app
        self.count = count
        self.enabled = enabled

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        status = 0
        ident = dict(scope["headers"]).get(b"x-request-id")
        if not (ident and _USABLE_ID.fullmatch(ident)):
            ident = b"%016x" % random.getrandbits(64)
        token = request_id.set(ident.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", ident)]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            if status:
                raise
            await error_response(scope["path"], error)(scope, receive, send_with_id)
        finally:
            seconds = time.perf_counter() - started
            self.count(scope, status or 500, seconds)
            if self.enabled and (status != 200 or scope["path"] not in _PROBES):
                _write(scope, status, seconds)
            request_id.reset(token)


def _write(scope: Scope, status: int, seconds: float) -> None:
    head, samples, _ = scope["path"].partition("/samples/")  # what follows is an id of the user's
    caller = scope.get("gmat.caller")
    line: dict[str, Any] = {
        "time": datetime.now(UTC),
        "level": "info",
        "message": "request",
        "request_id": request_id.get(),
        "method": scope["method"],
        "path": (head + samples)[:300],
        "status": status,
        "ms": round(seconds * 1000, 2),
        "key_id": caller and caller.id,
    }
    # Written directly: a trip through `logging` would cost a good share of a one-row request.
    with suppress(OSError):  # a full disk or a closed pipe must not stop scoring
        sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())
