"""Each route of the OpenAPI document has a call, and the calls give what the service says."""

import io
import logging
import re
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gmat import GMAT
from gmat.client import ApiError, Client, Files, progress, to_frame
from tests.harness.api import blobs, eventually
from tests.harness.processes import free_port
from tests.harness.webhooks import Receiver


@pytest.fixture
def client(service):
    with Client(service.url, service.key) as connection:
        yield connection


@pytest.fixture
def name():
    return f"m{uuid4().hex}"


def squares(rows, seed=0):
    """Dark images, then light ones."""
    noise = np.random.default_rng(seed).integers(0, 40, (2 * rows, 4, 4))
    return (noise + np.repeat([0, 200], rows)[:, None, None]).astype(np.uint8), ["dark"] * rows + [
        "light"
    ] * rows


def use_everything(client, name, tmp_path):
    images, labels = squares(30)
    client.create(name)
    assert client.configure(name, settings={"capture": True}).settings["capture"]
    preview = client.preview(name, images, labels)
    assert (preview.rows, preview.labelled, preview.input["kind"]) == (60, 60, "image")
    (batch,) = client.upload(name, images, [None, *labels[1:]], ids=range(60))
    assert client.batch(name, batch.id).rows == client.exclude(name, batch.id, False).rows == 60
    assert [sample.id for sample in client.samples(name, batch.id)] == [str(row) for row in range(60)]
    assert client.sample(name, "59").label == "light"
    client.train(name)

    dark, light = sorted(client.prototypes(name), key=lambda prototype: prototype.label)
    assert np.mean(Image.open(io.BytesIO(client.image(name, light.id)))) == pytest.approx(220, abs=10)
    assert np.shape(drawn := client.generate(name, dark.id, 3)) == (3, 4, 4) and np.mean(drawn) < 50
    assert {dark.id, light.id} <= {node.id for node in client.tree(name)}
    assert len(client.map(name).samples) == 60
    assert client.rename(name, dark.id, "night").name == client.prototype(name, dark.id).name == "night"
    for ask in (client.explain, client.reconstruct, client.embed, client.assign):
        assert len(ask(name, images[:3]).results) == 3
    assert [count.count for count in client.activity(name)] == [30, 30]
    assert (client.members(name, dark.id).total, len(client.members(name, limit=None))) == (30, 60)
    (by_content,), (by_id,) = client.similar(name, images[:1]), client.similar(name, sample_id="0", top=9)
    assert [each.id for each in by_content.neighbours] == ["0", *(each.id for each in by_id.neighbours)]

    first, second, *_ = eventually(lambda: found if len(found := client.captures(name)) >= 3 else None)
    assert client.label_capture(name, first.id, 7).label == "7"
    client.discard_capture(name, second.id)
    assert second.id not in [capture.id for capture in client.captures(name)] != []
    client.discard_captures(name)
    assert client.captures(name) == []

    assert (
        [query.sample_id for query in client.query(name, 1)]
        == ["0"]
        == [client.open_queries(name)[0].sample_id]
    )
    scoring = client.score(name, images[:3], output=tmp_path / "scored.csv")
    assert list(pd.read_csv(tmp_path / "scored.csv").label) == ["dark"] * 3
    assert [each.id for each in client.scorings(name)] == [scoring.id]
    client.delete_scoring(name, scoring.id)
    client.release_queries(name)
    assert client.open_queries(name) == []
    assert [each.model_dump() for each in client.doubts(name)] == [
        each.model_dump(exclude={"sample", "time", "meta"}) for each in client.open_doubts(name)
    ]
    assert [each.label for each in client.labels(name)] == ["dark", "light"]
    assert client.losses(name, "merge", prototypes=[dark.id, light.id]).names[0]["name"] == "night"
    assert client.teach(name, {"0": "dark"}).version == 2
    client.merge(name, [dark.id, light.id])
    assert [(each.version, each.previous) for each in client.activations(name, limit=2)] == [(3, 2), (2, 1)]
    assert client.rollback(name).active_version == client.version(name).number == 2
    client.prune(name, 3)
    assert client.prune_older(name, keep=0) == [1]
    client.export_version(name, tmp_path / "m.gmat")
    client.import_version(name, tmp_path / "m.gmat")
    job = client.grow(name, wait=False)
    assert client.cancel(job.id).id == client.jobs(name)[0].id
    with Receiver() as receiver:
        webhook = client.create_webhook(receiver.url, model=name)
        tried = client.test_webhook(webhook.id)
        assert client.deliveries(webhook.id) == [tried] and client.retry_deliveries(webhook.id) == 0
        assert client.retry_delivery(webhook.id, tried.id).status == "pending"
        assert client.webhook(webhook.id) in client.webhooks()
        client.delete_webhook(webhook.id)
    assert client.events(name) == [event for event in client.events(limit=None) if event.model == name]
    assert client.emerging(name) == client.incidents(name) == []
    with pytest.raises(ApiError, match="no group 1"):
        client.group_samples(name, 1)
    client.erase(name, client.batches(name)[0].id)
    client.delete(name)
    assert name not in [model.name for model in client.models()]
    assert [record.action for record in client.audit(limit=1)] == ["delete_model"]

    client.revoke_key(client.create_key("reader", "read").id)
    client.list_keys()
    assert client.me().scope == "admin" and client.is_alive() and client.is_ready()
    assert [worker.device for worker in eventually(client.workers)] == ["cpu"]


def test_every_route_has_a_call(client, service, name, tmp_path):
    sent = []
    client._api._http.event_hooks["request"].append(
        lambda each: sent.append(f"{each.method} {each.url.path}")
    )
    use_everything(client, name, tmp_path)
    routes = [
        f"{method.upper()} {path}"
        for path, methods in service.api.get("/openapi.json")["paths"].items()
        for method in methods
        if not path.startswith(("/v2", "/metrics"))  # for clients of those two standards
    ]
    patterns = {route: re.compile(re.sub(r"{\w+}", "[^/]+", route)) for route in routes}
    assert len(routes) > 50
    assert [route for route, pattern in patterns.items() if not any(map(pattern.fullmatch, sent))] == []


def test_a_service_that_is_down_is_not_ready():
    with Client(f"http://127.0.0.1:{free_port()}", "key", retries=0) as client:
        assert not client.is_ready()


def test_learn_takes_settings_and_warns_of_samples_sent_before(client, name, caplog):
    job = client.learn(name, blobs(0, 1, 2)[0], settings={"max_prototypes": 2})
    assert job.report.prototypes == 2 and not caplog.records
    client.learn(name, blobs(0, 1, 2)[0])
    (record,) = caplog.records
    assert record.levelno == logging.WARNING and client.batches(name)[0].id in record.getMessage()


def test_results_become_data_frames(client, service, name, tmp_path, monkeypatch, capsys):
    samples, labels = blobs(0, 1)
    client.learn(name, frame := pd.DataFrame(samples, columns=list("abcd")), labels)
    scored = client.assign(name, frame).to_frame()
    assert scored.label.tolist() == labels and set(scored.version) == {1} and "id" not in scored
    assert sorted(to_frame(client.prototypes(name)).label) == ["kind0", "kind1"]
    explained = client.explain(name, frame[:1].assign(c=50.0), ids=["x"]).to_frame().iloc[0]
    assert (explained["id"], explained.prototype) == ("x", scored.prototype[0])
    assert explained.deviating.startswith("c is 50")
    client.export_version(name, tmp_path / "m.gmat")
    assert GMAT.load(tmp_path / "m.gmat").assign(frame).to_frame().prototype.equals(scored.prototype)

    frame[:3].assign(d=[0, "?!", 0]).to_csv(first := tmp_path / "1.csv", index=False)
    frame[:0].to_csv(empty := tmp_path / "2.csv", index=False)
    assert client.assign(name, empty).results == []
    bad = []
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    with Client(client.url, service.key, progress=True) as watched:
        reply = watched.assign(name, Files(first, empty, first), set_aside=bad.append)
    assert reply.to_frame().row.tolist() == [0, 2, 0, 2]
    assert reply.notes == [f"{empty}: The file has no rows."]
    assert [(row.file, row.row, row.cells["d"]) for row in bad] == [(str(first), 1, "?!")] * 2
    assert re.findall(r"Scored (\d+)", capsys.readouterr().err) == ["2", "2", "4"]
