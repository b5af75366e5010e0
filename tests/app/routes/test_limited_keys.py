"""What a key can't see, shown on every route of the OpenAPI document. A new route must fit in here."""

import re

import numpy as np
import pytest

from tests.harness.api import blobs, eventually, problem
from tests.harness.scoring import metric
from tests.harness.webhooks import Receiver, announce

OURS, THEIRS, ABSENT = "plant", "PLANT", "PLANS"  # one differs from ours only in case
NO_ID = "0" * 20
KEYS, WEBHOOKS = "/v1/admin/keys", "/v1/admin/webhooks"
SAMPLES, LABELS = blobs(0, 1)
CAPTURED = [[50.5, -70.25, 90.125, 33.75]]
META = "a-customer-by-name"

# A route either has a model's name in its path, or is listed here.
OPEN = {"GET /healthz", "GET /readyz", "GET /v2/health/live", "GET /v2/health/ready"}
CLOSED = {"GET /v1/admin/workers"}
CREATING = {"POST /v1/models", f"POST {KEYS}", f"POST {WEBHOOKS}"}
LISTING = {"GET /v1/me", "GET /v2", "GET /metrics", "GET /v1/admin/audit", f"GET {KEYS}", f"GET {WEBHOOKS}"}
LISTING |= {"GET /v1/models", "GET /v1/jobs", "GET /v1/events"}
BY_ID = re.compile(r"\w+ /v1(/admin)?/(jobs|keys|webhooks)/{id}.*")
BY_SAMPLE = {"GET /v1/models/{name}/similar"}  # these name a sample in the query

TENSOR = {"name": "samples", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}
BODIES = {"infer": {"inputs": [TENSOR]}, "batches": {"excluded": True}, "captures": {"label": "a"}}
BODIES |= {
    name: {"samples": [[1, 2, 3, 4]]} for name in ("assign", "explain", "embed", "reconstruct", "similar")
}


def fill(api, name, url):
    """A model with one of everything. Returns their ids, by the word before them in a path."""
    api.create(name, capture=True)
    webhook = api.call("POST", WEBHOOKS, {"url": f"{url}/s3cret", "model": name})["id"]
    body = {"samples": SAMPLES, "labels": [None, *LABELS[1:]], "meta": [{"who": META}] * len(SAMPLES)}
    batch = api.call("POST", f"/v1/models/{name}/batches", body)["id"]
    api.run("train", name=name)
    api.assign(CAPTURED, name=name)
    announce(api.db, name=name)
    return {
        "batches": batch,
        "samples": f"{batch}:0",
        "jobs": api.run("queries", {"budget": 1}, name=name)["id"],
        "scorings": api.wait(api.call("POST", f"/v1/models/{name}/scorings")["id"])["id"],
        "captures": eventually(lambda: api.items(f"/v1/models/{name}/captures"))[0]["id"],
        "keys": api.call("POST", KEYS, {"name": name, "scope": "read", "models": [OURS, name]})["id"],
        "webhooks": webhook,
        "deliveries": api.items(f"{WEBHOOKS}/{webhook}/deliveries")[0]["id"],
    }


def key(api, scope, models=(OURS,)):
    made = api.call("POST", KEYS, {"name": scope, "scope": scope, "models": models})
    return {"Authorization": f"Bearer {made['key']}"}


def routes(api):
    paths = api.get("/openapi.json")["paths"]
    return {f"{method.upper()} {path}": each for path in paths for method, each in paths[path].items()}


def send(api, route, headers, name, ids, **params):
    """An unknown kind of id is a KeyError."""
    method, path = route.split()
    values = {"models": name, "versions": 1, "prototypes": 0, "emerging": 0} | ids
    body = BODIES.get(re.sub(r"/{.*?}", "", path).rpartition("/")[2]) if method != "GET" else None
    path = re.sub(r"(\w+)/{.*?}", lambda found: f"{found[1]}/{values[found[1]]}", path)
    if route in BY_SAMPLE:
        params["sample_id"] = ids["samples"]
    if path.endswith("/losses"):
        params["action"] = "train"
    return api.http.request(method, path, json=body, headers=headers, params=params)


def answered(reply):
    """A refusal would prove nothing, but vectors have no picture, and a first version no emerging group."""
    return reply.status_code == 200 or reply.json().get("code") in ("no_picture", "unknown_group")


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


def test_a_limited_key_finds_no_trace_of_another_model_on_any_route(make_api, database_url, receiver):
    api = make_api(database_url=database_url, webhook_hosts="127.0.0.1")
    ours, theirs = (fill(api, name, receiver.url) for name in (OURS, THEIRS))
    everyones = api.call("POST", WEBHOOKS, {"url": receiver.url})["id"]
    nobodys = {kind: id.replace(id[:20], NO_ID) for kind, id in theirs.items()}
    limited, unlimited = key(api, "admin"), key(api, "admin", None)

    def refusal(route, name, ids, **params):
        reply = send(api, route, limited, name, ids, **params)
        assert reply.status_code == 404, (route, reply.text)
        return re.sub(rf"{name}|\b[0-9a-f]{{20}}\b", "_", reply.text)

    def traces(reply):
        assert answered(reply), reply.text
        return [trace for trace in (THEIRS, everyones, *theirs.values()) if trace in reply.text]

    for route, operation in routes(api).items():
        if "/models/{name}" in route:
            assert refusal(route, THEIRS, theirs) == refusal(route, ABSENT, theirs)
            if re.search(f"/({'|'.join(theirs)})/{{", route) or route in BY_SAMPLE:
                assert refusal(route, OURS, theirs) == refusal(route, OURS, nobodys)
            if route.startswith("GET"):
                assert traces(send(api, route, limited, OURS, ours)) == [], route
        elif BY_ID.fullmatch(route):
            assert refusal(route, OURS, theirs) == refusal(route, OURS, nobodys)
            if "webhooks" in route:
                assert refusal(route, OURS, theirs | {"webhooks": everyones})
            if route.startswith("GET"):
                assert traces(send(api, route, limited, OURS, ours)) == [], route
        elif route in LISTING:
            reply = send(api, route, limited, OURS, ours)
            assert traces(reply) == [] and "s3cret" not in reply.text, route
            assert OURS in reply.text or route == "GET /v2"
            assert traces(send(api, route, unlimited, OURS, ours)) or route in ("GET /v2", "GET /v1/me")
            if "model" in [each["name"] for each in operation.get("parameters", ())]:
                assert refusal(route, THEIRS, {}, model=THEIRS) == refusal(route, ABSENT, {}, model=ABSENT)
        elif route in CLOSED:
            problem(send(api, route, limited, OURS, ours), 403)
        else:
            assert route in OPEN | CREATING, f"Say how {route} treats a key that is limited to models."


def shows_a_sample(reply):
    """Whether it has the meta, or the four numbers of a stored or captured sample in a row."""
    numbers = np.array([0.0] * 4 + list(map(float, re.findall(r"-?\d+\.\d+", reply.text))))
    runs = np.lib.stride_tricks.sliding_window_view(numbers, 4)
    return META in reply.text or bool((abs(runs[:, None] - (SAMPLES + CAPTURED)).max(2) < 1e-4).any())


def test_a_read_key_sees_no_stored_sample_on_any_route(make_api, receiver):
    api = make_api(webhook_hosts="127.0.0.1")
    ids = fill(api, OURS, receiver.url)
    reader, writer = key(api, "read"), key(api, "write")
    shown_to_writers = set()
    for route, operation in routes(api).items():
        (scope,) = operation.get("security", [{"key": ["read"]}])[0]["key"]
        switches = [
            each["name"]
            for each in operation.get("parameters", ())
            if each["schema"].get("type") == "boolean"
        ]
        for params in ({}, *({name: True} for name in switches)):
            reply = send(api, route, reader, OURS, ids, **params)
            assert not shows_a_sample(reply), route
            if not params:
                assert answered(reply) if scope == "read" else reply.status_code == 403, (route, reply.text)
        if route.startswith("GET") and shows_a_sample(send(api, route, writer, OURS, ids)):
            shown_to_writers.add(route.rpartition("/v1/")[2].removeprefix("models/{name}/"))
    assert shown_to_writers >= {"jobs/{id}", "prototypes/{id}", "queries", "captures", "batches/{id}/samples"}
    assert not any(META.encode() in each.body for each in receiver.received)


def test_a_limited_admin_runs_its_own_models_and_cant_widen_itself(make_api, receiver):
    api = make_api(webhook_hosts="127.0.0.1")
    api.create(THEIRS)
    made = api.call("POST", KEYS, {"name": "a", "scope": "admin", "models": ["m", OURS, "m"]})
    assert made["models"] == ["m", OURS] and len(made["notes"]) == 3
    wider = key(api, "admin", ["m", THEIRS])
    api.http.headers["Authorization"] = f"Bearer {made['key']}"

    def refusal(path, body, status):
        return problem(api.http.post(path, json=body), status).replace(THEIRS, ABSENT)

    for path, field, body, status in (
        ("/v1/models", "name", {}, 403),
        (WEBHOOKS, "model", {"url": receiver.url}, 404),
    ):
        assert refusal(path, body | {field: THEIRS}, status) == refusal(path, body | {field: ABSENT}, status)
    for models in (None, [THEIRS], ["m", ABSENT]):
        refusal(KEYS, {"name": "b", "scope": "read", "models": models}, 403)
    refusal(KEYS, {"name": "b", "scope": "read", "models": []}, 422)
    refusal(WEBHOOKS, {"url": receiver.url}, 403)
    problem(api.http.delete(f"{KEYS}/{api.call('GET', '/v1/me', headers=wider)['id']}"), 404)

    api.trained()
    file = api.http.get("/v1/admin/models/m/versions/1/export").content
    problem(api.http.post(f"/v1/admin/models/{ABSENT}/import", content=file), 404)
    api.call("POST", f"/v1/admin/models/{OURS}/import", content=file)
    assert api.assign(SAMPLES[:1], name=OURS)["results"][0]["label"] == "kind0"
    narrower = api.call("POST", KEYS, {"name": "b", "scope": "read", "models": ["m"]})["id"]
    assert [each["id"] for each in api.items(KEYS)] == [made["id"], narrower]
    api.call("DELETE", f"{KEYS}/{narrower}")
    api.call("POST", f"/v1/admin/jobs/{api.submit('update')}/cancel")
    assert len(api.items("/v1/admin/audit")) == 7


def test_a_route_that_says_nothing_of_models_is_closed_to_a_limited_key(api):
    from gmat_app.routes.common import READ, new_router

    router = new_router("Later")
    router.get("/v1/everything", dependencies=READ)(lambda: "all")
    api.app.router.routes[:0] = router.routes
    assert api.get("/v1/everything") == "all"
    problem(api.http.get("/v1/everything", headers=key(api, "admin")), 403)


def test_the_metrics_can_be_closed(make_api):
    api = make_api(metrics_need_key=True)
    api.create(OURS)
    problem(api.http.get("/metrics", headers={"Authorization": ""}), 401)
    assert api.call("POST", KEYS, {"name": "a", "scope": "read", "models": [OURS]})["notes"] == []
    assert metric(api, "gmat_database_up") == 1
    api.http.headers.update(key(api, "read"))
    assert (metric(api, "gmat_active_version", model=OURS), metric(api, "gmat_database_up")) == (0, None)
