import socket

import pytest

from tests.harness.webhooks import Receiver


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that were resolved. In this process `*.test` is 127.0.0.1, and no other name exists."""
    real, asked = socket.getaddrinfo, []

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        name = host.decode() if isinstance(host, bytes) else host
        if name.endswith(".test") and not flags & socket.AI_NUMERICHOST:
            asked.append(name)
            host = "127.0.0.1"
        return real(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked
