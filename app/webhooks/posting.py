"""One signed POST, as Standard Webhooks describes it, in bounded time and bytes.

It uses a socket and h11 rather than an HTTP client. So it connects to the very address that was checked, and
there is nothing that could follow a redirect, obey a proxy variable or log the URL.
"""

import base64
import hmac
import logging
import os
import secrets
import socket
import ssl
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

import anyio
import h11
import httpx
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from gmat.errors import InputError
from gmat_app.webhooks.hosts import NAME, Address, Hosts, resolve

log = logging.getLogger(__name__)

SECRET_PREFIX = "whsec_"
PORTS = {"http": 80, "https": 443}
MAX_REPLY_BYTES = 64 * 1024  # up to the end of the headers; the body is never read
REFUSED = "The host's address is private, loopback or otherwise not public, and GMAT_WEBHOOK_HOSTS omits it."


@dataclass(frozen=True, kw_only=True)
class Message:
    url: str
    secret: str
    id: str
    body: bytes


@dataclass(frozen=True)
class Outcome:
    status_code: int | None = None
    error: str | None = None  # in our own words: a library's may quote the URL or the reply


class _UndeliverableError(Exception):
    pass


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


class Poster:
    def __init__(self, hosts: Hosts, timeout_seconds: float) -> None:
        self._hosts, self._seconds = hosts, timeout_seconds

    def check(self, text: str) -> None:
        """Refuse a URL that can never work. A name's addresses can change, so those are checked in `post`."""
        host = ""
        with suppress(httpx.InvalidURL, UnicodeError):
            url = httpx.URL(text)
            if url.scheme in PORTS and (url.port is None or 0 < url.port < 2**16):
                host = url.raw_host.decode("ascii")
        if not (":" in host or NAME.fullmatch(host)):
            raise InputError("This is no webhook URL. Write it like https://HOST/PATH.", code="bad_url")
        if self._hosts.refuse_at_sight(host):
            raise InputError(REFUSED, code="host_not_allowed")

    async def post(self, message: Message) -> Outcome:
        try:
            with anyio.move_on_after(self._seconds):
                return _judge(await self._exchange(message))
            error = f"No answer came within {self._seconds:g} seconds."
        except _UndeliverableError as failure:
            error = str(failure)
        except socket.gaierror:
            error = "The host's name could not be resolved."
        except ssl.SSLCertVerificationError as failure:
            error = f"The receiver's certificate was refused: {failure.verify_message.rstrip('.')}."
        except ssl.SSLError:
            error = "TLS failed. Does the receiver speak https on this port?"
        except h11.RemoteProtocolError:
            error = "The reply was not HTTP, or its headers were too long."
        except (OSError, anyio.EndOfStream, anyio.BrokenResourceError):
            error = "The connection closed before a reply came."
        except Exception:  # it must still count as an attempt, or it would never be given up
            log.exception("A webhook's message could not be sent")
            error = "The message could not be sent. The service's log has the cause."
        return Outcome(error=error)

    async def _exchange(self, message: Message) -> int:
        url = httpx.URL(message.url)
        host = url.raw_host.decode()
        # A thread of its own, so that a silent name server holds up nobody else.
        found = await anyio.to_thread.run_sync(
            resolve, host, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
        allowed = [address for address in found if self._hosts.allow(host, address)]
        async with AsyncExitStack() as exits:
            stream = await self._connect(allowed, url.port or PORTS[url.scheme])
            exits.push_async_callback(anyio.aclose_forcefully, stream)
            if url.scheme == "https":
                stream = await TLSStream.wrap(
                    stream, hostname=host.rstrip("."), ssl_context=self._tls, standard_compatible=False
                )
            http = h11.Connection(h11.CLIENT, MAX_REPLY_BYTES)
            request = h11.Request(method="POST", target=url.raw_path, headers=_headers(url, message))
            parts: list[h11.Event] = [request, h11.Data(message.body), h11.EndOfMessage()]
            await stream.send(b"".join(http.send(part) or b"" for part in parts))
            return await _status(http, stream)

    async def _connect(self, addresses: list[Address], port: int) -> ByteStream:
        cause = REFUSED
        for tried, address in enumerate(addresses):
            # An address that drops packets leaves the next ones some of the time.
            with anyio.move_on_after(self._seconds / 3 if tried + 1 < len(addresses) else None):
                try:
                    return await anyio.connect_tcp(address, port)
                except OSError as error:
                    number = getattr(error.__cause__, "errno", None) or error.errno
                    cause = f"No connection could be made: {os.strerror(number) if number else 'no cause'}."
        raise _UndeliverableError(cause)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()  # certifi's roots, or those of SSL_CERT_FILE or SSL_CERT_DIR


def _headers(url: httpx.URL, message: Message) -> list[tuple[str, str]]:
    stamp = str(int(time.time()))
    key = base64.b64decode(message.secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message.id}.{stamp}.".encode() + message.body, "sha256")
    headers = {
        "Host": url.netloc.decode(),
        "User-Agent": "gmat",
        "Connection": "close",
        "Content-Type": "application/json",
        "Content-Length": str(len(message.body)),
        "webhook-id": message.id,
        "webhook-timestamp": stamp,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    if url.userinfo:
        headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        )
    return list(headers.items())


async def _status(http: h11.Connection, stream: ByteStream) -> int:
    left = MAX_REPLY_BYTES
    while not isinstance(event := http.next_event(), h11.Response):
        if event is h11.NEED_DATA:
            if left <= 0:
                raise h11.RemoteProtocolError("too long")
            piece = await stream.receive(left)
            left -= len(piece)
            http.receive_data(piece)
    return event.status_code


def _judge(status: int) -> Outcome:
    if 200 <= status < 300:
        return Outcome(status)
    advice = " Redirects are not followed: give the final URL." if 300 <= status < 400 else ""
    return Outcome(status, f"The receiver answered {status}.{advice}")
