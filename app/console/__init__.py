"""The web console and the API reference: static files that call only the public API."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # revalidated, so that an upgrade never mixes old and new modules
}
PAGES = {"/": "index.html", "/docs": "docs.html"}


def install(app: FastAPI) -> None:
    """Serve `/`, `/docs` and their files under `/console/`. None of them needs a key or holds any data."""
    mimetypes.add_type("text/javascript", ".js")  # some systems say text/plain, which browsers won't run
    files = StaticFiles(directory=Path(__file__).with_name("static"))

    async def send(request: Request) -> Response:
        route = request.scope["route"].path
        response = await files.get_response(PAGES.get(route) or request.path_params["file"], request.scope)
        response.headers.update(HEADERS)
        return response

    for path in (*PAGES, "/console/{file:path}"):
        app.add_api_route(path, send, methods=["GET", "HEAD"], include_in_schema=False)
