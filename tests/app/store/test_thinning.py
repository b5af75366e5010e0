"""Which versions a stream of updates leaves, and what one more update costs."""

import pytest
from sqlalchemy import event, select

from gmat_app.store import thinning
from gmat_app.store.tables import BatchRow, WeightsRow
from tests.harness.api import blobs, problem

M, A = "/v1/models/m", "/v1/admin/models/m"


def stream(api, updates):
    """The last one's job."""
    for _ in range(updates):
        api.upload(blobs(0, 1, rows=2, seed=api.get(M)["active_version"])[0])
        job = api.run("update")
    return job


def kept(api):
    return [version["number"] for version in api.items(f"{M}/versions") if version["status"] != "pruned"]


@pytest.fixture
def harsh(monkeypatch):
    """Thins every version that may be."""
    monkeypatch.setattr(thinning, "_stays", lambda *_: False)


def test_recent_versions_and_spaced_older_ones_stay_for_a_rollback(each_api):
    api = each_api
    api.trained()
    stream(api, 44)
    assert kept(api) == [1, 8, 16, 20, 24, *range(26, 46)]
    with api.db.read() as session:
        assert sorted(session.scalars(select(WeightsRow.version))) == kept(api)
    assert api.items("/v1/admin/audit")[0]["details"] == {"versions": [25]}
    assert len(api.activate(8)["pending_batches"]) == 37
    assert api.activate(45)["pending_batches"] == []


def test_a_thinned_version_keeps_a_summary(api, harsh):
    api.trained()
    api.upload(blobs(2)[0])
    job = api.run("update")
    whole = api.get(f"{M}/versions/2")
    assert job["cycles"] and job["result"]["retention"] and whole["report"]["cycles"]
    stream(api, 1)

    brief = {"cycles": [], "retention": []}
    assert api.get(f"{M}/versions/2") == whole | {"status": "pruned", "report": whole["report"] | brief}
    assert api.get(f"/v1/jobs/{job['id']}") == job | {"cycles": [], "result": job["result"] | brief}
    for path in (f"{M}/prototypes?version=2", f"{M}/tree?version=2", f"{A}/versions/2/export"):
        problem(api.http.get(path), 410, "version_pruned")
    assert api.get(f"{M}/prototypes/{job['result']['added'][0]}")["created_in"] == 2


def test_what_a_person_did_stays_and_can_be_undone(api, harsh):
    batch = api.trained(0, 1, 2)
    stream(api, 2)
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": f"{batch}:0", "label": "kind1"}]})
    taught = api.run("update")["version"]
    api.activate(pinned := stream(api, 2)["version"])
    stream(api, 2)
    merged = api.run("merge", {"prototypes": [item["id"] for item in api.items(f"{M}/prototypes")][1:]})
    last = stream(api, 2)["version"]
    assert kept(api) == [1, taught - 1, taught, pinned, merged["version"] - 1, merged["version"], last]


def test_a_held_version_stays_even_once_accepted(api, harsh):
    api.trained(0, 1, 2)
    samples, labels = blobs(0, 1, rows=300, seed=1)
    api.upload(samples, labels[::-1])
    assert not api.run("update")["activated"]
    api.activate(2)
    stream(api, 2)
    assert kept(api) == [1, 2, 4]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 5]),
        ({"keep_versions": 2}, [3, 4, 5]),
        ({"keep_versions": None}, [1, 2, 3, 4, 5]),
        ({"thin_versions": False}, [1, 2, 3, 4, 5]),
        ({"keep_versions": None, "thin_versions": True}, [1, 5]),
    ],
)
def test_an_explicit_keep_versions_decides_alone(api, harsh, settings, expected):
    api.trained(**settings)
    stream(api, 4)
    api.sweep()
    assert kept(api) == expected


def test_an_update_loads_no_more_batches_as_they_gather(api):
    def rows_loaded():
        api.upload(blobs(0, 1, rows=2, seed=99)[0])
        api.submit("update")
        loaded = []

        def count(row, _):
            loaded.append(row.id)

        event.listen(BatchRow, "load", count)
        try:
            api.work()
        finally:
            event.remove(BatchRow, "load", count)
        return len(loaded)

    api.trained(memory_rows=0)
    early = rows_loaded()
    stream(api, 10)
    assert 0 < rows_loaded() == early
