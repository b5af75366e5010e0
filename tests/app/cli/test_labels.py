import pytest

from gmat.client import ApiError, Client
from tests.harness.api import blobs


def test_labels_are_doubted_kept_corrected_and_listed(gmat, name, service, caplog):
    samples, labels = blobs(0, 1)
    with Client(service.url, service.key) as client:
        client.learn(name, samples, ["kind1"] * 2 + labels[2:], ids=range(120))
        first, second = (prototype.id for prototype in client.prototypes(name))
    assert {row["sample_id"] for row in gmat("doubts", name).rows} == {"0", "1"}
    gmat("keep", name, 0)
    assert [row["sample_id"] for row in gmat("doubts", name, "--stored").rows] == ["1"]
    gmat("relabel", name, 1, "Kind0")
    assert "very like 'kind0'" in caplog.text
    gmat("relabel", name, first, "whole", "--prototype")
    assert [row["label"] for row in gmat("labels", name).rows] == ["Kind0", "kind0", "kind1", "whole"]

    (batch,) = gmat("batches", name).rows
    assert "'1': 'Kind0'" in gmat("losses", name, "erase", batch["id"]).err
    gmat("rename", name, first, "smaller")
    gmat("rename", name, second, "larger")
    assert "'smaller': lost" in gmat("losses", name, "merge", first, second).out
    assert "named 'larger'" in gmat("merge", name, first, second).err
    assert "at risk: prototype names" in gmat("train", name, "--replace").err


def test_the_client_replaces_only_the_name_that_it_saw(name, service):
    with Client(service.url, service.key) as client:
        client.learn(name, *blobs(0))
        (only,) = client.prototypes(name)
        client.rename(name, only.id, "first", expected=None)
        with pytest.raises(ApiError, match="now has the name 'first'"):
            client.rename(name, only.id, "second", expected=None)
        assert client.rename(name, only.id, "second", expected="first").name == "second"


def test_someone_who_answers_second_is_shown_the_first_answer(gmat, name, service, monkeypatch):
    with Client(service.url, service.key) as client:
        client.create(name)
        client.upload(name, blobs(0)[0])
        (query,) = client.query(name, 1, labeller="bob")
        typed = ["second", "second"]

        def type_after_ann(prompt):
            client.label(name, {query.sample_id: "first"}, labeller="ann")
            return typed.pop()

        monkeypatch.setattr("builtins.input", type_after_ann)
        assert (
            "'first', from ann" in gmat("label", name, "--budget", 1, "--labeller", "bob", "--no-update").out
        )
        stored = client.sample(name, query.sample_id)
        assert (stored.label, stored.labelled_by, typed) == ("second", "bob", [])
