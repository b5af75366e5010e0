"""What an upload says of a first table's columns."""

import json

import pytest

from tests.harness.api import problem

M = "/v1/models/m"
LINES = "\n".join(["line,load", *(f"{n},2.5" for n in [1, 2, 7] * 3), "7B,3.5"])
CATEGORY = json.dumps([{"name": "line", "type": "category"}])


def send(api, route, content=LINES, **params):
    return api.http.post(f"{M}/{route}", content=content, headers={"Content-Type": "text/csv"}, params=params)


def test_a_refusal_lists_the_columns_and_their_types_last_only_as_long_as_the_batch(api):
    api.create()
    refusal = send(api, "preview")
    assert "7B" in problem(refusal, 422, "bad_input") and refusal.json()["columns"] == ["line", "load"]
    assert send(api, "preview", columns=CATEGORY).json()["samples"][0]["line"] == "1"
    assert api.get(M)["input"] is None

    stored = [send(api, "batches", columns=CATEGORY).json()["id"] for _ in range(2)]
    assert [column["type"] for column in api.get(M)["columns"]] == ["category", "number"]
    problem(send(api, "batches", columns=CATEGORY.replace("category", "ignore")), 409, "input_fixed")
    problem(send(api, "batches", series='{"time": "load"}'), 409, "input_fixed")
    assert "columns" not in send(api, "batches", "other\n1\n").json()

    for batch in stored:
        api.call("DELETE", f"{M}/batches/{batch}")
    assert send(api, "batches", "flow,site\n1.5,a\n2.5,b\n").status_code == 201


@pytest.mark.parametrize(
    ("declared", "said", "cause"),
    [
        (None, {"columns": "line=category"}, "query.columns: Invalid JSON"),
        (None, {"columns": '[{"name": "line", "type": "colour"}]'}, "query.columns.0.type"),
        (None, {"series": '{"time": "a", "entity": "a"}'}, "the same column"),
        ({"kind": "vector"}, {"columns": CATEGORY}, "needs `kind` to be table"),
    ],
)
def test_a_bad_layout_is_refused(api, declared, said, cause):
    api.call("POST", "/v1/models", {"name": "m", "input": declared})
    assert cause in problem(send(api, "batches", **said), 422)
