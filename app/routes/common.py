"""What every route shares: the checks before it, its context, and paging."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr
from sqlalchemy import BigInteger, ColumnElement, Select, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from gmat.errors import InputError, UnknownFormatError
from gmat_app.auth import Caller, KeyCheck, require
from gmat_app.bodies import parse_json, read_body
from gmat_app.errors import PROBLEMS
from gmat_app.logs import request_id
from gmat_app.refusals import UnavailableError
from gmat_app.settings import ServiceSettings
from gmat_app.store import models
from gmat_app.store.database import Database
from gmat_app.store.tables import AuditRow, ModelRow
from gmat_app.store.versions import MAX_NUMBER

T = TypeVar("T")

MODEL = "/v1/models/{name}"
ADMIN_MODEL = "/v1/admin/models/{name}"
MAX_JSON_BYTES = 8 * 1024 * 1024
MAX_PAGE = 1000

READ, WRITE, ADMIN = [require("read")], [require("write")], [require("admin")]
# For routes with no model in their path that keep to the caller's models by themselves. See `authorize`.
NARROWED_READ, NARROWED_ADMIN = [require("read", narrows=True)], [require("admin", narrows=True)]

Name = Annotated[str, Path(description="The model's name.", examples=["example"])]
Number = Annotated[int, Path(ge=0, le=MAX_NUMBER, examples=[1])]
PrototypeId = Annotated[int, Field(ge=0, le=MAX_NUMBER, strict=True)]
GivenLabel = StrictStr | StrictInt | StrictFloat | StrictBool | None
AtVersion = Annotated[int | None, Query(ge=0, le=MAX_NUMBER, description="Default: the active version.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=256, description="A retry with the same key returns the first try's result."
    ),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)

    @classmethod
    def fields_of(cls, row: object) -> dict[str, Any]:
        """Those of this reply's fields that the row has under the same name."""
        return {name: getattr(row, name) for name in cls.model_fields if hasattr(row, name)}


class CheckedRoute(APIRoute):
    """Checks the key, the load and a JSON body first. FastAPI would read any body before any dependency."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        (check,) = (each.dependency for each in self.dependencies if isinstance(each.dependency, KeyCheck))

        async def checked(request: Request) -> Response:
            await check(request)
            request.scope["gmat.audit_as"] = self.name if check.scope == "admin" else None
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise InputError("The address holds a NUL character (%00). Remove it.")
            state = request.app.state
            if state.routes_in_flight >= state.settings.max_in_flight:
                raise UnavailableError("Too many requests are under way. Try again shortly.", code="busy")
            state.routes_in_flight += 1
            try:
                if self.body_field:
                    await _read_json(request)
                return await handle(request)
            finally:
                state.routes_in_flight -= 1

        return checked


async def _read_json(request: Request) -> None:
    request._body = await read_body(request, MAX_JSON_BYTES)  # where Starlette keeps what it has read
    if request._body:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise UnknownFormatError("This route takes JSON. Send `Content-Type: application/json`.")
        request._json = parse_json(request._body)


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=CheckedRoute,
        responses=PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )


class RequestContext:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.state = request.app.state
        self.db: Database = self.state.db
        self.settings: ServiceSettings = self.state.settings
        self.caller: Caller = request.scope["gmat.caller"]
        self.audit: dict[str, Any] = {}  # details for the audit record

    @contextmanager
    def write(self) -> Iterator[Session]:
        """The request's one transaction. On an admin's route it includes the audit record."""
        with self.db.write() as session:
            yield session
            if action := self.request.scope["gmat.audit_as"]:
                session.add(
                    AuditRow(
                        key_id=self.caller.id,
                        key_name=self.caller.name,
                        action=action,
                        target=self.request.scope["path"],
                        details=self.audit,
                        request_id=request_id.get(),
                    )
                )

    def visible(self, model_id: InstrumentedAttribute[Any]) -> ColumnElement[bool]:
        """The condition that a row is of a model which the caller may see."""
        if self.caller.models is None:
            return true()
        return model_id.in_(select(ModelRow.id).where(ModelRow.name.in_(self.caller.models)).correlate(None))

    def model(self, session: Session, name: str, *, lock: bool = False) -> ModelRow:
        """One that is named elsewhere than in the path, which `authorize` has checked."""
        self.caller.require_model(name)
        return models.get(session, name, lock=lock)

    @contextmanager
    def reading(self, name: str) -> Iterator[tuple[Session, ModelRow]]:
        with self.db.read() as session:
            yield session, models.get(session, name)

    @contextmanager
    def changing(self, name: str) -> Iterator[tuple[Session, ModelRow]]:
        """Lock a model. If its answers change, this process gives the new ones before the reply is sent."""
        with self.write() as session:
            model = models.get(session, name, lock=True)
            revision = model.revision
            yield session, model
        if model.revision != revision:
            self.state.registry.refresh(name)


async def _context(request: Request) -> RequestContext:
    return RequestContext(request)


Context = Annotated[RequestContext, Depends(_context)]


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.", examples=[None])


class Paging:
    def __init__(
        self,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
        cursor: Annotated[str | None, Query(max_length=256, description="The last page's `next`.")] = None,
        order: Annotated[Literal["asc", "desc"] | None, Query(description="`desc` is newest first.")] = None,
    ) -> None:
        self.limit, self.cursor, self.order = limit, cursor or None, order

    def of(
        self, session: Session, query: Select[T], key: InstrumentedAttribute[Any], default: str = "asc"
    ) -> tuple[Sequence[T], str | None]:
        """One page of rows in the order of a unique column, and the next page's cursor."""
        ascending = (self.order or default) == "asc"
        if self.cursor is not None:
            last = cursor_number(self.cursor) if isinstance(key.type, BigInteger) else self.cursor
            query = query.where(key > last if ascending else key < last)
        rows = session.scalars(query.order_by(key if ascending else key.desc()).limit(self.limit + 1)).all()
        more = len(rows) > self.limit
        return rows[: self.limit], str(getattr(rows[self.limit - 1], key.key)) if more else None


Paged = Annotated[Paging, Depends()]


def cursor_number(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 12):
        raise bad_cursor()
    return int(cursor)


def bad_cursor() -> InputError:
    return InputError("The cursor is not one of this list's. Pass the last page's `next`.", code="bad_cursor")
