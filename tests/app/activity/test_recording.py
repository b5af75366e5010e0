"""`assign?record=true`."""

from sqlalchemy.exc import OperationalError

from gmat_app.serving import recording
from tests.harness.api import blobs, eventually, problem

M = "/v1/models/m"
JUNE = {"from": "2025-06-01", "to": "2025-07-01"}


def in_june(count):
    return ["2025-06-02T10:00:00Z"] * count


def total(store, field="count", **params):
    return sum(store.totals(field, **params).values())


def test_an_id_counts_once_whether_it_is_recorded_or_stored(each_store):
    store, api = each_store, each_store.api
    first = store.train()
    strange = blobs(4, rows=3)[0]
    api.assign(strange)
    assert total(store) == 120
    for _ in range(2):
        store.record(strange, ids=["a", "b", "a"], times=in_june(3))
    store.record(strange[:1], ids=[f"{first}:7"])
    assert (total(store), total(store, **JUNE), total(store, "novel", **JUNE)) == (122, 2, 2)

    store.send(blobs(4, seed=1)[0])
    api.run("update")
    batch = store.send(strange, ids=["a", "c", "d"])
    store.record(strange[:1], ids=["c"])  # stored, and not yet placed
    api.place()
    store.record(strange[:1], ids=["d"])
    assert (total(store), total(store, **JUNE)) == (184, 1)
    stored = {each["id"]: each["is_novel"] for each in api.items(f"{M}/samples", limit=1000)}
    assert [stored[sample_id] for sample_id in "acd"] == [True, False, False]

    api.call("DELETE", f"{M}/batches/{batch}")
    api.call("DELETE", f"{M}/batches/{store.send(strange[:1], ids=['b'])}")
    assert total(store) == 180
    store.record(strange[:1], ids=["a"])
    assert total(store) == 181


def test_without_ids_only_an_idempotency_key_tells_a_retry(store):
    store.train()
    samples, key = blobs(0, rows=2)[0], {"Idempotency-Key": "once"}
    for _ in range(2):
        store.record(samples)
    assert total(store) == 124
    for _ in range(2):
        store.record(samples, headers=key)
        assert total(store) == 126
    store.record(samples[:1], headers=key)
    assert total(store) == 127


def test_it_needs_a_write_key(store):
    store.train()
    body, api = {"samples": blobs(0, rows=1)[0]}, store.api
    problem(api.http.post(f"{M}/assign?record=true", json=body, headers=api.bearer("read")), 403)
    store.record(body["samples"], headers=api.bearer("write"))
    assert total(store) == 121


def test_a_recorded_sample_that_is_captured_counts_once(store):
    api = store.api
    store.train(capture=True)
    samples = blobs(0, rows=6, seed=1)[0]
    store.record(samples[:2])
    store.record(samples[2:3], ids=["a"], params={"capture": False})
    api.call(
        "POST", f"{M}/assign", {"samples": samples[2:], "ids": ["a", "b", "b", "c"], "times": in_june(4)}
    )
    eventually(lambda: api.get(M)["captured_rows"] == 6)
    assert total(store) == 123
    api.run("update")
    assert (total(store), total(store, **JUNE), api.get(f"{M}/samples")["total"]) == (125, 2, 126)


def test_recorded_counts_follow_a_prototype_wherever_only_one_stands_for_it(store):
    api = store.api
    store.train(0, 1, 2)
    a, b, c = map(store.prototype_of, range(3))
    store.record(blobs(0, 1, 2, rows=4)[0], times=in_june(12))
    api.run("merge", {"prototypes": [a, b]})
    ab = store.prototype_of(0)
    store.record(blobs(0, rows=1)[0], times=in_june(1))
    assert store.totals(**JUNE) == {ab: 9, c: 4}

    api.run("grow", {"prototype": ab, "max_splits": 1})
    child = store.prototype_of(0)
    store.record(blobs(0, rows=2)[0], times=in_june(2))
    assert store.totals(**JUNE) == {a: 4, b: 4, ab: 1, c: 4, child: 2}
    assert store.totals(**JUNE, prototype=ab) == {ab: 1, child: 2}
    api.activate(2)
    assert store.totals(**JUNE) == {ab: 11, c: 4}

    api.activate(1)
    api.run("train", {"replace": True})
    anew = store.prototype_of(2)
    store.record(blobs(2, rows=1)[0], times=in_june(1))
    assert store.totals(**JUNE, prototype=anew) == {anew: 5} and total(store, **JUNE) == 16
    assert api.get(f"{M}/prototypes/{anew}")["last_seen"] == in_june(1)[0]
    api.activate(1)
    assert store.totals(**JUNE, prototype=c) == {c: 5}


def test_recorded_samples_wait_out_an_outage_and_then_requests_are_refused(store, monkeypatch):
    store.train()
    samples = blobs(0, rows=2)[0]

    def away(*_):
        raise OperationalError("", None, OSError())

    with monkeypatch.context() as outage:
        outage.setattr(recording.recorded, "add", away)
        outage.setattr(recording, "BUFFER_ROWS", 2)
        store.record(samples)
        assert total(store) == 120
        problem(store.api.http.post(f"{M}/assign?record=true", json={"samples": samples}), 429)
    assert total(store) == 122
