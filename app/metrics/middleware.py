"""Counts and times every request."""

from functools import cache
from http import HTTPMethod
from time import perf_counter

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.metrics.instruments import Instruments

METHODS = frozenset(HTTPMethod)


class Measure:
    """Labels hold route templates and known methods only, so no request can add series at will."""

    def __init__(self, app: ASGIApp, instruments: Instruments) -> None:
        @cache
        def series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
            return instruments.requests.labels(method, route, status), instruments.latency.labels(
                method, route
            )

        self.app = app
        self.series = series

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, watch)
        finally:
            method = scope["method"] if scope["method"] in METHODS else "other"
            requests, latency = self.series(method, getattr(scope.get("route"), "path", "other"), status)
            requests.inc()
            latency.observe(perf_counter() - start)
