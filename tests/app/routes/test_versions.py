from sqlalchemy import update

from gmat import GMAT
from gmat_app.store.tables import WeightsRow
from tests.harness.api import blobs, problem

M, A = "/v1/models/m", "/v1/admin/models/m"


def ids(api, **params):
    return [item["id"] for item in api.items(f"{M}/prototypes", **params)]


def statuses(api):
    return [version["status"] for version in api.items(f"{M}/versions")]


def test_a_rollback_makes_batches_pending_again_and_reuses_no_id(each_api):
    api = each_api
    api.trained()
    kept, erased = api.upload(*blobs(2)), api.upload(*blobs(3))
    added = api.run("update")["result"]["added"]
    api.call("PATCH", f"{M}/prototypes/{added[0]}", {"name": "of version 2"})
    api.call("DELETE", f"{M}/batches/{erased}")

    reply = api.activate(1)
    assert (reply["active_version"], reply["pending_batches"], reply["erased_batches"]) == (
        1,
        [kept],
        [erased],
    )
    assert api.assign([[0, 0, 20, 0]])["version"] == 1
    assert "?version=2" in problem(api.http.get(f"{M}/prototypes/{added[0]}"), 404)
    assert api.get(f"{M}/prototypes/{added[0]}", version=2)["name"] == "of version 2"

    job = api.run("update")
    assert job["result"]["batches"] == [kept]
    assert min(job["result"]["added"]) > max(added)
    assert api.get(f"{M}/versions/3")["parent"] == 1
    assert api.activate(2)["pending_batches"] == []
    history = [(entry["previous"], entry["version"]) for entry in api.items(f"{M}/activations", order="asc")]
    assert history == [(None, 1), (1, 2), (2, 1), (1, 3), (3, 2)]


def test_a_version_that_fails_the_forgetting_check_waits_for_an_admin(api):
    api.call("DELETE", f"{M}/batches/{api.trained(0, 1, 2)}")
    samples, labels = blobs(0, 1, rows=300, seed=1)
    swapped = api.upload(samples, labels[::-1])
    job = api.run("update")
    held = api.get(f"{M}/versions/2")
    assert (job["version"], job["activated"], held["status"]) == (2, False, "held")
    assert held["held_reason"] == job["result"]["held_reason"] is not None
    assert api.assign(samples[:1])["results"][0]["label"] == "kind0"
    assert api.get(M)["held_versions"] == [2]
    assert api.get(f"{M}/batches/{swapped}")["pending"]

    assert api.activate(2)["pending_batches"] == []
    assert api.assign(samples[:1])["results"][0]["label"] == "kind1"


def test_pruning_spares_the_active_version_and_the_ancestry(each_api):
    api = each_api
    api.trained()
    for kind in (2, 3, 4):
        api.upload(*blobs(kind))
        api.run("update")
    api.assign([[0, 0, 0, 0]], version=1)
    problem(api.http.delete(f"{A}/versions/4"), 409, "version_active")
    api.call("DELETE", f"{A}/versions/1")
    assert api.call("POST", f"{A}/prune", {"keep": 1}) == {"pruned": [2]}
    assert statuses(api) == ["pruned", "pruned", "inactive", "active"]
    problem(api.http.post(f"{A}/versions/1/activate"), 410, "version_pruned")
    problem(api.http.post(f"{M}/assign?version=1", json={"samples": [[0, 0, 0, 0]]}), 410)
    assert len(api.activate(3)["pending_batches"]) == 1
    problem(api.http.post(f"{A}/versions/9/activate"), 404, "unknown_version")


def test_an_export_opens_in_the_library_and_in_another_model(each_api, tmp_path):
    api = each_api
    api.trained()
    samples, labels = blobs(0, 1, rows=3, seed=1)
    api.call("PATCH", f"{M}/prototypes/{ids(api)[0]}", {"name": "<b>named</b>"})
    file = api.http.get(f"{A}/versions/1/export").content
    (tmp_path / "m.gmat").write_bytes(file)
    assert list(GMAT.load(tmp_path / "m.gmat").predict(samples)) == labels

    version = api.call("POST", "/v1/admin/models/copy/import", content=file)
    assert (version["number"], version["kind"], version["status"]) == (1, "import", "active")
    assert api.assign(samples, name="copy") == api.assign(samples)
    problem(api.http.post("/v1/admin/models/copy/train"), 409, "would_lose_knowledge")

    api.upload(*blobs(2))
    api.run("update")
    later = api.http.get(f"{A}/versions/2/export").content
    assert api.call("POST", "/v1/admin/models/copy/import?activate=false", content=later)["status"] == "held"
    assert api.call("POST", f"{A}/import", content=later)["parent"] == 2
    assert api.get(M)["pending_rows"] == 0


def test_an_import_never_gives_an_id_a_second_meaning(api):
    api.trained()
    stranger = GMAT().fit(*blobs(2, 3)).to_bytes()
    problem(api.http.post(f"{A}/import", content=stranger), 409, "prototype_ids_clash")
    narrower = GMAT().fit([[0.0, 1.0], [0.1, 1.1]]).to_bytes()
    problem(api.http.post(f"{A}/import", content=narrower), 409, "input_fixed")
    for damaged in (b"", b"junk", stranger[:-10]):
        problem(api.http.post("/v1/admin/models/new/import", content=damaged), 422, "bad_model_file")
    assert [model["name"] for model in api.items("/v1/models")] == ["m"]
    assert api.call("POST", "/v1/admin/models/new/import", content=stranger)["prototypes"] == 2


def test_a_corrupt_version_is_named_and_the_rest_keeps_serving(make_api, database_url):
    api = make_api(database_url=database_url)
    api.trained()
    api.upload(*blobs(2))
    api.run("update")
    with api.db.write() as session:
        session.execute(update(WeightsRow).filter_by(version=1).values(data=b"rotten"))

    restarted = make_api(database_url=database_url)
    pinned = restarted.http.post(f"{M}/assign?version=1", json={"samples": [[0, 0, 0, 0]]})
    assert "version 1" in problem(pinned, 409, "corrupt_version")
    problem(restarted.http.post(f"{A}/versions/1/activate"), 409, "corrupt_version")
    assert restarted.assign([[0, 0, 0, 0]])["version"] == 2

    with api.db.write() as session:
        session.execute(update(WeightsRow).values(data=b"rotten"))
    api.upload(*blobs(3))
    assert api.wait(api.submit("update"))["error_code"] == "corrupt_version"
    assert api.run("train")["activated"]
