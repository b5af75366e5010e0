"""Routes that are documented like any other, but answer without FastAPI's router and dependency solver."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from gmat_app.auth import authorize, require
from gmat_app.errors import error_response


class DirectRoute(APIRoute):
    """Checks for a `read` key and calls the endpoint. Solving dependencies costs more than scoring a row."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)
        await authorize(scope, "read")
        response = await self.endpoint(Request(scope, receive))
        await response(scope, receive, send)


class Shortcut:
    """The innermost middleware: hands a direct route its requests, past the layers that the others need."""

    def __init__(self, app: ASGIApp, routes: list[DirectRoute]) -> None:
        self.app = app
        self.routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self.routes if scope.get("method") == "POST" else ():
            if match := route.path_regex.fullmatch(scope["path"]):
                scope["route"], scope["path_params"] = route, match.groupdict()
                try:
                    return await route.handle(scope, receive, send)
                except Exception as error:
                    return await error_response(scope["path"], error)(scope, receive, send)
        await self.app(scope, receive, send)


def add_shortcut(app: FastAPI) -> None:
    """Call once the direct routes are in place, and before any other middleware is added."""
    app.add_middleware(Shortcut, routes=[route for route in app.routes if isinstance(route, DirectRoute)])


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
