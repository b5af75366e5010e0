"""Stored samples' times and meta fields, wherever they are shown."""

from datetime import datetime

from sqlalchemy import select

from gmat_app.store.tables import ChunkRow
from tests.harness.api import blobs, eventually, problem

M = "/v1/models/m"
CSV = {"Content-Type": "text/csv"}


def day(number, rows=40):
    samples, _ = blobs(0, rows=rows, seed=number)
    lines = [f"{number}-{row},{number}.3.2025 9:00,c{row},web,{x[0]},{x[1]}" for row, x in enumerate(samples)]
    return "\n".join(["ticket,opened,customer,channel,a,b", *lines])


def test_they_are_shown_remembered_skipped_and_erased(each_api):
    api, named = each_api, {"id_column": "ticket"}
    options = named | {"time_column": "opened", "meta_columns": ["customer", "channel"]}
    options["time_zone"] = "Europe/Berlin"
    api.create(capture=True)
    seen = api.call("POST", f"{M}/preview", content=day(1), headers=CSV, params=options)
    assert (seen["times"][0], seen["meta"][1]) == (
        "2025-03-01T08:00:00Z",
        {"customer": "c1", "channel": "web"},
    )
    first = api.call("POST", f"{M}/batches", content=day(1), headers=CSV, params=options)
    assert first["notes"] == []
    api.run("train")

    # The next file needs no options for them, and the client of 0.1.0 meets no field that it would refuse.
    model = api.get(M)
    assert "time_column" not in model["input"]
    assert model["time_and_meta"]["meta_columns"] == ["customer", "channel"]
    both = day(1, 2) + "\n" + day(2, 3)
    second = api.call(
        "POST", f"{M}/batches", content=both, headers=CSV, params=named | {"skip_stored_ids": True}
    )
    stored = api.items(f"{M}/batches/{second['id']}/samples")
    assert [(each["time"], each["meta"]["customer"]) for each in stored] == [
        ("2025-03-02T08:00:00Z", f"c{row}") for row in range(3)
    ]

    job = api.run("queries", {"budget": 1})
    example = api.get(f"{M}/prototypes/{api.items(f'{M}/prototypes')[0]['id']}")["examples"][0]
    for shown in (example, *api.items(f"{M}/queries"), *job["result"]["queries"]):
        sample = api.get(f"{M}/samples/{shown['sample_id']}")
        assert (shown["time"], shown["meta"]) == (sample["time"], sample["meta"])
    assert "channel" not in api.http.get(f"/v1/jobs/{job['id']}", headers=api.bearer("read")).text

    api.call("POST", f"{M}/assign", content=day(3, 1), headers=CSV, params=named)
    (capture,) = eventually(lambda: api.items(f"{M}/captures"))
    assert (capture["time"], capture["meta"]["customer"]) == ("2025-03-03T08:00:00Z", "c0")
    api.run("update")
    sealed = api.items(f"{M}/batches")[-1]
    (kept,) = api.items(f"{M}/batches/{sealed['id']}/samples")
    assert (kept["time"], kept["meta"]) == (capture["time"], capture["meta"])

    for batch in (first, second, sealed):
        api.call("DELETE", f"{M}/batches/{batch['id']}")
    with api.db.read() as session:
        assert session.scalars(select(ChunkRow)).all() == []


def test_a_sample_without_a_time_has_its_batchs(api):
    api.create()
    body = {"samples": [[1, 2], [3, 4]], "times": [None, 1741537800], "meta": [None, {"n": 1.5, "ok": True}]}
    batch = api.call("POST", f"{M}/batches", body)
    first, second = api.items(f"{M}/batches/{batch['id']}/samples")
    assert datetime.fromisoformat(first["time"]) == datetime.fromisoformat(batch["created_at"])
    assert (first["meta"], second["time"], second["meta"]) == ({}, "2025-03-09T16:30:00Z", body["meta"][1])
    assert api.call("POST", f"{M}/batches", body | {"times": [None, 0]})["duplicate_of"] is None
    assert api.call("POST", f"{M}/batches", body | {"meta": [None, {"n": 2}]})["duplicate_of"] is None
    assert "future" in api.call("POST", f"{M}/batches", body | {"times": [None, "2199-01-01"]})["notes"][0]
    assert "2 samples but 1 times" in problem(api.http.post(f"{M}/batches", json=body | {"times": [0]}), 422)
