"""Keys and scopes. Every process keeps the keys' hashes in memory, so a request makes no database call."""

import hashlib
import time
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from fastapi import Request, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from sqlalchemy import select
from starlette.types import Scope as Connection

from gmat_app.refusals import ForbiddenError, UnauthorizedError, UnavailableError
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

    def may(self, scope: Scope) -> bool:
        return RANK[self.scope] >= RANK[scope]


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

    def _read(self) -> dict[bytes, Caller]:
        with self._db.read() as session:
            keys = session.scalars(select(KeyRow))
            return {key.digest: Caller(id=key.id, name=key.name, scope=key.scope) for key in keys}


async def authorize(connection: Connection, scope: Scope) -> Caller:
    """The caller behind an ASGI connection's key, if it has this scope."""
    scheme, _, key = dict(connection["headers"]).get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not key:
        raise UnauthorizedError("This route needs a key. Send it as `Authorization: Bearer KEY`.")
    caller: Caller = await connection["app"].state.keyring.find(key.strip())
    connection["gmat.caller"] = caller
    if not caller.may(scope):
        raise ForbiddenError(f"This route needs a key with the {scope} scope; this key's is {caller.scope}.")
    return caller


class KeyCheck(SecurityBase):
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.model = HTTPBearer(
            description="Scopes: `read`, `write` and `admin`; each includes those before."
        )
        self.scheme_name = "key"

    async def __call__(self, request: Request) -> Caller:
        return await authorize(request.scope, self.scope)


def require(scope: Scope) -> Any:
    """For a route's `dependencies`: checks the key, and states the scope in the OpenAPI document."""
    return Security(KeyCheck(scope), scopes=[scope])
