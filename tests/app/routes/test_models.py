import pytest

from tests.harness.api import blobs, problem

M = "/v1/models/m"


def test_a_model_is_created_listed_changed_and_erased(each_api):
    api = each_api
    created = api.create(granularity=2)
    assert (created["name"], created["active_version"], created["input"]) == ("m", None, None)
    problem(api.http.post("/v1/models", json={"name": "m"}), 409, "model_exists")

    settings = api.call("PATCH", M, {"settings": {"retention": 30}})["settings"]
    assert (settings["granularity"], settings["retention"]) == (2, 30)
    api.upload(*blobs(0))
    job = api.submit("train")
    assert [(model["name"], model["pending_rows"]) for model in api.items("/v1/models")] == [("m", 60)]

    api.call("DELETE", M)
    problem(api.http.get(M), 404, "unknown_model")
    problem(api.http.get(f"/v1/jobs/{job}"), 404, "unknown_job")
    api.work()
    assert api.create()["stored_rows"] == 0
    assert api.items("/v1/jobs") == []


def test_lists_are_paged_in_either_order(each_api):
    for name in "abcde":
        each_api.create(name)
    for order, expected in (("asc", ["ab", "cd", "e"]), ("desc", ["ed", "cb", "a"])):
        pages, cursor = [], ""
        while cursor is not None:
            page = each_api.get("/v1/models", limit=2, cursor=cursor, order=order)
            pages.append("".join(model["name"] for model in page["items"]))
            cursor = page["next"]
        assert pages == expected
    problem(each_api.http.get("/v1/models?limit=1001"), 422)
    problem(each_api.http.get("/v1/models/a/versions?cursor=x"), 422, "bad_cursor")


def test_bad_requests_name_their_cause_and_create_nothing(each_api):
    cases = [
        (b'{"name": "a/b"}', 422, "name"),
        (b'{"name": "m\\n"}', 422, "name"),
        (b'{"name": "m", "settings": {"granularty": 2}}', 422, "granularty"),
        (b'{"name": "m", "settings": {"retention": "never"}}', 422, "retention"),
        (b'{"name": "m", "settings": {"granularity": NaN}}', 422, "line 1"),
        (b'{"name": "m", "settings": {"capture": true, "auto_update_rows": 5000}}', 422, "capture_limit"),
        (b'{"name": "m", "input": {"kind": "sound"}}', 422, "kind"),
        (b'{"name": "\\ud800"}', 422, "surrogate"),
        (b'{"name": "m\\u0000"}', 422, "NUL"),
        (b'{"name": ', 422, "not valid JSON"),
        (b"[" * 100 + b"]" * 100, 413, "nested"),
        (b" " * 9_000_000, 413, "limit"),
    ]
    for body, status, cause in cases:
        reply = each_api.http.post("/v1/models", content=body, headers={"Content-Type": "application/json"})
        assert cause in problem(reply, status)
    problem(each_api.http.post("/v1/models", data={"name": "m"}), 415)
    problem(each_api.http.get("/v1/jobs/a%00"), 422)
    assert each_api.items("/v1/models") == []


@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/v1/nothing", 404), ("PUT", "/v1/models", 405)]
)
def test_unknown_routes_are_problems_too(api, method, path, status):
    problem(api.http.request(method, path), status)


def test_the_input_can_change_only_while_nothing_depends_on_it(api):
    api.create()
    batch = api.upload([[1.0, 2.0]])
    assert api.get(M)["input"]["shape"] == [2]
    wider = {"input": {"kind": "vector", "shape": [3]}}
    problem(api.http.patch(M, json=wider), 409, "input_fixed")

    api.call("DELETE", f"{M}/batches/{batch}")
    assert api.get(M)["input"] is None
    api.call("PATCH", M, wider)
    problem(api.http.post(f"{M}/batches", json={"samples": [[1.0, 2.0]]}), 422)
    api.upload([[1.0, 2.0, 3.0]])
    api.call("PATCH", M, wider)  # saying the same again changes nothing


def test_changed_settings_are_checked_and_keep_those_already_set(api):
    api.create(recipe="paper")
    assert api.call("PATCH", M, {"settings": {"encoder": "mlp"}})["settings"]["encoder"] == "mlp"
    assert "latent_width" in problem(api.http.patch(M, json={"settings": {"latent_width": 33}}), 422)
    assert api.get(M)["settings"]["recipe"] == "paper"
