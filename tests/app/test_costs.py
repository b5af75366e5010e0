"""What a request, an idle model or a bad batch may cost the service."""

from contextlib import contextmanager

import numpy as np
from sqlalchemy import event, update

from gmat import GMAT
from gmat_app.serving import engine
from gmat_app.store import chores
from gmat_app.store.tables import ChunkRow
from tests.app.store.test_upkeep import capture
from tests.harness.api import blobs, problem
from tests.harness.scoring import publish

M = "/v1/models/m"


def batches(api):
    return {batch["id"]: batch for batch in api.items(f"{M}/batches")}


def with_new_labels(api, count):
    return api.upload(blobs(2, rows=count)[0], [f"new{row}" for row in range(count)])


def test_a_request_is_counted_by_its_work_and_its_marks(api, monkeypatch):
    rows = [{"a": a, "b": b} for a, b in np.random.default_rng(0).normal(size=(400, 2)).tolist()]
    publish(api, GMAT().fit(rows))
    blank = [row | {"b": None} for row in rows]

    def post(route, samples):
        return api.http.post(f"{M}/{route}", json={"samples": samples})

    monkeypatch.setattr(engine, "MAX_SECONDS", 0.06)
    assert "Send at most 2" in problem(post("explain", rows), 413, "too_large")
    assert len(post("explain", rows[:280]).json()["results"]) == 280
    assert post("assign", blank).json()["results"][-1]["marks"] == [
        {"type": "dead", "name": "b", "text": "b has no reading, and always had one before"}
    ]
    monkeypatch.setattr(engine, "MAX_MARKS", 300)
    assert "400 marks" in problem(post("assign", blank), 413, "too_large")
    assert post("assign", rows).is_success


def test_bad_batches_are_set_aside_and_the_rest_learned(api):
    api.trained(0, 1, max_prototypes=5)
    first, bad, second, damaged = (
        api.upload(*blobs(0, seed=1)),
        with_new_labels(api, 6),
        api.upload(*blobs(3)),
        api.upload(*blobs(1, seed=1)),
    )
    assert "6 new labels" in batches(api)[bad]["notes"][0] and not batches(api)[second]["notes"]
    api.place()
    with api.db.write() as session:
        session.execute(update(ChunkRow).filter_by(batch_id=damaged).values(data=b"damaged"))

    result = api.run("update")["result"]
    assert result["batches"] == [first, second] and result["rows"] == 120
    told = [warning for warning in result["warnings"] if "set aside" in warning]
    assert bad in told[0] and "max_prototypes is 5" in told[0] and damaged in told[1]
    assert [batch["status"] for batch in batches(api).values()].count("excluded") == 2
    assert "damaged" in batches(api)[damaged]["notes"][0]

    api.call("DELETE", f"{M}/batches/{damaged}")
    api.call("PATCH", M, {"settings": {"max_prototypes": 20}})
    api.call("PATCH", f"{M}/batches/{bad}", {"excluded": False})
    assert api.run("update")["result"]["batches"] == [bad]


def test_a_lone_bad_batch_fails_one_update(api):
    api.create(max_prototypes=5)
    bad = with_new_labels(api, 6)
    assert api.wait(api.submit("update"))["error_code"] == "too_large"
    assert batches(api)[bad]["status"] == "pending"  # it holds up nothing, and the limit may be raised
    good = api.upload(*blobs(0, 1))
    assert api.run("update")["result"]["batches"] == [good]

    bad = with_new_labels(api, 7)
    job = api.wait(api.submit("update"))
    assert job["error_code"] == "too_large" and bad in job["error"] and "Delete the batch" in job["error"]
    assert api.run("update")["version"] is None


def test_no_batch_is_blamed_for_what_fails_on_all_and_captures_stay_bounded(api, monkeypatch):
    api.trained(0, 1, capture=True, capture_limit=10)
    api.upload(*blobs(0, seed=1))
    with monkeypatch.context() as broken:
        broken.setattr(GMAT, "partial_fit", lambda *_, **__: 1 / 0)
        for seed in range(5):
            capture(api, blobs(0, rows=10, seed=seed)[0], np.ones(10), fair=True)
            assert api.wait(api.submit("update"))["error_code"] == "internal_error"
    model = api.get(M)
    assert (model["pending_rows"], model["captured_rows"]) == (60 + 20, 10)
    assert [api.run("update")["result"]["rows"] for _ in range(2)] == [80, 10]


def test_answers_do_not_get_round_max_prototypes(api):
    api.create(max_prototypes=3)
    api.upload(*blobs(0, 1), ids=[str(row) for row in range(120)])
    api.run("train")

    def answer(*labels):
        answers = [{"sample_id": str(row), "label": label} for row, label in enumerate(labels)]
        return api.http.post(f"{M}/labels", json={"labels": answers})

    assert "4 labels" in problem(answer("a", "b"), 413, "too_large")
    assert api.get(M)["pending_labels"] == 0
    assert answer("a").is_success and answer("b", "b", "kind1").is_success
    assert api.run("update")["result"]["labels"] == 3


@contextmanager
def statements(api, about):
    """Those that name a table, as the app's own threads never do in these tests."""
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.extend([statement] * (about in statement))

    event.listen(api.db.engine, "before_cursor_execute", note)
    yield seen
    event.remove(api.db.engine, "before_cursor_execute", note)


def test_idle_models_cost_no_query_of_their_own(make_api, database_url):
    api = make_api(database_url=database_url, sweep_seconds=3600)
    settings = [
        {"retention": 30},
        {"retention": 0.5, "capture": True},
        {"retention": "until_learned"},
        {"retention": "keep", "keep_versions": None},
        {"keep_versions": 1},
        {"auto_update_rows": 100},
        {"auto_update_seconds": 3600},
    ]
    for number in range(14):
        api.create(f"m{number:02}", **settings[number % len(settings)])
        api.upload(*blobs(0, rows=number + 1), name=f"m{number:02}")
    with api.db.read() as session:
        assert chores.candidates(session) == []
    with statements(api, "FROM batches") as seen:
        listed = api.items("/v1/models")
    assert len(seen) == 1 and [model["pending_rows"] for model in listed] == list(range(1, 15))

    api.call("PATCH", "/v1/models/m05", {"settings": {"auto_update_rows": 6}})
    api.call("PATCH", "/v1/models/m07", {"settings": {"retention": 1e-12}})
    with api.db.read() as session:
        assert sorted(model.name for model in chores.candidates(session)) == ["m05", "m07"]
