"""The one handler: whatever goes wrong becomes an RFC 9457 problem (under /v2, that protocol's error)."""

import logging
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from gmat import errors
from gmat.errors import GmatError
from gmat_app import refusals
from gmat_app.store.database import storage_error

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 1
FAULTS_SHOWN = 5

STATUS: dict[type[Exception], int] = {
    refusals.UnauthorizedError: 401,
    refusals.ForbiddenError: 403,
    refusals.NotFoundError: 404,
    errors.UnknownPrototypeError: 404,
    refusals.StalledError: 408,
    refusals.ConflictError: 409,
    refusals.CorruptVersionError: 409,
    errors.NotTrainedError: 409,
    refusals.GoneError: 410,
    errors.LimitError: 413,
    errors.UnknownFormatError: 415,
    refusals.BusyError: 429,
    refusals.UnavailableError: 503,
    errors.BackboneError: 503,
    refusals.StorageFullError: 507,
    GmatError: 422,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(description="Stable, for programs.", examples=["bad_input"])
    detail: str = Field(description="The cause and what to do.", examples=["Row 3 has 5 values, expected 4."])
    columns: list[str] | None = Field(
        default=None,
        exclude_if=lambda columns: columns is None,
        description="Of a refused first table, whose types can still be chosen.",
    )


# For a route's `responses`. Naming 422 replaces FastAPI's own schema for it.
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": text,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status, text in {
        "422": "Bad content.",
        "4XX": "401 and 403: keys. 404: unknown. 409: wrong state. 410: erased. 413: past a limit. "
        "415: unknown format. 429: busy, see `Retry-After`.",
        "5XX": "503: a part is out of reach, see `Retry-After`. 507: the disk is full.",
    }.items()
}


def install(app: FastAPI) -> None:
    expected = (GmatError, RequestValidationError, HTTPException, SQLAlchemyError, OSError, ClientDisconnect)
    for kind in expected:
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    return error_response(request.scope["path"], error)


def error_response(path: str, error: Exception) -> Response:
    status, code, detail = _describe(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        headers["Retry-After"] = str(RETRY_SECONDS)
    detail = detail.encode(errors="replace").decode()  # it may quote a lone surrogate
    if path == "/v2" or path.startswith("/v2/"):
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    if isinstance(error, refusals.TableError):
        problem.columns = [name.encode(errors="replace").decode() for name in error.columns]
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def _describe(error: Exception) -> tuple[int, str, str]:
    error = storage_error(error) or error
    if isinstance(error, GmatError):
        status = next(STATUS[kind] for kind in type(error).__mro__ if kind in STATUS)
        return status, error.code, str(error)
    if isinstance(error, RequestValidationError):
        return 422, errors.InputError.code, describe_faults(list(error.errors()))
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        return status, status.name.lower(), f"{error.detail}. The routes are listed at /docs."
    if isinstance(error, ClientDisconnect):
        return 400, "incomplete_body", "The connection closed before the body was complete."
    log.error("A request failed", exc_info=error)
    return (
        500,
        "internal_error",
        "The service failed. Its log has the cause, under this reply's X-Request-ID.",
    )


def describe_faults(faults: list[Any]) -> str:
    """Pydantic's complaints, by place and without the input, which may be huge or private."""
    lines = [
        ".".join(str(part)[:80] for part in fault["loc"])
        + ": "
        + (
            "unknown field; /docs lists the known ones"
            if fault["type"] == "extra_forbidden"
            else fault["msg"]
        )
        for fault in faults[:FAULTS_SHOWN]
    ]
    if len(faults) > FAULTS_SHOWN:
        lines.append(f"and {len(faults) - FAULTS_SHOWN} more")
    return "; ".join(lines) + "."
