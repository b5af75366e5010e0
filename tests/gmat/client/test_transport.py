"""Retries and keys, through a relay that loses replies on their way back from a real service."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest

from gmat.client import ApiError, Client, UnreachableError, transport
from gmat.errors import InputError
from tests.harness.api import blobs


class Relay(BaseHTTPRequestHandler):
    """Takes its next fault from `server.faults`: "lose" the service's reply, or answer with a status."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            return self.answer(fault, b"<h1>No upstream</h1>")
        reply = self.server.upstream.request(
            self.command, self.path, content=body, headers=dict(self.headers)
        )
        return None if fault == "lose" else self.answer(reply.status_code, reply.content)

    do_GET = do_POST = do_DELETE = relay

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Retry-After", "7")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *message):
        pass


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(sleep=taken.append))
    for variable in ("GMAT_URL", "GMAT_KEY"):
        monkeypatch.delenv(variable, raising=False)
    return taken


@pytest.fixture
def relayed(service):
    """A client, the name of a new model, and the faults to come."""
    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.faults, relay.upstream = [], service.http
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        with Client(f"http://127.0.0.1:{relay.server_port}", service.key, retries=3) as client:
            yield client, client.create(f"m{uuid4().hex}").name, relay.faults
        relay.shutdown()


@pytest.mark.parametrize("as_file", [False, True])
def test_lost_replies_store_one_batch_and_start_one_job(relayed, as_file, tmp_path):
    client, name, faults = relayed
    np.save(file := tmp_path / "samples.npy", samples := blobs(0)[0])
    faults += (
        ["lose", "lose"] if as_file else [None, "lose", "lose"]
    )  # samples in memory need the model's input
    client.upload(name, file if as_file else samples)
    faults += ["lose", 502]
    job = client.update(name)
    assert not faults
    assert [batch.rows for batch in client.batches(name)] == [60]
    assert [each.id for each in client.jobs(name)] == [job.id]


def test_a_request_that_could_act_twice_is_not_repeated(relayed):
    client, name, faults = relayed
    faults.append("lose")
    with pytest.raises(UnreachableError, match="may have acted"):
        client.create_key(name, "read")
    assert [key.name for key in client.list_keys()].count(name) == 1


def test_a_delete_whose_reply_was_lost_succeeds(relayed):
    client, name, faults = relayed
    faults.append("lose")
    client.delete(name)
    with pytest.raises(ApiError, match=name):
        client.delete(name)


def test_a_busy_service_is_given_the_time_it_asks_for(relayed, pauses):
    client, name, faults = relayed
    faults += [429, 503]
    assert client.model(name).name == name
    assert [int(pause) for pause in pauses] == [7, 7]
    faults += [503] * 4
    with pytest.raises(ApiError, match="503 Service Unavailable"):
        client.model(name)
    assert not faults


def test_a_wait_outlasts_an_outage_longer_than_the_retries(relayed):
    client, name, faults = relayed
    client.upload(name, blobs(0)[0])
    job = client.update(name, wait=False)
    faults += [502] * 10
    assert client.wait(job).version == 1


def test_no_service_is_said_plainly():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Client(url) as client, pytest.raises(UnreachableError, match=f"Can't reach {url}"):
            client.models()


def test_the_local_admin_key_serves_only_this_machine(service, tmp_path):
    (tmp_path / "admin.key").write_text(f"{service.key}\n")
    with Client(service.url, data_dir=tmp_path) as local:
        assert isinstance(local.models(), list)
    with Client("https://gmat.example", data_dir=tmp_path) as remote:  # never sends anything
        assert "Authorization" not in remote._api._http.headers
    with (
        Client(service.url, data_dir=tmp_path / "other") as keyless,
        pytest.raises(ApiError, match="GMAT_KEY"),
    ):
        keyless.models()


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://", "http://localhost:99999"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(InputError, match="Write it like"):
        Client(url)


def test_any_text_serves_as_an_idempotency_key(relayed):
    client, name, _ = relayed
    keys = ["März.csv", "日報", "two\nlines", " padded ", "\udce9"]
    for key in keys * 2:
        client.upload(name, blobs(0, rows=2)[0], idempotency_key=key)
    assert len(list(client.batches(name))) == len(keys)


def test_a_password_in_the_address_never_displaces_the_key():
    with pytest.raises(InputError, match="in place of the key") as refusal:
        Client("http://me:hunter2@127.0.0.1:8000", "a key")
    assert "hunter2" not in str(refusal.value)
