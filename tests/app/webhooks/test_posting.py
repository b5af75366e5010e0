"""One attempt. Every URL, redirect and proxy here leads to a receiver of the test's own."""

import base64
import socket
import ssl
import threading
from functools import partial

import anyio
import pytest

from gmat_app.webhooks.hosts import Hosts
from gmat_app.webhooks.posting import REFUSED, Message, Outcome, Poster, new_secret
from tests.harness.infrastructure import self_signed
from tests.harness.webhooks import Receiver


def post(url, listed="127.0.0.1", seconds=60):
    message = Message(url=url, secret=new_secret(), id="1", body=b"{}")
    return anyio.run(Poster(Hosts(listed), seconds).post, message)


def test_the_address_is_checked_and_then_connected_to_with_no_second_lookup(receiver, lookups):
    url = f"http://user:p%40ss@hooks.test:{receiver.server_port}/a%2Fb?token=1#part"
    assert post(url, "") == post(url, "other.test") == post(receiver.url, "") == Outcome(error=REFUSED)
    assert receiver.connections == 0

    lookups.clear()
    assert post(url, "127.0.0.1") == post(url, "hooks.test") == Outcome(204)
    assert lookups == ["hooks.test"] * 2
    got = receiver.received[0]
    assert (got.path, got.headers["Host"]) == ("/a%2Fb?token=1", f"hooks.test:{receiver.server_port}")
    assert base64.b64decode(got.headers["Authorization"].removeprefix("Basic ")) == b"user:p@ss"


def test_no_redirect_and_no_proxy_is_followed(receiver, monkeypatch):
    def redirect(handler):
        handler.send_response(307)
        handler.send_header("Location", elsewhere.url)
        handler.end_headers()

    receiver.answer = redirect
    with Receiver() as elsewhere:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else elsewhere.url)
        outcome = post(f"http://hooks.test:{receiver.server_port}")
        assert (outcome.status_code, elsewhere.connections) == (307, 0)
    assert "Redirects are not followed" in outcome.error


def test_tls_is_verified_for_the_name(tmp_path, monkeypatch, receiver):
    certificate, key = self_signed(tmp_path, "hooks.test")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls=tls) as secure:
        assert "certificate was refused: self" in post(f"https://hooks.test:{secure.server_port}").error
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        for host in ("other.test", "127.0.0.1"):
            assert "mismatch" in post(f"https://{host}:{secure.server_port}").error
        assert secure.received == []
        assert post(f"https://hooks.test:{secure.server_port}") == Outcome(204)


def endless(start, piece, handler, pause=0):
    handler.wfile.write(start)
    while not handler.server.closing.wait(pause):
        handler.wfile.write(piece)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (partial(endless, b"HTTP/1.1 200 OK\r\n\r\n", b"body" * 1000), None),
        (partial(endless, b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 1000), "too long"),
        (partial(endless, b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 100), "too long"),
        (lambda handler: handler.wfile.write(b"SSH-2.0-s3cret\r\n\r\n"), "not HTTP"),
        (lambda handler: None, "closed before"),
    ],
)
def test_a_reply_is_read_only_so_far(receiver, answer, error):
    receiver.answer = answer
    outcome = post(receiver.url)
    assert (outcome == Outcome(200)) if error is None else (error in outcome.error)
    assert "s3cret" not in str(outcome)


def test_a_dripping_receiver_and_a_silent_resolver_meet_one_deadline(receiver, monkeypatch):
    receiver.answer = partial(endless, b"HTTP/1.1 200 OK\r\nX: ", b"y", pause=0.02)
    assert post(receiver.url, seconds=0.3).error == "No answer came within 0.3 seconds."
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait() and [])
    assert post("http://hooks.test", seconds=0.1).error == "No answer came within 0.1 seconds."
    over.set()


def test_a_receiver_that_cant_be_reached_is_explained():
    with Receiver(up=False) as down:
        assert post(down.url).error == "No connection could be made: Connection refused."
    assert post("http://hooks.invalid").error == "The host's name could not be resolved."
