"""Keys, their scopes and their models. Each process has them in memory, so a check needs no database."""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from fastapi import Request, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from sqlalchemy import select
from starlette.types import Scope as Connection

from gmat_app.refusals import ForbiddenError, NotFoundError, UnauthorizedError, UnavailableError
from gmat_app.store.database import Database
from gmat_app.store.tables import KeyRow

Scope = Literal["read", "write", "admin"]
RANK = {"read": 0, "write": 1, "admin": 2}
REFRESH_SECONDS = 1.0
WAIT_SECONDS = 5.0  # for a read that a request depends on


@dataclass(frozen=True, kw_only=True, slots=True)
class Caller:
    id: str
    name: str
    scope: str
    models: tuple[str, ...] | None = None  # the names that it is limited to

    def may(self, scope: Scope) -> bool:
        return RANK[self.scope] >= RANK[scope]

    def covers(self, models: Collection[str] | None) -> bool:
        """Whether it may see all of these models. None stands for every model."""
        return self.models is None or (models is not None and set(models).issubset(self.models))

    def require_model(self, name: str) -> None:
        """The refusal is the same whether or not that model exists."""
        if self.models is not None and name not in self.models:
            message = (
                f"There is no model named {name[:64]!r} for this key. GET /v1/me lists the key's models."
            )
            raise NotFoundError(message, code="unknown_model")


ADMIN = Caller(id="admin", name="admin", scope="admin")


def digest(key: bytes) -> bytes:
    # Generated keys have 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key).digest()


class Keyring:
    def __init__(self, db: Database, admin_key: str, grace_seconds: float) -> None:
        self._db = db
        self._admin = digest(admin_key.encode())
        self._grace_seconds = grace_seconds
        self._keys: dict[bytes, Caller] = {}
        self._read_at = float("-inf")
        self._reading = anyio.Lock()
        self._thread = anyio.CapacityLimiter(1)  # its own, so that busy routes can't delay a revocation

    async def refresh(self) -> None:
        """See every change committed before this call. Callers that wait together share one read."""
        asked_at = time.monotonic()
        async with self._reading:
            if self._read_at <= asked_at:
                started_at = time.monotonic()
                self._keys = await anyio.to_thread.run_sync(self._read, limiter=self._thread)
                self._read_at = started_at

    async def find(self, key: bytes) -> Caller:
        hashed = digest(key)
        if hashed == self._admin:
            return ADMIN
        stale = time.monotonic() - self._read_at > self._grace_seconds + 2 * REFRESH_SECONDS
        if stale or hashed not in self._keys:  # another replica may have made it a moment ago
            with anyio.move_on_after(WAIT_SECONDS) as wait:
                await self.refresh()
            if wait.cancelled_caught:
                raise UnavailableError(
                    "Keys can't be checked just now. Try again.", code="database_unavailable"
                )
        if hashed not in self._keys:
            raise UnauthorizedError("This key is unknown or was revoked. Ask an admin for a new one.")
        return self._keys[hashed]

    def known(self, key: bytes) -> Caller | None:
        """As of the last refresh, so it works without the database."""
        return self._keys.get(digest(key))

    def _read(self) -> dict[bytes, Caller]:
        with self._db.read() as session:
            return {
                key.digest: Caller(
                    id=key.id,
                    name=key.name,
                    scope=key.scope,
                    models=None if key.models is None else tuple(key.models),
                )
                for key in session.scalars(select(KeyRow))
            }


def bearer(connection: Connection) -> bytes:
    """Empty if no key was sent."""
    scheme, _, key = dict(connection["headers"]).get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


async def authorize(connection: Connection, scope: Scope, *, narrows: bool = False) -> Caller:
    """The caller behind an ASGI connection's key, if it has this scope and may see the path's model.

    A route with no model in its path is closed to a key that is limited to models, unless it `narrows`:
    that is, unless it keeps to the caller's models by itself.
    """
    if not (key := bearer(connection)):
        raise UnauthorizedError("This route needs a key. Send it as `Authorization: Bearer KEY`.")
    caller: Caller = await connection["app"].state.keyring.find(key)
    connection["gmat.caller"] = caller
    if not caller.may(scope):
        raise ForbiddenError(f"This route needs a key with the {scope} scope; this key's is {caller.scope}.")
    if caller.models is not None:
        if (name := connection["path_params"].get("name")) is not None:
            caller.require_model(name)
        elif not narrows:
            raise ForbiddenError(
                "This route is for the whole service, and this key is limited to some models."
            )
    return caller


class KeyCheck(SecurityBase):
    def __init__(self, scope: Scope, narrows: bool) -> None:
        self.scope, self.narrows = scope, narrows
        self.model = HTTPBearer(
            description="Scopes: `read`, `write` and `admin`; each includes those before."
        )
        self.scheme_name = "key"

    async def __call__(self, request: Request) -> Caller:
        return await authorize(request.scope, self.scope, narrows=self.narrows)


def require(scope: Scope, *, narrows: bool = False) -> Any:
    """For a route's `dependencies`: checks the key, and states the scope in the OpenAPI document."""
    return Security(KeyCheck(scope, narrows), scopes=[scope])
