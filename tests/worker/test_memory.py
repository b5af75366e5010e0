"""A version's memory points at stored samples, and erasing them always wins."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from gmat import GMAT
from gmat_app.store import batches, models, samples, versions
from gmat_app.store.memory import Recall
from gmat_app.store.tables import BatchRow, now
from gmat_worker import snapshot
from tests.harness.api import blobs

M, A = "/v1/models/m", "/v1/admin/models/m"
WITHDRAWALS = [("DELETE", None), ("PATCH", {"excluded": True})]


def stored_file(api, name="m"):
    with api.db.read() as session:
        return versions.weights(session, versions.get(session, models.get(session, name)))


def remembered(api, name="m"):
    return set(GMAT.from_bytes(stored_file(api, name)).remembered)


def places(batch, rows):
    return {f"{batch}:{row}" for row in range(rows)}


def started(api, **settings):
    api.create(**settings)
    batch = api.upload(blobs(0, 1)[0])
    api.run("train")
    return batch


def learn(api, rows):
    return api.upload(rows), api.run("update")["result"]


@pytest.fixture
def recalls(monkeypatch):
    """What each attempt at a job has recalled, as id and label."""
    seen, recall = [], Recall.__call__

    def watched(self, ids):
        chunks = list(recall(self, ids))
        seen.append({i: label for c in chunks for i, label in zip(c.ids, c.labels, strict=True)})
        return chunks

    monkeypatch.setattr(Recall, "__call__", watched)
    return seen


def test_a_kind_that_trickles_in_gets_a_prototype_only_with_a_memory(each_api):
    def added(**settings):
        started(each_api, **settings)
        days = [blobs(0, 1, rows=10, seed=day)[0] + blobs(2, rows=2, seed=day)[0] for day in range(1, 11)]
        results = [learn(each_api, rows)[1] for rows in days]
        each_api.call("DELETE", M)
        return results[0]["waiting"], sum(len(result["added"]) for result in results)

    waiting, new = added()
    assert (waiting >= 2, new) == (True, 1)
    assert added(memory_rows=0) == (0, 0)


def test_the_memory_lasts_through_every_kind_of_job_and_a_rollback_restores_it(api):
    first = places(started(api), 120)
    assert remembered(api) == first
    batch, result = learn(api, blobs(2)[0])
    both = first | places(batch, 60)
    assert (remembered(api), result["remembered"]) == (both, 180)

    merged = api.run("merge", {"prototypes": [item["id"] for item in api.items(f"{M}/prototypes")][:2]})
    assert remembered(api) == both
    assert api.run("grow", {"prototype": merged["result"]["added"][0]})["activated"]
    assert remembered(api) == both
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": f"{batch}:0", "label": "third"}]})
    assert api.run("update")["activated"]
    assert remembered(api) == both

    api.activate(1)
    assert remembered(api) == first
    api.run("update")
    assert remembered(api) == both


def test_a_version_holds_neither_a_remembered_sample_nor_its_users_id(api):
    api.create()
    rows = blobs(0, 1)[0]
    api.upload(rows, ids=[f"private-{row}" for row in range(120)])
    api.run("train")
    file = stored_file(api)
    assert len(remembered(api)) == 120
    assert b"private" not in file
    assert b"memory.features" not in file


def test_samples_are_recalled_with_the_labels_that_the_version_learned(each_api, recalls):
    api = each_api
    batch = api.trained()

    def relabel(row, label):
        api.call("POST", f"{M}/labels", {"labels": [{"sample_id": f"{batch}:{row}", "label": label}]})

    relabel(0, "learned")
    api.run("update")
    relabel(1, "pending")
    learn(api, blobs(2)[0])
    assert [recalls[-1][f"{batch}:{row}"] for row in range(3)] == ["learned", "kind0", "kind0"]


def test_only_the_chunks_with_a_remembered_sample_are_read(api, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_BYTES", 1)  # a row to a chunk
    first = started(api, memory_rows=40)
    kept, read, read_chunk = remembered(api), set(), samples.read_chunk

    def watched(session, batch_id, start):
        read.add(f"{batch_id}:{start}")
        return read_chunk(session, batch_id, start)

    monkeypatch.setattr(samples, "read_chunk", watched)
    monkeypatch.setattr(api, "place", lambda: None)  # that is no part of the job
    learn(api, blobs(2)[0])
    assert len(kept) == 40
    assert read & places(first, 120) == kept


@pytest.mark.parametrize(("method", "body"), WITHDRAWALS)
def test_a_withdrawn_batch_leaves_the_memory_unread(each_api, recalls, method, body):
    api = each_api
    first = started(api)
    second, _ = learn(api, blobs(2)[0])
    api.call(method, f"{M}/batches/{first}", body)
    recalls.clear()
    third, _ = learn(api, blobs(3)[0])
    assert set().union(*recalls) == places(second, 60)
    assert remembered(api) == places(second, 60) | places(third, 60)


def test_a_batch_past_its_days_is_forgotten_before_the_sweep_erases_it(make_api):
    api = make_api(sweep_seconds=3600)
    first = started(api, retention=7)
    with api.db.write() as session:
        session.execute(update(BatchRow).filter_by(id=first).values(created_at=now() - timedelta(days=8)))
    second, _ = learn(api, blobs(2)[0])
    assert remembered(api) == places(second, 60)


@pytest.mark.parametrize(("minutes", "kept"), [(10, True), (40, False)])
def test_a_job_that_has_run_long_does_without_a_batch_that_is_about_to_expire(
    api, monkeypatch, minutes, kept
):
    first = started(api, retention=1 / 24)
    monkeypatch.setattr(snapshot, "now", lambda: now() + timedelta(minutes=minutes))
    learn(api, blobs(2)[0])
    assert (f"{first}:0" in remembered(api)) == kept


@pytest.mark.parametrize(("method", "body"), WITHDRAWALS)
def test_a_job_starts_again_if_a_batch_that_it_recalled_is_withdrawn(
    each_api, recalls, monkeypatch, method, body
):
    api, partial_fit = each_api, GMAT.partial_fit
    first = started(api)

    def then_withdraw(self, data, *, progress):
        monkeypatch.setattr(GMAT, "partial_fit", partial_fit)
        partial_fit(self, data, progress=progress)
        api.call(method, f"{M}/batches/{first}", body)
        return self

    monkeypatch.setattr(GMAT, "partial_fit", then_withdraw)
    second, _ = learn(api, blobs(2)[0])
    assert set(recalls[0]) == places(first, 120)
    assert remembered(api) == places(second, 60)


def test_an_export_has_the_memory_only_if_asked_and_never_an_erased_sample(each_api):
    api = each_api
    first = started(api)
    second, _ = learn(api, blobs(2)[0])
    api.call("DELETE", f"{M}/batches/{first}")
    plain = api.http.get(f"{A}/versions/2/export").content
    assert GMAT.from_bytes(plain).remembered == []
    assert second.encode() not in plain

    address = f"{A}/versions/2/export?memory=true"
    assert api.http.get(address, headers=api.bearer("read")).status_code == 403
    whole = GMAT.from_bytes(api.http.get(address).content)
    # It needs no store: what can't be recalled is left out of a file with the memory.
    assert set(GMAT.from_bytes(whole.to_bytes(memory=True)).remembered) == places(second, 60)


@pytest.mark.parametrize("name", ["m", "copy"])
def test_an_import_keeps_neither_samples_nor_pointers_and_says_so(api, name):
    started(api)
    export = api.http.get(f"{A}/versions/1/export?memory=true").content
    pointing = GMAT.annotate(stored_file(api), GMAT.annotations(export))
    probes = blobs(0, 1, rows=3, seed=1)[0]
    before = api.assign(probes)["results"]
    for file in (export, pointing):
        (note,) = api.call("POST", f"/v1/admin/models/{name}/import", content=file)["notes"]
        assert "memory" in note
        assert remembered(api, name) == set()
        assert api.assign(probes, name=name)["results"] == before
    plain = api.http.get(f"{A}/versions/1/export").content
    assert api.call("POST", f"/v1/admin/models/{name}/import", content=plain)["notes"] == []


def test_serving_holds_no_pointer(api):
    started(api)
    api.assign(blobs(0, rows=1)[0])
    assert api.app.state.registry.get("m").model.remembered == []
