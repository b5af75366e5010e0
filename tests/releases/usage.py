"""What `record.py` has a service do before its database is kept, and the replies that are kept with it."""

from typing import Any

import numpy as np

from tests.harness.api import Api, blobs, eventually
from tests.harness.series import machine
from tests.harness.webhooks import Receiver

IMAGE_ROWS = 10  # of each kind; every further one adds 3 KB to the model
PUMPS, DESK, WEBHOOKS = "/v1/models/pumps", "/v1/models/desk", "/v1/admin/webhooks"
NO_EXPIRY = dict.fromkeys(
    ("job_history_days", "audit_history_days", "event_history_days", "scoring_result_days"), 36_500
)


def vectors(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    samples, labels = blobs(*kinds, rows=rows, seed=seed)
    return {"samples": samples, "labels": labels}


def table(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    """With gaps, categories and no labels."""
    samples = [
        {"pressure": a, "flow": None if row % 9 == 4 else b, "heat": c, "site": ("north", "süd")[row % 2]}
        for row, (a, b, c, _) in enumerate(blobs(*kinds, rows=rows, seed=seed)[0])
    ]
    return {"samples": samples}


def images(kinds: tuple[int, ...], rows: int, seed: int) -> dict[str, Any]:
    """Kind k is a bright bar at height k."""
    pixels = np.random.default_rng([seed, *kinds]).integers(0, 40, (len(kinds), rows, 6, 6))
    for some, kind in zip(pixels, kinds, strict=True):
        some[:, 2 * kind : 2 * kind + 2] += 200
    labels = [f"bar{kind}" for kind in kinds for _ in range(rows)]
    return {"samples": pixels.reshape(-1, 6, 6).tolist(), "labels": labels}


MODELS = {
    "vectors": (vectors, {"false_alarm_rate": 0.02, "keep_versions": 10}),
    "table": (table, {}),
    "images": (images, {}),
    "paper": (vectors, {"recipe": "paper", "encoder": "mlp", "max_epochs": 60}),
}


def populate(api: Api) -> None:
    for name, (make, settings) in MODELS.items():
        api.create(name, **settings)
        api.call(
            "POST", f"/v1/models/{name}/batches", make((0, 1), IMAGE_ROWS if name == "images" else 40, 0)
        )
        api.run("train", name=name)
        first = api.items(f"/v1/models/{name}/prototypes")[0]["id"]
        api.call("PATCH", f"/v1/models/{name}/prototypes/{first}", {"name": f"first of {name} ✓"})
    live_in(api, "vectors")
    watch_pumps(api)
    run_desk(api)


def live_in(api: Api, name: str) -> None:
    """Leave a model with rows in every table, and batches, labels and versions in every state."""
    model = f"/v1/models/{name}"
    api.call("DELETE", f"{model}/batches/{api.items(f'{model}/batches')[0]['id']}")
    api.upload(*blobs(3, 4, rows=40), ids=[f"sample-{row}" for row in range(80)], name=name)
    added = api.run("update", name=name)["result"]["added"]
    api.run("merge", {"prototypes": added}, name=name)
    api.activate(2, name=name)

    samples, labels = blobs(0, 1, rows=150, seed=1)
    swapped = api.upload(samples, labels[::-1], name=name)
    assert not api.run("update", name=name)["activated"]
    api.call("PATCH", f"{model}/batches/{swapped}", {"excluded": True})

    api.upload(blobs(0, rows=5, seed=2)[0], name=name)
    api.run("queries", {"budget": 2}, name=name)
    api.call("POST", f"{model}/labels", {"labels": [{"sample_id": "sample-0", "action": "withdraw"}]})

    api.call("PATCH", model, {"settings": {"capture": True}})
    api.assign(blobs(1, rows=3, seed=3)[0], name=name)
    eventually(lambda: api.get(model)["captured_rows"] >= 3, "the captured samples")
    api.call("PATCH", model, {"settings": {"capture": False}})


def watch_pumps(api: Api) -> None:
    """A series with an incident that a webhook heard of, recorded rows, and a scoring's result."""

    def rows(count: int, start: str) -> list[dict[str, Any]]:
        table = machine(count, start=start)
        return table.assign(time=table.time.astype(str), pump="süd").round(2).to_dict("records")

    api.call("POST", "/v1/models", {"name": "pumps", "input": {"series": {"time": "time", "entity": "pump"}}})
    api.upload(rows(400, "2025-03-01"), name="pumps")
    api.run("train", name="pumps")
    with Receiver() as receiver:
        wanted = {"url": receiver.url, "model": "pumps", "types": ["incident_opened"]}
        webhook = api.call("POST", WEBHOOKS, wanted)["id"]
        faulty = rows(80, "2025-03-02")
        batch = api.upload(
            faulty[:40] + [row | {"heat": row["heat"] + 40} for row in faulty[40:]], name="pumps"
        )
        eventually(lambda: api.items(f"{WEBHOOKS}/{webhook}/deliveries", status="delivered"), "the delivery")
    recorded = {"samples": rows(20, "2025-02-01"), "ids": [f"live-{row}" for row in range(20)]}
    api.call("POST", f"{PUMPS}/assign?record=true", recorded)
    eventually(lambda: api.items(f"{PUMPS}/activity", to="2025-02-02T00:00Z"), "the recorded rows")
    assert api.wait(api.call("POST", f"{PUMPS}/scorings?batch={batch}", {})["id"])["status"] == "succeeded"


def run_desk(api: Api) -> None:
    """Unlabelled samples with times and meta fields, an emerging group, and a labeller's answer."""

    def send(first: int, *kinds: int, rows: int) -> None:
        samples = blobs(*kinds, rows=rows, seed=first)[0]
        numbers = range(first, first + len(samples))
        body = {
            "samples": samples,
            "ids": [f"T-{number}" for number in numbers],
            "times": [1_741_000_000 + 3000 * number for number in numbers],
            "meta": [{"customer": f"=c{number % 7}"} for number in numbers],
        }
        api.call("POST", f"{DESK}/batches", body)
        api.run("update", name="desk")

    api.create("desk")
    send(0, 0, 1, rows=40)
    send(80, 2, rows=6)
    assert api.items(f"{DESK}/emerging")
    answer = {"labels": [{"sample_id": "T-1", "label": "refund"}], "labeller": "first"}
    api.call("POST", f"{DESK}/labels", answer)


def readings(api: Api) -> list[str]:
    """The addresses whose replies are recorded."""
    paths = ["/v1/models", "/v1/admin/keys", "/v1/admin/audit", "/v1/jobs"]
    for name in MODELS:
        model = f"/v1/models/{name}"
        lists = ("batches", "activations", "queries", "captures", "prototypes?profiles=true")
        paths += [f"{model}/{part}" for part in lists]
        for number in (each["number"] for each in api.items(f"{model}/versions")):
            paths += [f"{model}/versions/{number}", f"{model}/tree?version={number}"]
        stored = (batch["id"] for batch in api.items(f"{model}/batches") if batch["status"] != "erased")
        paths += [f"{model}/batches/{batch}/samples?limit=5" for batch in stored]
    paths += [f"/v1/jobs/{job['id']}" for job in api.items("/v1/jobs", model="vectors")]
    for model in (PUMPS, DESK):
        api.get(f"{model}/activity", wait=60)  # until every sample is placed
        lists = ("activity?step=hour", "samples?limit=5", "prototypes", "emerging", "incidents", "scorings")
        paths += [f"{model}/{part}" for part in lists]
    paths += [f"{DESK}/labels", f"{DESK}/similar?sample_id=T-80", "/v1/events", WEBHOOKS]
    paths += [f"{WEBHOOKS}/{webhook['id']}/deliveries" for webhook in api.items(WEBHOOKS)]
    return [*paths, "/v1/models/vectors/samples/sample-0"]


def results(api: Api) -> dict[str, str]:
    """The scoring jobs' CSV, by address."""
    paths = (f"{PUMPS}/scorings/{job['id']}/result" for job in api.items(f"{PUMPS}/scorings"))
    return {path: api.http.get(path).raise_for_status().text for path in paths}


def scorings(api: Api, name: str) -> dict[str, Any]:
    make, model = MODELS[name][0], f"/v1/models/{name}"
    probes = make((0, 1, 2), 2, 4)["samples"]  # the last two are of a kind that it has never seen
    routes = ["assign", "reconstruct"] if name == "images" else ["assign", "reconstruct", "embed"]
    routes += [f"assign?version={each['number']}" for each in api.items(f"{model}/versions")]
    return {
        "probes": probes,
        "answers": {route: api.call("POST", f"{model}/{route}", {"samples": probes}) for route in routes},
        "next_batch": make((2,), 40, 5),
    }


def replies(api: Api) -> dict[str, Any]:
    populate(api)
    api.call("POST", "/v1/admin/keys", {"name": "limited", "scope": "read", "models": ["desk"]})
    return {
        "key": api.call("POST", "/v1/admin/keys", {"name": "of the release", "scope": "write"})["key"],
        "replies": {path: api.call("GET", path) for path in readings(api)},
        "results": results(api),
        "models": {name: scorings(api, name) for name in MODELS},
    }
