"""Request bodies, read within a limit that also holds after decompression."""

import zlib
from collections.abc import AsyncIterator
from typing import Any

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from gmat.errors import InputError, LimitError, UnknownFormatError

PIECE_BYTES = 1024 * 1024
MAX_JSON_DEPTH = 32
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


async def read_body(request: Request, limit: int) -> bytes:
    return b"".join([piece async for piece in stream_body(request, limit)])


def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    headers = dict(request.scope["headers"])
    declared = headers.get(b"content-length", b"")
    if declared.isdigit() and int(declared) > limit:
        raise _too_large(limit)
    encoding = headers.get(b"content-encoding", b"identity").lower()
    if encoding not in (b"identity", b"gzip", b"deflate"):
        raise UnknownFormatError("This Content-Encoding is not supported. Use gzip, deflate or none.")
    pieces = _arriving(request.receive, limit)
    return pieces if encoding == b"identity" else _inflated(pieces, limit)


def parse_json(body: bytes) -> Any:
    """A body without samples, holding nothing that a database would refuse."""
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        message = f"The body is not valid JSON: {error.msg}, at line {error.lineno}, column {error.colno}."
        raise InputError(message, code="bad_json") from None
    _check(value, MAX_JSON_DEPTH)
    return value


def _check(value: Any, depth: int) -> None:
    if depth < 0:
        raise LimitError(f"The JSON is nested more than {MAX_JSON_DEPTH} deep.")
    if isinstance(value, str) and "\0" in value:
        raise InputError("The body holds a NUL character (\\u0000). Remove it.")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth - 1)


async def _arriving(receive: Receive, limit: int) -> AsyncIterator[bytes]:
    size, more = 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece, more = message.get("body", b""), message.get("more_body", False)
        if (size := size + len(piece)) > limit:
            raise _too_large(limit)
        yield piece


async def _inflated(pieces: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(GZIP_OR_ZLIB)
    size = 0
    try:
        async for piece in pieces:
            while piece:
                if inflater.eof:  # gzip files may be joined end to end
                    inflater = zlib.decompressobj(GZIP_OR_ZLIB)
                plain = inflater.decompress(piece, PIECE_BYTES)
                if (size := size + len(plain)) > limit:
                    raise _too_large(limit)
                yield plain
                piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        plain = inflater.flush()
        if size + len(plain) > limit:
            raise _too_large(limit)
        yield plain
    except zlib.error:
        raise InputError("The body is not compressed as its Content-Encoding says.") from None
    if not inflater.eof:
        raise InputError("The compressed body is cut short. Send it again.")


def _too_large(limit: int) -> LimitError:
    return LimitError(f"The body is over this route's limit of {limit:,} bytes. Send it in smaller parts.")
