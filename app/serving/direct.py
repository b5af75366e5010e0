"""Routes that are documented like any other, but answer without FastAPI's dependency solver."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from app.auth import authorize, require


class DirectRoute(APIRoute):
    """Checks for a `read` key and calls the endpoint. Solving dependencies costs more than scoring a row."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)
        await authorize(scope, "read")
        response = await self.endpoint(Request(scope, receive))
        await response(scope, receive, send)


def add_direct_route(
    app: FastAPI,
    path: str,
    endpoint: Callable[[Request], Awaitable[Response]],
    *,
    takes: Callable[..., None],
    **documentation: Any,
) -> None:
    """`takes` is never called: its signature describes the parameters that `endpoint` reads for itself."""
    app.router.add_api_route(
        path,
        endpoint,
        methods=["POST"],
        dependencies=[require("read"), Depends(takes)],
        route_class_override=DirectRoute,
        **documentation,
    )
