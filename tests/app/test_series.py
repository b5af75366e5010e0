"""A series through the service: its routes, the client's feed, and the shell."""

import json
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

from gmat import GMAT
from gmat.client import Client
from gmat.client import scoring as client_scoring
from gmat.errors import InputError
from gmat_app.cli import main
from tests.harness.api import eventually, problem
from tests.harness.series import machine, traffic

INPUT = {"series": {"time": "time", "entity": "pump"}}


def pumps(rows, seed, start):
    both = [machine(rows, seed + k, start=start).assign(pump=name) for k, name in enumerate(("007", "7"))]
    table = pd.concat(both).sort_values("time", kind="stable", ignore_index=True)
    return table.assign(time=table.time.astype(str))


def records(table):
    return json.loads(table.to_json(orient="records"))


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url, service.key) as connection:
        yield connection


@pytest.fixture(scope="module")
def name(client):
    client.learn(name := f"m{uuid4().hex}", pumps(600, 0, "2025-03-01"), input=INPUT)
    return name


@pytest.fixture
def later():
    """From its row 100 on, one pump's flow is a little high, and the other's heat is stuck."""
    rows = pumps(80, 5, "2025-04-01")
    rows.loc[100::2, "flow"] += 2.5
    rows.loc[101::2, "heat"] = 60.5
    return rows


def scores(results):
    return [result.novelty_score for result in results]


def test_a_feed_and_a_split_request_answer_as_one_request_does(client, name, later, monkeypatch):
    whole = client.assign(name, later).results
    assert all(result.is_novel for result in whole[140:]) and whole[-1].marks[0].name == "heat"
    feed = client.feed(name, later[:90])
    live = [feed.assign(row).results[0] for row in records(later[90:120])]
    live += feed.assign(later[120:], ids=later.index[120:]).results
    assert scores(live) == pytest.approx(scores(whole[90:])) and live[-1].id == "159"
    assert "averages" in feed.explain(later[158:159]).results[0].features.deviating[0].text
    assert scores(feed.assign(later[150:]).results) == pytest.approx(scores(whole[150:]))
    monkeypatch.setattr(client_scoring, "_PART_ROWS", 50)
    parts = client.assign(name, later)
    assert scores(parts.results) == pytest.approx(scores(whole))
    assert parts.to_frame().marks[[0, 50, 159]].tolist() == ["short_past", "", "stuck:heat"]


def test_a_feed_places_a_late_row_and_recovers_from_a_clock_that_is_put_back(client, name, later):
    feed = client.feed(name, later[:100].drop(90))
    assert scores(feed.assign(later[90:91]).results) == pytest.approx(
        scores(client.assign(name, later).results[90:91])
    )
    earlier = pumps(20, 7, "2025-03-31 23:00")
    assert feed.assign(earlier[:1]).results[0].marks[0].type == "short_past"
    feed.assign(earlier[1:-1])
    assert feed.assign(earlier[-1:]).results[0].marks == []


def test_only_a_series_has_a_feed(client):
    client.create(plain := f"m{uuid4().hex}")
    with pytest.raises(InputError, match="has learned no series"):
        client.feed(plain)


def test_the_shell_carries_the_past_from_file_to_file(service, name, later, tmp_path, capsys):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    later[:150].to_csv(files[0], index=False)
    later[150:].to_csv(files[1], index=False)
    options = ["--url", service.url, "--key", service.key, "--false-alarm-rate", "0.0005", "--format", "json"]
    assert main(["assign", name, *map(str, files), *options]) == 0
    out, err = capsys.readouterr()
    first, second = json.loads(out)[150:152]
    assert first["reason"].startswith("flow") and second["marks"] == "stuck:heat"
    assert second["reason"].startswith("heat has read the same") and err.count("Too little data") == 1


def test_routes_updates_captures_and_erasing(api, later):
    api.call("POST", "/v1/models", {"name": "m", "input": INPUT, "settings": {"capture": True}})
    first = api.upload(records(pumps(400, 0, "2025-03-01")))
    api.run("train")
    rows = records(later)
    body = {"samples": rows, "ids": list(map(str, range(160)))}
    found = api.call("POST", "/v1/models/m/assign", body, params={"earlier": 158})["results"]
    assert [(each["id"], each["is_novel"], len(each.get("marks", ()))) for each in found] == [
        ("158", True, 0),
        ("159", True, 1),
    ]
    assert eventually(lambda: api.get("/v1/models/m")["captured_rows"]) == 2
    explained = api.call("POST", "/v1/models/m/explain", body, params={"earlier": 159})["results"]
    assert [each["features"]["deviating"][0]["name"] for each in explained] == ["heat"]
    tensor = {"name": "samples", "datatype": "BYTES", "shape": [160], "data": list(map(json.dumps, rows))}
    asked = {"inputs": [tensor], "outputs": [{"name": "marks"}], "parameters": {"earlier": 158}}
    assert api.call("POST", "/v2/models/m/infer", asked)["outputs"][0]["data"] == ["", "stuck:heat"]
    problem(api.http.post("/v1/models/m/assign?earlier=160", json=body), 422, "bad_input")

    new = pumps(100, 2, "2025-03-05").assign(heat=lambda table: table.heat + 30)
    api.upload(records(new))
    updated = api.run("update")["result"]
    assert len(updated["added"]) == 1 and updated["remembered"] == 1002
    api.call("DELETE", f"/v1/models/m/batches/{first}")
    api.upload(records(pumps(100, 4, "2025-03-06")))
    assert api.run("update")["result"]["remembered"] == 402
    assert api.get("/v1/models/m/map")["samples"]
    exported = GMAT.from_bytes(api.http.get("/v1/admin/models/m/versions/3/export").content)
    served = [each["novelty_score"] for each in api.assign(rows, capture=False)["results"]]
    np.testing.assert_allclose(served, exported.assign(rows).novelty_score)
    assert min(served[150:]) > 1.5


def test_a_plain_table_is_checked_by_its_clock(api):
    api.call("POST", "/v1/models", {"name": "m"})
    api.upload(records(traffic(10, 0)))
    api.upload(records(traffic(2, 1).drop(columns="time")))
    assert any("clock in column 'time' is used" in each for each in api.run("train")["result"]["warnings"])
    shown = api.get("/v1/models/m")["input"]["columns"]
    assert {field for column in shown for field in column} == {"name", "type", "reason"}
    api.upload(records(traffic(10, 2, "2024-02-01")))
    api.run("update")
    night = {"events": 22, "cpu": 40}
    rows = [night | {"time": time} for time in ("2024-03-01 16:00", "2024-03-01 04:00", "soon")] + [night]
    assert [each["is_novel"] for each in api.assign(rows)["results"]] == [True, False, False, False]
    (explained,) = api.call("POST", "/v1/models/m/explain", {"samples": rows[:1]})["results"]
    assert explained["features"]["deviating"][0]["text"].endswith("at this time")


def test_the_client_sends_a_plain_table_s_times(client):
    client.learn(name := f"m{uuid4().hex}", traffic(10, 0))
    night = traffic(1, 1).assign(events=22.0, cpu=40.0).iloc[[4, 16]]
    assert [result.is_novel for result in client.assign(name, night).results] == [False, True]
