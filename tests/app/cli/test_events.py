import json
import signal
from datetime import UTC, datetime
from itertools import islice

import pytest
from standardwebhooks import Webhook

from gmat.client import ApiError, Client, UnreachableError
from gmat_app.settings import ServiceSettings
from gmat_app.store.database import Database
from tests.harness.api import eventually
from tests.harness.processes import GMAT, Process, environment
from tests.harness.webhooks import Receiver, announce


@pytest.fixture
def db(service, name):
    service.api.create(name)
    database = Database(ServiceSettings(data_dir=service.data_dir))
    yield database
    database.close()


def test_events_are_listed_and_filtered(gmat, db, name):
    old = announce(db, 25, name=name, time=datetime(2026, 1, 1, tzinfo=UTC))
    new = announce(db, name=name, type="kind_surged", prototype=2)

    def ids(*arguments):
        return [row["id"] for row in gmat("events", name, *arguments).rows]

    assert ids() == (old + new)[:-21:-1]
    assert ids("--after", old[0]) == old[1:] + new
    assert ids("--type", "kind_surged") == ids("--prototype", 2) == ids("--from", "2026-01-02") == new
    assert ids("--to", "2026-01-02", "--limit", 1) == old[-1:]
    assert (
        ids("--from", "1.1.2026 00:30", "--to", "2.1.2026", "--zone", "Europe/Berlin", "--limit", 1)
        == old[-1:]
    )
    assert "'kind_surged'" in gmat("events", "--type", "surge", status=1).err


def test_following_prints_the_last_ones_and_then_each_new_one(service, db, name, tmp_path):
    sent = announce(db, 3, name=name)[1:]
    command = [*GMAT, "events", name, "--follow", "--limit", 2, "--format", "json"]
    follower = Process(command, tmp_path / "out", env=environment({"url": service.url, "key": service.key}))
    follower.stop_signal = signal.SIGINT
    try:
        follower.until(lambda: follower.output().count("\n") == 2)
        sent += announce(db, 150, name=name)
        follower.until(lambda: follower.output().count("\n") >= len(sent))
    finally:
        follower.stop()
    assert [json.loads(line)["id"] for line in follower.output().splitlines()] == sent


def test_the_client_follows_from_the_call_on_and_through_an_outage(service, db, name, monkeypatch):
    announce(db, name=name)
    with Client(service.url, service.key) as client:
        following = client.follow_events(name, types="kind_faded", poll_seconds=0)
        sent = [announce(db, name=name, type=type)[0] for type in ("kind_faded", "kind_added", "kind_faded")]
        send, outage = (
            client._api.send,
            [UnreachableError("Down."), ApiError("Busy.", status=503, code="busy")],
        )

        def unsteady(*arguments, **options):
            if outage:
                raise outage.pop()
            return send(*arguments, **options)

        monkeypatch.setattr(client._api, "send", unsteady)
        assert [event.id for event in islice(following, 2)] == sent[::2]
        client.delete(name)
        with pytest.raises(ApiError, match="no model named"):
            next(following)


def test_a_webhook_from_its_creation_to_its_deletion(gmat, db, name):
    with Receiver() as receiver:
        secret = gmat("webhooks", "create", receiver.url, "--model", name, "--type", "kind_faded").out.strip()
        (webhook,) = (row["id"] for row in gmat("webhooks", "list").rows if row["model"] == name)
        assert "answered 204" in gmat("webhooks", "test", webhook).out
        assert Webhook(secret).verify(receiver.received[0].body, receiver.received[0].headers)

        receiver.status = 500
        assert "answered 500" in gmat("webhooks", "test", webhook, status=1).err
        announce(db, name=name, type="kind_faded")
        eventually(lambda: gmat("webhooks", "deliveries", webhook, "--status", "pending").rows[0]["error"])
        assert gmat("webhooks", "retry", webhook).out == "Queued 1 event.\n"
        gmat("webhooks", "delete", webhook, typed="n\n", status=1)
        gmat("webhooks", "delete", webhook, "--yes")
    assert "no such webhook" in gmat("webhooks", "retry", webhook, "1", status=1).err


def test_a_key_is_made_for_some_models(gmat, db, name):
    made = gmat("keys", "create", name, "--model", name, "--model", f"{name}2")
    assert f"no model named '{name}2' yet" in made.err
    assert [row["name"] for row in gmat("models", "--key", made.out.strip()).rows] == [name]
    (row,) = (row for row in gmat("keys", "list").rows if row["name"] == name)
    assert json.loads(row["models"]) == [name, f"{name}2"]
