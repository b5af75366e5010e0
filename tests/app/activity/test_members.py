"""Members and similar samples."""

from datetime import datetime

import numpy as np
import pytest
from sqlalchemy import func, select

from gmat.features.text import TextSpace
from gmat_app.store.sketches import Sketcher
from gmat_app.store.tables import EmbeddingRow, EpochRow, SpanRow
from tests.harness.api import blobs, problem
from tests.harness.sentences import sentence_model
from tests.harness.series import machine

M = "/v1/models/m"


def every(api, path, **params):
    items, page = [], {"next": ""}
    while page["next"] is not None:
        page = api.get(path, limit=25, cursor=page["next"], **params)
        items += page["items"]
    assert page["total"] in (len(items), None)
    return items


def test_members_are_paged_ordered_and_filtered(each_store):
    store, api = each_store, each_store.api
    store.train()
    store.send(blobs(0, 3, rows=30, seed=1)[0], ids=[f"s{row}" for row in range(60)], times=[1740900000] * 60)
    api.place()
    truth = [
        result | {"id": body["ids"][row] if body["ids"] else f"{batch}:{row}", "time": body["times"][row]}
        for batch, body in store.batches.items()
        for row, result in enumerate(api.assign(body["samples"])["results"])
    ]
    first = store.prototype_of(0)
    own, path = [each for each in truth if each["prototype"] == first], f"{M}/prototypes/{first}/members"

    def ids(items, key=None):
        return [each["id"] for each in (sorted(items, key=lambda each: each[key]) if key else items)]

    assert ids(every(api, path)) == ids(own, "time")[::-1]
    assert ids(every(api, path, order="asc")) == ids(own, "time")
    assert ids(every(api, path, by="typical")) == ids(own, "novelty_score")
    assert ids(every(api, f"{M}/samples", by="typical", order="desc")) == ids(truth, "novelty_score")[::-1]
    assert set(ids(every(api, f"{M}/samples", novel=True))) == set(ids(t for t in truth if t["is_novel"]))
    for bar in api.items(f"{M}/activity", zone="Asia/Kathmandu", prototype=first):
        start = datetime.fromisoformat(bar["start"]).timestamp()
        period = {"from": bar["start"][:10], "to": start + 86400, "zone": "Asia/Kathmandu", "limit": 1}
        totals = [api.get(path, **period, **novel)["total"] for novel in ({}, {"novel": True})]
        assert totals == [bar["count"], bar["novel"]]
    api.run("merge", {"prototypes": [first, store.prototype_of(1)]})
    assert len(every(api, path)) == 180


def test_a_search_looks_in_cells_meta_and_ids(store):
    api, rng = store.api, np.random.default_rng(0)
    api.create()
    rows = [{"city": ["Straße", "Oslo"][k % 2], "size": round(rng.normal(), 2)} for k in range(120)]
    rows[9]["size"] = 1013.85
    meta = [{"agent": "100% Ada" if k == 5 else None} for k in range(120)]
    store.send(rows, ids=[f"t-{k}" for k in range(120)], meta=meta)
    api.run("train")
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": "t-5", "label": "seen"}]})

    def found(text, **params):
        return sorted(int(each["id"][2:]) for each in every(api, f"{M}/samples", q=text, **params))

    assert found("STRASSE") == found("straße", by="typical") == list(range(0, 120, 2))
    assert (found("% a"), found("1013.8"), found("T-119"), found("none"), found("_")) == (
        [5],
        [9],
        [119],
        [],
        [],
    )
    (member,) = api.items(f"{M}/samples", q="ada")
    assert (member["sample"], member["meta"], member["label"]) == (rows[5], meta[5], "seen")
    assert found("SEEN") == [5]


def test_a_series_members_are_found_by_their_entity(api):
    series = {"time": "time", "entity": "Pump"}
    api.call("POST", "/v1/models", {"name": "m", "input": {"kind": "table", "series": series}})
    frame = machine(240)
    api.upload(frame.assign(time=frame.time.astype(str), pump=["P1", "P10"] * 120).to_dict("records"))
    api.run("train")
    found = every(api, f"{M}/samples", entity="P1", order="asc", to="2025-03-01T02:00")
    assert [each["sample"]["flow"] for each in found] == frame.flow[:120:2].tolist()


def test_similar_finds_the_nearest_that_are_stored(each_store):
    store, api = each_store, each_store.api
    store.train()
    queries = blobs(0, 1, 3, rows=2, seed=9)[0]
    extra = store.send(blobs(0, 3, seed=1)[0])
    api.place()

    def check():
        ids = [
            f"{batch}:{row}" for batch, body in store.batches.items() for row in range(len(body["samples"]))
        ]
        stored = [sample for body in store.batches.values() for sample in body["samples"]]
        results = api.call("POST", f"{M}/embed", {"samples": queries + stored})["results"]
        x = np.array([result["embedding"] for result in results])
        reply = api.call("POST", f"{M}/similar", {"samples": queries}, params={"top": 7})
        for query, result in zip(x, reply["results"], strict=False):
            distances = np.linalg.norm(x[len(queries) :] - query, axis=1)
            assert [each["id"] for each in result["neighbours"]] == [ids[k] for k in distances.argsort()[:7]]
            assert [each["distance"] for each in result["neighbours"]] == pytest.approx(
                np.sort(distances)[:7]
            )
        (result,) = api.get(f"{M}/similar", sample_id=ids[3], top=2)["results"]
        nearest = np.linalg.norm(x[len(queries) :] - x[len(queries) + 3], axis=1).argsort()
        assert [each["id"] for each in result["neighbours"]] == [ids[k] for k in nearest[1:3]]

    check()
    api.run("update")
    check()
    api.call("DELETE", f"{M}/batches/{extra}")
    del store.batches[extra]
    check()
    problem(api.http.get(f"{M}/similar", params={"sample_id": f"{extra}:0"}), 410)


def test_they_need_a_write_key_and_refuse_what_is_too_much(store):
    api, body = store.api, {"samples": blobs(0, rows=101)[0]}
    batch, reader = store.train(), api.bearer("read")
    for path in ("samples", "prototypes/0/members", f"similar?sample_id={batch}:0"):
        problem(api.http.get(f"{M}/{path}", headers=reader), 403)
    problem(api.http.post(f"{M}/similar", json=body, headers=reader), 403)
    assert "10,000 neighbours" in problem(api.http.post(f"{M}/similar?top=100", json=body), 413)
    problem(api.http.post(f"{M}/similar", json={"samples": [[1, 2]]}), 422, "wrong_shape")
    problem(api.http.get(f"{M}/prototypes/99/members"), 404)
    problem(api.http.get(f"{M}/samples?entity=P1"), 422)
    for cursor in ("x", "1.5", "1.5,x"):
        problem(api.http.get(f"{M}/samples", params={"cursor": cursor}), 422, "bad_cursor")
    api.call("DELETE", f"{M}/batches/{batch}")
    assert api.call("POST", f"{M}/similar", body)["results"][0]["neighbours"] == []


@pytest.mark.parametrize("width", [2, 33, 130, 384, 768, 1001])
def test_sketches_shortlist_the_true_neighbours(width):
    """In far-apart clusters of pure noise, where nothing but the sketch's precision can help."""
    rng = np.random.default_rng(width)
    means, prototypes = rng.normal(0, 10, (2, width)), np.arange(3010) % 2
    x = (means[prototypes] + rng.normal(size=(3010, width))).astype(np.float32)
    sketcher = Sketcher(EpochRow(prototypes=[0, 1], means=means.tobytes()))
    sketches = sketcher.write(x[10:], prototypes[10:])
    assert sketches.itemsize <= 16 + max(96, width / 8 + 1)
    found = 0
    for query, estimates in zip(x, sketcher.estimator(x[:10])(sketches).T, strict=False):
        nearest = np.square(x[10:] - query).sum(1).argsort()[:10]
        found += np.isin(nearest, estimates.argsort()[: 10 * sketcher.candidates]).sum()
    assert found >= 95


@pytest.mark.parametrize("in_a_table", [False, True])
def test_a_placed_text_is_not_embedded_again_and_its_embedding_is_erased(
    store, tmp_path, monkeypatch, in_a_table
):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "model"))
    api, texts = store.api, [f"{word} " * k + "lost" for word in ("card", "fee") for k in range(1, 41)]

    def rows(texts, city):
        return [{"body": text, "city": city} for text in texts] if in_a_table else texts

    columns = [{"name": "body", "type": "text"}, {"name": "city", "type": "category"}]
    declared = {"kind": "table", "columns": columns} if in_a_table else {"kind": "text"}
    api.call("POST", "/v1/models", {"name": "m", "input": declared})
    batch = store.send(rows(texts, "Oslo"), labels=["card"] * 40 + ["fee"] * 40)
    api.run("train")
    later = store.send(rows(["high fee"], "Bergen"))  # a new category changes a table's features
    api.wait(api.submit("update"))
    api.call("DELETE", f"{M}/batches/{later}")
    del store.batches[later]
    api.activate(1)

    embedded, embed = [], TextSpace.embed
    monkeypatch.setattr(
        TextSpace, "embed", lambda space, given: embedded.extend(given) or embed(space, given)
    )
    api.place()
    (result,) = api.get(f"{M}/similar", sample_id=f"{batch}:70", top=3)["results"]
    assert not set(embedded) & set(texts)
    assert all("fee" in str(each["sample"]) for each in result["neighbours"])
    assert store.counts() == store.recount() and set(embedded) >= set(texts)
    assert len(api.items(f"{M}/samples", q="CARD LOST")) == 40
    api.call("DELETE", f"{M}/batches/{batch}")
    with api.db.read() as session:
        assert [session.scalar(select(func.count()).select_from(t)) for t in (EmbeddingRow, SpanRow)] == [
            0,
            0,
        ]
