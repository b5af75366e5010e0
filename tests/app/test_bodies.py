import gzip

import anyio
import pytest
from fastapi import Request
from hypothesis import given, settings
from hypothesis import strategies as st

from gmat.errors import LimitError
from gmat_app.bodies import read_body


def read(wire, piece_size, limit):
    pieces = [wire[start : start + piece_size] for start in range(0, len(wire), piece_size)]

    async def receive():
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

    request = Request({"type": "http", "headers": [(b"content-encoding", b"gzip")]}, receive)
    return anyio.run(read_body, request, limit)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.binary(min_size=1, max_size=8), min_size=1, max_size=3), st.integers(1, 3000))
def test_a_gzipped_body_is_read_exactly_up_to_the_limit_however_it_arrives(patterns, piece_size):
    members = [pattern * 200_000 for pattern in patterns]
    body, wire = b"".join(members), b"".join(map(gzip.compress, members))
    assert read(wire, piece_size, len(body)) == body
    with pytest.raises(LimitError):
        read(wire, piece_size, len(body) - 1)
