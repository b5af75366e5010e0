"""The client against a real service whose limits are so low that ordinary inputs must be split."""

import re
import subprocess
import sys
from importlib.util import find_spec
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gmat import GMAT
from gmat.client import ApiError, Client, JobError
from gmat.errors import GmatError, InputError
from tests.harness.api import blobs, eventually
from tests.harness.processes import Service, missing

MOST_ROWS = 100


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("strict"), max_score_rows=MOST_ROWS, max_upload_rows=MOST_ROWS)
    try:
        with Client(service.ready().url, service.key) as connection:
            yield connection
    finally:
        service.close()


@pytest.fixture
def name():
    return f"m{uuid4().hex}"


@pytest.fixture(scope="module")
def trained(client):
    client.learn("trained", *blobs(0, 1, 2, rows=90))
    return "trained"


def test_it_imports_without_torch_or_the_service():
    code = "import sys, gmat.client; print(sorted({'torch', 'sklearn', 'pandas', 'app'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_large_upload_is_split_and_learned_whole(client, trained):
    batches = client.batches(trained)
    assert len(batches) > 2
    assert sum(batch.rows for batch in batches) == sum(batch.labelled for batch in batches) == 270
    assert sum(prototype.support for prototype in client.prototypes(trained)) == 270


@pytest.mark.parametrize("form", ["list", "array", "path", "string"])
def test_split_scoring_answers_every_sample_in_order(client, trained, form, tmp_path):
    samples, labels = blobs(2, 0, 1, rows=111, seed=1)
    np.save(file := tmp_path / "samples.npy", samples)
    data = {"list": samples, "array": np.array(samples), "path": file, "string": str(file)}[form]
    assert [result.label for result in client.assign(trained, data).results] == labels


def test_ids_are_echoed_across_parts(client, trained):
    reply = client.assign(trained, blobs(0, rows=250)[0], ids=range(250))
    assert [result.id for result in reply.results] == [str(number) for number in range(250)]


def test_the_other_questions(client, trained):
    samples = blobs(1, rows=120, seed=2)[0]
    assigned = [result.prototype for result in client.assign(trained, samples).results]
    explained = client.explain(trained, samples, top=2).results
    assert [result.weights[0].prototype for result in explained] == assigned
    assert {len(result.weights) for result in explained} == {2}
    rebuilt = [result.reconstruction for result in client.reconstruct(trained, samples).results]
    assert np.abs(np.subtract(rebuilt, samples)).max() < 6
    assert len(client.embed(trained, samples).results) == 120
    assert client.prototype(trained, assigned[0]).mean == pytest.approx([0, 20, 0, 0], abs=1)


def test_parts_stay_on_one_version_when_another_is_activated_between_them(client, name, monkeypatch):
    client.learn(name, *blobs(0, 1, rows=40))
    client.learn(name, *blobs(2))
    ask = client._api.json

    def ask_then_roll_back(*request, **options):
        reply = ask(*request, **options)
        if "results" in reply:
            client.activate(name, 1)
        return reply

    monkeypatch.setattr(client._api, "json", ask_then_roll_back)
    reply = client.assign(name, blobs(2, rows=300, seed=1)[0])
    assert (reply.version, {result.label for result in reply.results}) == (2, {"kind2"})


def test_a_data_frame_and_its_spreadsheet_give_the_same_answers(client, name, tmp_path):
    samples, labels = blobs(0, 1, rows=80)
    frame = pd.DataFrame(samples, columns=["a", "b", "c", "d"]).assign(
        site=pd.Categorical(["north", "south"] * 80), kind=labels, serial=[f"s/{row}" for row in range(160)]
    )
    frame.loc[3, "c"] = np.nan
    client.learn(name, frame, label_column="kind", id_column="serial")
    stored = client.sample(name, "s/3")
    assert (stored.sample["c"], stored.sample["site"], stored.label) == (None, "south", "kind0")

    frame.to_csv(file := tmp_path / "export.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    from_frame, from_file = (client.assign(name, data, id_column="serial").results for data in (frame, file))
    assert [result.label for result in from_frame] == labels
    assert from_file == from_frame


def test_a_folder_of_images_is_labelled_by_its_folders(client, name, tmp_path):
    for label, shade in {"dark": 30, "light": 220}.items():
        (tmp_path / label).mkdir()
        for number in range(3):
            Image.new("L", (12, 12), shade + number).save(tmp_path / label / f"{number}.png")
    client.create(name)
    (batch,) = client.upload(name, tmp_path)
    assert [client.sample(name, f"{batch.id}:{row}").label for row in (0, 5)] == ["dark", "light"]


def test_texts_keep_their_column(client, name):
    if find_spec("transformers") is None:
        missing("The text extra")
    client.create(name)
    frame = pd.DataFrame({"body": ["my card is lost", "1,5"], "agent": ["a", "b"]})
    (batch,) = client.upload(name, frame, text_column="body")
    assert client.model(name).input_spec.text_column == "body"
    assert client.sample(name, f"{batch.id}:1").sample == "1,5"


def test_an_upload_that_fails_late_leaves_no_samples(client, name):
    client.create(name)
    with pytest.raises(ApiError) as refusal:
        client.upload(name, blobs(0, rows=300)[0], ids=[*range(299), 0])
    assert refusal.value.status == 409
    assert {batch.status for batch in client.batches(name)} == {"erased"}
    assert sum(batch.rows for batch in client.upload(name, blobs(0, rows=300)[0], ids=range(300))) == 300


def test_an_upload_repeated_with_its_key_is_stored_once(client, name):
    client.create(name)
    first, again = (client.upload(name, blobs(0, rows=250)[0], idempotency_key="monday") for _ in range(2))
    assert [batch.id for batch in again] == [batch.id for batch in first]
    assert client.model(name).stored_rows == 250


def test_bad_input_is_named_and_leaves_no_model(client, name):
    with pytest.raises(InputError, match="Row 1"):
        client.learn(name, [[1.0, 2.0], [float("nan"), 0.0]])
    with pytest.raises(InputError, match="put it in a list"):
        client.learn(name, "my card is lost")
    with pytest.raises(TypeError, match="label_colum"):
        client.upload(name, [[1.0]], label_colum="y")
    assert name not in [model.name for model in client.models()]


@pytest.mark.parametrize("odd", ["..", "trained/versions", "trained?x=", "trained#"])
def test_a_name_never_becomes_part_of_the_address(client, trained, odd):
    with pytest.raises(GmatError, match=re.escape(odd)):
        client.model(odd)


def test_query_and_teach(client, name):
    samples, labels = blobs(0, 1, 2, rows=30)
    client.learn(name, samples, ids=range(90))
    queries = client.query(name, 6)
    assert [query.sample_id for query in client.open_queries(name)] == [query.sample_id for query in queries]
    job = client.teach(name, {query.sample_id: labels[int(query.sample_id)] for query in queries})
    assert job.activated
    assert client.open_queries(name) == []
    assert [result.label for result in client.assign(name, samples).results] == labels

    client.label(name, {queries[0].sample_id: None})
    assert client.sample(name, queries[0].sample_id).label is None


def test_a_version_travels_as_a_file(client, trained, name, tmp_path):
    client.export_version(trained, file := tmp_path / "model.gmat")
    assert client.import_version(name, file).status == "active"
    samples, labels = blobs(0, 2, rows=5, seed=3)
    assert [result.label for result in client.assign(name, samples).results] == labels
    assert list(GMAT.load(file).predict(samples)) == labels


def test_a_rollback_never_returns_to_a_version_that_was_rolled_back(client, name):
    client.learn(name, *blobs(0, 1, rows=30))
    client.learn(name, *blobs(2))
    assert client.rollback(name).active_version == 1
    assert client.train(name).version == 3
    assert client.rollback(name).active_version == 1


def test_no_samples_is_an_error_in_words(client, trained):
    for call in (client.upload, client.assign):
        with pytest.raises(GmatError, match="no samples"):
            call(trained, [])


def test_a_key_has_its_scope_until_it_is_revoked(client, trained):
    key = client.create_key("reader", "read")
    with Client(client.url, key.key) as reader:

        def status_of_update():
            with pytest.raises(ApiError) as refusal:
                reader.update(trained)
            return refusal.value.status

        assert reader.model(trained).active_version == 1
        assert status_of_update() == 403
        client.revoke_key(key.id)
        eventually(lambda: status_of_update() == 401)
    assert key.id not in [each.id for each in client.list_keys()]


def test_waiting_ends_with_an_error_that_holds_the_job(serve):
    service = serve(embedded_worker=False)
    with Client(service.url, service.key) as client:
        client.create("m")
        client.upload("m", *blobs(0))
        job = client.update("m", wait=False)
        with pytest.raises(JobError, match="still queued"):
            client.wait(job, timeout=0.1)
        client.cancel(job.id)
        with pytest.raises(JobError, match="cancelled") as stopped:
            client.wait(job)
    assert stopped.value.job.status == "cancelled"
