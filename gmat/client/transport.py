"""Sends a request: finds the key, retries where that is safe, and turns a refusal into an exception."""

import hashlib
import os
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx
import orjson
import socksio

from gmat.client.errors import ApiError, UnreachableError
from gmat.client.proxies import proxy_for
from gmat.errors import InputError

DEFAULT_URL = "http://127.0.0.1:8000"
LONGEST_PAUSE = 30.0
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_BUSY = {429, 502, 503, 504}
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, socksio.SOCKSError)


@dataclass(frozen=True, slots=True)
class Body:
    content: bytes | Path  # a file is streamed, from its start at each attempt
    content_type: str

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def blocks(self) -> Iterator[bytes]:
        if isinstance(self.content, bytes):
            yield self.content
            return
        with self.content.open("rb") as file:
            while block := file.read(1 << 20):
                yield block

    @classmethod
    def json(cls, value: Any) -> "Body":
        try:
            return cls(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), "application/json")
        except orjson.JSONEncodeError as error:
            raise InputError(f"This can't be sent as JSON: {error}.") from None


def escaped(text: str) -> str:
    """For use in a path. Dots are escaped too, or `..` would climb."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def segment(text: str) -> str:
    """The service decodes a path before it picks the route, so escaping can't make a slash harmless."""
    if not text or "/" in text:
        raise InputError(f"{text!r} is not a name or an id: those are not empty, and hold no slash.")
    return escaped(text)


def local_key_file(data_dir: str | os.PathLike[str] | None = None) -> Path:
    """Where `gmat serve` leaves the admin key that it generates."""
    return Path(data_dir or os.environ.get("GMAT_DATA_DIR") or "gmat-data") / "admin.key"


class Transport:
    def __init__(
        self,
        url: str | None,
        key: str | None,
        data_dir: str | os.PathLike[str] | None,
        *,
        timeout: float,
        retries: int,
    ) -> None:
        address = _address(url or os.environ.get("GMAT_URL") or DEFAULT_URL)
        local = address.host in _LOOPBACK
        key = key or os.environ.get("GMAT_KEY") or os.environ.get("GMAT_ADMIN_KEY")
        if key and address.userinfo:
            raise InputError(
                "The address has a user and a password, which would be sent in place of the key. "
                "Take them out of it, or give no key if a proxy adds one."
            )
        if not (key or address.userinfo) and local:  # the local admin key never goes to another host
            with suppress(FileNotFoundError, NotADirectoryError):
                key = local_key_file(data_dir).read_text()
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("The key holds a character that no key has. Copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        direct = local and address.scheme == "http"  # a proxy can't reach our loopback
        self._proxy = None if direct else proxy_for(address)
        try:
            route = httpx.HTTPTransport(proxy=self._proxy, trust_env=not direct)
        except OSError as error:
            raise InputError(f"Can't read the certificates that SSL_CERT_FILE names: {error}.") from None
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=route,
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        repeatable: bool = True,
        into: IO[bytes] | None = None,
    ) -> httpx.Response:
        """A request that is not `repeatable` is sent again only when the service can't have acted on it.

        With `into`, a good reply's body goes to that file as it arrives, in place of what the file held.
        """
        headers = {"Idempotency-Key": _as_header(idempotency_key)} if idempotency_key else {}
        if body is not None:
            headers |= {"Content-Type": body.content_type, "Content-Length": str(body.size)}
        given = {name: value for name, value in (params or {}).items() if value is not None}
        attempt, maybe_done = 0, False
        while True:
            last = attempt >= self._retries
            pause = min(LONGEST_PAUSE, 0.25 * 2**attempt) * random.uniform(0.5, 1)
            content = None if body is None else body.blocks()
            try:
                with self._http.stream(method, path, content=content, params=given, headers=headers) as reply:
                    if into is None or not reply.is_success:
                        reply.read()
                    else:
                        into.truncate(into.seek(0))
                        into.writelines(reply.iter_bytes())
            except (httpx.RequestError, socksio.SOCKSError) as error:
                sent = not isinstance(error, _UNSENT)
                if last or (sent and not repeatable):
                    raise UnreachableError(self._silence(error, sent=sent)) from error
                maybe_done |= sent
            else:
                if reply.is_success or (method == "DELETE" and maybe_done and reply.status_code == 404):
                    return reply
                if last or reply.status_code not in (_BUSY if repeatable else {429}):
                    raise self._refusal(reply)
                asked = reply.headers.get("Retry-After", "")
                pause += min(LONGEST_PAUSE, int(asked)) if asked.isdecimal() else 0
            time.sleep(pause)
            attempt += 1

    def json(self, method: str, path: str, body: Body | None = None, **options: Any) -> Any:
        return self.parsed(self.send(method, path, body, **options))

    def parsed(self, reply: httpx.Response) -> Any:
        try:
            return orjson.loads(reply.content)
        except orjson.JSONDecodeError:
            raise self._refusal(reply) from None

    def pages(self, path: str, **params: Any) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time."""
        cursor = None
        while True:
            page = self.json("GET", path, params={"limit": 200, "cursor": cursor, **params})
            yield from page["items"]
            if (cursor := page.get("next")) is None:
                return

    def _silence(self, error: Exception, *, sent: bool) -> str:
        cause = str(error).rstrip(".") or type(error).__name__
        if sent:
            return f"The service at {self.url} did not answer ({cause}). It may have acted on the request."
        if self._proxy:
            return f"Can't reach {self.url} through the proxy {self._proxy.url} ({cause}). See NO_PROXY."
        return f"Can't reach {self.url} ({cause}). Start `gmat serve`, or set GMAT_URL to the right address."

    def _refusal(self, reply: httpx.Response) -> ApiError:
        status = reply.status_code
        try:
            problem = reply.json()
            detail, code = str(problem["detail"]), str(problem["code"])
        except (ValueError, LookupError, TypeError):
            detail = f"{self.url} answered {status} {reply.reason_phrase}, and not as a gmat service does."
            code = "unexpected_reply"
        if status == 401 and "Authorization" not in self._http.headers:
            detail = "No key was found. Set GMAT_KEY, or GMAT_DATA_DIR to the local service's data directory."
        return ApiError(detail, status=status, code=code)


def _as_header(key: str) -> str:
    """The key itself, or its hash if a header can't hold it."""
    if key.isascii() and key.isprintable() and key == key.strip():
        return key
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.scheme in {"http", "https"} and address.host and (address.port or 0) < 2**16:
            return address
    shown = url.rpartition("@")[2]  # without a password
    raise InputError(f"{shown!r} is not the address of a service. Write it like {DEFAULT_URL}.")
