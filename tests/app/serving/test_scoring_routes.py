"""assign, reconstruct, explain and embed, held to the library's answers and to the documented schemas."""

import gzip
import io

import numpy as np
import orjson
import pytest

from gmat import GMAT
from gmat_app.serving import engine, schemas
from tests.harness.api import blobs, problem
from tests.harness.scoring import fitted, publish

ROWS = blobs(0, 1, 5, rows=3, seed=1)[0]  # the last three are of a kind that the model has not seen
REPLIES = {
    "assign": schemas.AssignReply,
    "reconstruct": schemas.ReconstructReply,
    "explain": schemas.ExplainReply,
    "embed": schemas.EmbedReply,
}
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def model(api):
    publish(api, fitted(0, 1))
    return fitted(0, 1)


def score(api, verb, samples=ROWS, **params):
    return api.call("POST", f"/v1/models/m/{verb}", {"samples": samples}, params=params)["results"]


def column(results, field):
    return [result[field] for result in results]


@pytest.mark.parametrize("repeats", [1, 40], ids=["on the event loop", "in a thread"])
def test_every_route_answers_as_the_library_does(api, model, repeats):
    rows = ROWS * repeats
    found, results = model.assign(rows), score(api, "assign", rows)
    for field in ("prototype", "label", "is_novel"):
        assert column(results, field) == getattr(found, field).tolist()
    for field in ("weight", "confidence", "novelty_score"):
        assert column(results, field) == pytest.approx(getattr(found, field))
    assert column(results, "is_novel")[6:9] == [True] * 3

    rebuilt, results = model.reconstruct(rows), score(api, "reconstruct", rows)
    np.testing.assert_allclose(column(results, "reconstruction"), rebuilt.samples)
    np.testing.assert_allclose(column(results, "error"), rebuilt.error)
    np.testing.assert_allclose(column(score(api, "embed", rows), "embedding"), model.embed(rows))
    weights = column(score(api, "explain", rows), "weights")
    assert [row[0]["prototype"] for row in weights] == found.prototype.tolist()
    assert [sum(column(row, "weight")) for row in weights] == pytest.approx([1] * len(rows))


def test_replies_are_exactly_what_the_openapi_document_says(api, model):
    paths = api.get("/openapi.json")["paths"]
    for verb, schema in REPLIES.items():
        reply = api.call("POST", f"/v1/models/m/{verb}", {"samples": ROWS[:2], "ids": ["a", 7]})
        assert schema.model_validate(reply).model_dump(exclude_unset=True) == reply
        assert column(reply["results"], "id") == ["a", "7"]
        schema.model_validate(schema.model_json_schema()["examples"][0])
        documented = paths[f"/v1/models/{{name}}/{verb}"]["post"]
        assert documented["security"] == [{"key": ["read"]}]
        assert {"name", "version"} <= set(column(documented["parameters"], "name"))


def test_names_and_the_false_alarm_rate_apply_at_once(api, model):
    familiar = blobs(0, rows=200, seed=2)[0]
    prototype = score(api, "assign")[0]["prototype"]
    api.call("PATCH", f"/v1/models/m/prototypes/{prototype}", {"name": "<b>first</b>"})
    assert score(api, "assign")[0]["name"] == "<b>first</b>"
    assert column(score(api, "explain", top=1)[0]["weights"], "name") == ["<b>first</b>"]

    def flagged(**params):
        return np.mean(column(score(api, "assign", familiar, **params), "is_novel"))

    assert flagged() < 0.1
    assert 0.3 < flagged(false_alarm_rate=0.5) < 0.7
    api.call("PATCH", "/v1/models/m", {"settings": {"false_alarm_rate": 0.5}})
    assert 0.3 < flagged() < 0.7
    threshold = api.call("POST", "/v1/models/m/explain", {"samples": familiar[:1]})["novelty_threshold"]
    results = score(api, "assign", familiar)
    assert column(results, "is_novel") == [each > threshold for each in column(results, "novelty_score")]


def test_an_unlabelled_model_answers_null(api):
    publish(api, GMAT().fit(blobs(0)[0]))
    result = score(api, "assign")[0]
    assert (result["name"], result["label"], result["confidence"]) == (None, None, None)


def test_binary_in_and_out_give_the_json_answers(api, model):
    np.save(body := io.BytesIO(), np.array(ROWS))
    headers = {"Content-Type": "application/x-npy", "Accept": "application/x-npz", "Content-Encoding": "gzip"}
    for verb, field in (
        ("assign", "novelty_score"),
        ("reconstruct", "reconstruction"),
        ("embed", "embedding"),
    ):
        reply = api.http.post(f"/v1/models/m/{verb}", content=gzip.compress(body.getvalue()), headers=headers)
        with np.load(io.BytesIO(reply.content)) as file:
            arrays = dict(file)  # which refuses anything pickled
        assert arrays["version"] == 1
        np.testing.assert_allclose(arrays[field], column(score(api, verb), field))


def test_a_table_is_answered_in_its_own_terms(api):
    rows = [{"pressure": a, "flow": b} for a, b, *_ in blobs(0, 1)[0]]
    publish(api, GMAT().fit(rows))
    body = "unit,Flow,pressure,remark\nu1,0.1,20.2,fine\nu2,,0.3,fine\n"
    reply = api.call(
        "POST", "/v1/models/m/reconstruct?id_column=unit", content=body, headers={"Content-Type": "text/csv"}
    )
    assert column(reply["results"], "id") == ["u1", "u2"]
    assert reply["results"][1]["reconstruction"]["flow"] == pytest.approx(20, abs=3)
    assert "remark" in reply["notes"][0]


def test_bad_requests_name_their_cause(api, model):
    api.create("empty")
    good = orjson.dumps({"samples": ROWS})
    for path, body, status, cause in [
        ("m/assign", b'{"samples": [[1, 2]]}', 422, "expected 4"),
        ("m/embed", b'{"samples": [[1, 2, 3, 4], [1, 2, NaN, 4]]}', 422, "Row 1"),
        ("m/explain", b'{"samples": []}', 422, "no samples"),
        ("m/reconstruct", b'{"samples": [', 422, "JSON"),
        ("m/assign?false_alarm_rate=nan", good, 422, "false_alarm_rate"),
        ("m/explain?top=0", good, 422, "top"),
        ("m/assign?version=first", good, 422, "version"),
        ("m/assign?version=9", good, 404, "no version 9"),
        ("nobody/assign", good, 404, "no model"),
        ("empty/assign", good, 409, "not trained"),
    ]:
        assert cause in problem(api.http.post(f"/v1/models/{path}", content=body, headers=JSON), status), path
    problem(api.http.post("/v1/models/m/assign", content=good, headers={"Content-Type": "video/mp4"}), 415)
    problem(api.http.post("/v1/models/m/assign", content=good, headers={"Authorization": ""}), 401)
    problem(api.http.get("/v1/models/m/assign"), 405)


def test_sizes_are_limited(make_api, monkeypatch):
    api = make_api(max_score_rows=8, max_body_bytes=10_000)
    publish(api, fitted(0, 1))
    monkeypatch.setattr(engine, "MAX_REPLY_NUMBERS", 20)

    def refusal(verb, samples):
        return problem(api.http.post(f"/v1/models/m/{verb}", json={"samples": samples}), 413)

    assert "8 samples" in refusal("assign", ROWS)
    assert "10,000 bytes" in refusal("assign", ROWS * 100)
    assert "at most 5" in refusal("reconstruct", ROWS[:6])
    assert len(score(api, "reconstruct", ROWS[:5])) == 5
    monkeypatch.setattr(engine, "MAX_INPUT_NUMBERS", 12)
    assert "at most 3" in refusal("assign", ROWS[:4])
