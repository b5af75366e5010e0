"""Which version answers: swaps, replicas, the memory budget, damage and outages."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, update
from sqlalchemy.exc import OperationalError

from gmat import GMAT
from gmat_app.serving import registry
from gmat_app.store.tables import WeightsRow
from tests.harness.api import blobs, eventually, problem
from tests.harness.scoring import fitted, metric, publish

ROW = blobs(2, rows=1, seed=1)[0]  # novel to the first version, familiar to the second


def two_versions(api):
    publish(api, fitted(0, 1))
    publish(api, fitted(0, 1, 2))


def post(api, name="m", **params):
    return api.http.post(f"/v1/models/{name}/assign", json={"samples": ROW}, params=params)


def test_another_replica_follows_within_two_seconds(make_api, database_url):
    first, second = make_api(database_url=database_url), make_api(database_url=database_url)
    two_versions(first)
    eventually(lambda: second.assign(ROW)["version"] == 2, "the new version", seconds=2)
    assert second.assign(ROW, version=1)["results"][0]["is_novel"]
    first.activate(1)
    assert first.assign(ROW)["version"] == 1
    eventually(lambda: second.assign(ROW)["version"] == 1, "the rollback", seconds=2)

    first.call("DELETE", "/v1/admin/models/m/versions/2")
    eventually(lambda: post(second, version=2).status_code == 410)
    first.call("DELETE", "/v1/models/m")
    eventually(lambda: post(second).status_code == 404)


def test_a_model_made_again_under_its_name_is_a_new_model(make_api):
    first, second = make_api(), make_api()
    publish(first, fitted(0, 1))
    assert second.assign(ROW)["results"][0]["is_novel"]
    first.call("DELETE", "/v1/models/m")
    assert publish(first, fitted(0, 1, 2)) == 1
    eventually(lambda: "kind2" in post(second).text)


def test_a_finished_job_is_served_at_once(api):
    api.trained(0, 1)
    assert api.assign(ROW)["version"] == 1
    api.upload(*blobs(2))
    assert api.run("update")["version"] == api.assign(ROW)["version"] == 2


def test_the_old_version_answers_while_the_new_one_loads(api, monkeypatch):
    publish(api, fitted(0, 1))
    loading, proceed, opened = threading.Event(), threading.Event(), registry._open

    def slowly(data, number):
        loading.set()
        proceed.wait()
        return opened(data, number)

    monkeypatch.setattr(registry, "_open", slowly)
    with ThreadPoolExecutor(1) as pool:
        swap = pool.submit(publish, api, fitted(0, 1, 2))
        try:
            assert loading.wait(120)
            assert api.assign(ROW)["version"] == 1
        finally:
            proceed.set()
        assert swap.result() == api.assign(ROW)["version"] == 2


def test_swaps_under_load_fail_no_request_and_mix_no_reply(api):
    two_versions(api)
    done = threading.Event()

    def ask(rows):
        seen = set()
        while not done.is_set():
            reply = api.assign(ROW * rows)
            assert {result["is_novel"] for result in reply["results"]} == {reply["version"] == 1}
            seen.add(reply["version"])
        return seen

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask, rows) for rows in (1, 1, 3, 100)]
        try:
            for number in (1, 2) * 8:
                api.activate(number)
        finally:
            done.set()
        assert set.union(*(asker.result() for asker in askers)) == {1, 2}


def test_the_budget_unloads_the_least_recently_used(make_api):
    size = GMAT.from_bytes(fitted(0, 1).to_bytes()).nbytes
    api = make_api(model_memory_bytes=int(2.5 * size))
    held = api.app.state.registry
    for name in "abc":
        publish(api, fitted(0, 1), name)
    for name in "abcac":
        assert api.assign(ROW, name=name)["version"] == 1
        assert held.nbytes <= 2.5 * size
    assert [name for name in "abc" if held.peek(name)] == ["a", "c"]


def test_a_version_larger_than_the_budget_still_serves(make_api):
    api = make_api(model_memory_bytes=1)
    two_versions(api)
    assert [api.assign(ROW, version=number)["version"] for number in (1, 2, 1)] == [1, 2, 1]


def test_an_idle_inactive_version_is_unloaded(api, monkeypatch):
    two_versions(api)
    api.assign(ROW, version=1)
    monkeypatch.setattr(registry, "IDLE_SECONDS", 0)
    eventually(lambda: api.app.state.registry.peek("m", 1) is None)
    assert api.app.state.registry.peek("m").version == 2


def test_a_corrupt_version_fails_alone_and_recovers_when_restored(make_api, monkeypatch):
    first = make_api()
    two_versions(first)
    publish(first, fitted(0, 1), "other")
    with first.db.write() as session:
        row = session.query(WeightsRow).filter_by(version=2).one()
        sound, row.data = row.data, row.data[:-1]

    api = make_api()
    assert "version 2" in problem(post(api), 409, "corrupt_version")
    assert post(api, version=1).is_success
    assert post(api, "other").is_success
    assert metric(api, "gmat_model_load_failures_total", model="m") >= 1

    with api.db.write() as session:
        session.execute(update(WeightsRow).filter_by(version=2).values(data=sound))
    monkeypatch.setattr(registry, "RETRY_SECONDS", 0)
    assert api.assign(ROW)["version"] == 2


@pytest.mark.parametrize("rows", [1, 100])
def test_loaded_versions_score_without_the_database(api, rows):
    two_versions(api)
    reader = api.bearer("read")
    api.http.get("/v2", headers=reader)

    def refuse(*_):
        raise OperationalError("", None, ConnectionError())

    event.listen(api.db.engine, "checkout", refuse)
    time.sleep(0.5)  # so that polls have failed
    reply = api.http.post("/v1/models/m/assign", json={"samples": ROW * rows}, headers=reader)
    assert reply.json()["version"] == 2
    assert api.http.get("/v2/health/ready").is_success
    assert metric(api, "gmat_database_up") == 0
    assert metric(api, "gmat_scored_rows_total", model="m") == rows
    problem(post(api, "unseen"), 503, "database_unavailable")

    event.remove(api.db.engine, "checkout", refuse)
    problem(post(api, "unseen"), 404)
