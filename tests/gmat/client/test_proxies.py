"""What a company's machine has in its environment. The proxy here leads only to the tests' own service."""

import gc
import os
import select
import socket
import threading
from contextlib import ExitStack
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx
import pytest

from gmat.client import Client, UnreachableError
from gmat.client.proxies import proxy_for
from gmat.errors import InputError


class Socks(BaseRequestHandler):
    def handle(self):
        self.request.recv(1024)
        self.request.sendall(self.server.greeting)
        if asked := self.request.recv(1024):
            self.server.hosts.append(asked[5:-2].decode())
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", self.server.upstream)) as service:
                peers = {self.request: service, service: self.request}
                while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                    peers[source].sendall(data)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # httpcore doesn't close a refused handshake's socket
def test_requests_go_through_a_socks_proxy(service, monkeypatch):
    with ExitStack() as stack:
        proxy = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Socks))
        proxy.upstream, proxy.hosts, proxy.greeting = service.port, [], b"\5\0"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(proxy.shutdown)
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("NO_PROXY", "fd00::/8")
        with Client("http://gmat.test", service.key) as client:
            assert client.me().scope == "admin"
        assert proxy.hosts == ["gmat.test"]

        for proxy.greeting in (b"\5\xff", b"HTTP/1.1 400"):
            with (
                Client("http://gmat.test", service.key, retries=0) as client,
                pytest.raises(UnreachableError, match="through the proxy socks5h://127"),
            ):
                client.me()
            gc.collect()


@pytest.mark.parametrize(
    ("entry", "covered", "not_covered"),
    [
        ("fd00::/8", "http://[fd12::1]:8000", "http://[fe12::1]"),
        ("10.0.0.0/8", "http://10.1.2.3", "http://110.1.2.3"),
        ("fd00::1", "http://[fd00::1]", "http://[fd00::2]"),
        ("[fd00::1]:8000", "http://[fd00::1]:8000", "http://[fd00::1]"),
        ("Corp.test", "https://gmat.corp.test", "https://notcorp.test"),
        ("*.corp.test", "https://gmat.corp.test", "https://corp.test.other.test"),
        ("corp.test:443", "https://corp.test", "http://corp.test"),
        ("http://corp.test", "http://corp.test", "https://corp.test"),
        ("<local>, ::/x [ . corp.test", "http://corp.test", "http://other.test"),
    ],
)
def test_no_proxy_lists_networks_hosts_and_domains(monkeypatch, entry, covered, not_covered):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert proxy_for(httpx.URL(covered)) is None
    assert proxy_for(httpx.URL(not_covered)).url == "http://proxy.test:3128"


@pytest.mark.parametrize("value", ["socks4://me:hunter2@proxy.test", "http://me:hunter2@proxy.test:port"])
def test_an_unusable_proxy_is_named_only_if_it_would_be_used(monkeypatch, value):
    monkeypatch.setenv("ALL_PROXY", value)
    with pytest.raises(InputError, match=r"^ALL_PROXY is not") as refusal:
        Client("https://gmat.test")
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("HTTPS_PROXY", "http://secure.test")
    assert proxy_for(httpx.URL("https://gmat.test")).url == "http://secure.test"


def test_missing_certificates_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        Client("https://gmat.test")
