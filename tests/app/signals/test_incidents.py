"""A series' incidents, from uploaded and recorded rows."""

import json

import numpy as np
import pandas as pd
import pytest

from gmat_app.signals import runs
from tests.harness.series import machine

M = "/v1/models/m"
PAST = 64  # rows: two windows of each of two pumps


def pumps(rows, seed, start, names=("north", "south")):
    both = [machine(rows, seed + k, start=start).assign(pump=name) for k, name in enumerate(names)]
    table = pd.concat(both).sort_values("time", kind="stable", ignore_index=True)
    return table.assign(time=table.time.astype(str))


def records(table):
    return json.loads(table.to_json(orient="records"))


def train(api):
    history = pumps(500, 0, "2025-03-01")
    api.call("POST", "/v1/models", {"name": "m", "input": {"series": {"time": "time", "entity": "pump"}}})
    api.upload(records(history))
    api.run("train")


def faulty(names=("north", "south")):
    """The second pump's heat is high from its row 40 to 79, but for ten rows. The first has one spike."""
    rows = pumps(160, 5, "2025-04-01", names)
    rows.loc[[*range(81, 110, 2), *range(131, 160, 2)], "heat"] += 40
    rows.loc[100, "flow"] += 40
    return rows


def record(api, rows, start, end):
    earlier = min(start, PAST)
    api.assign(records(rows[start - earlier : end]), record=True, earlier=earlier)
    api.app.state.recorder.flush()


def told(api):
    return [event["type"] for event in api.items(f"{M}/events", order="asc")]


def assert_is_the_fault(api):
    (incident,) = api.items(f"{M}/incidents")
    assert (incident["entity"], incident["status"], incident["fields"]) == ("south", "closed", ["heat"])
    assert incident["start"] == "2025-04-01T00:40:00Z" and "01:19" <= incident["end"][11:16] <= "01:35"
    assert told(api) == ["incident_opened", "incident_closed"]
    return incident


def test_recorded_rows_make_one_incident_across_processes_and_retries(make_api, database_url):
    one, other = (make_api(database_url=database_url) for _ in range(2))
    train(one)
    rows = faulty()
    for start in range(0, 120, 6):
        record((one, other)[start // 6 % 2], rows, start, start + 6)
    (opened,) = other.items(f"{M}/incidents", status="open", entity="south")
    assert (opened["end"], opened["fields"]) == (None, ["heat"])
    assert one.items(f"{M}/incidents", entity="north") == []
    for start, end in ((140, 200), (120, 140), (100, 150), (200, 320)):  # out of order, and partly again
        record(make_api(database_url=database_url) if start == 200 else one, rows, start, end)
    incident = assert_is_the_fault(one)
    novel = [result["is_novel"] for result in one.assign(records(rows))["results"]]
    assert incident["id"] == opened["id"] and incident["novel_rows"] == sum(novel[81:192:2])
    record(other, rows, 0, 320)
    assert assert_is_the_fault(one) == incident and one.items(f"{M}/incidents", status="open") == []


def test_uploaded_rows_are_judged_before_they_are_learned(api):
    train(api)
    rows = faulty()
    for start in range(0, 320, 44):
        api.upload(records(rows[start : start + 44]))
    api.place()
    assert_is_the_fault(api)
    reader = api.http.get(f"{M}/events", headers=api.bearer("read")).json()["items"][0]
    assert reader["summary"].startswith("An incident closed on south after") and "heat" in reader["summary"]
    api.run("update")
    assert len(api.items(f"{M}/incidents")) == 1


def test_the_history_that_is_trained_on_opens_none(api):
    history = pumps(500, 0, "2025-03-01")
    history.loc[300:360, ["flow", "heat", "load", "power"]] = None
    api.call("POST", "/v1/models", {"name": "m", "input": {"series": {"time": "time", "entity": "pump"}}})
    api.upload(records(history))
    api.run("train")
    assert told(api) == [] and api.assign(records(history[300:302]))["results"][0]["is_novel"]


def test_deleting_a_batch_takes_its_incidents_and_their_entities(api):
    train(api)
    batch = api.upload(records(faulty(("north", "secret-pump"))))
    api.place()
    assert len(api.items(f"{M}/incidents")) == 1
    api.call("DELETE", f"{M}/batches/{batch}")
    assert api.items(f"{M}/incidents") == told(api) == []
    assert not any(b"secret-pump" in path.read_bytes() for path in api.settings.data_dir.glob("gmat.db*"))


def as_rows(flags, times=None):
    times = np.arange(len(flags)) if times is None else times
    return np.array(list(zip(times, [flag == "x" for flag in flags], strict=True)), runs.ROW)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("x....xx....x" + "." * 40, []),
        ("..xxxxxx" + "." * 31, [(2, 7, None)]),
        ("..xxxxxx" + "." * 20 + "x" + "." * 11, [(2, 7, 39)]),
        ("x.x.x.x.x.x" + "." * 25 + "xx" + "." * 32, [(0, 37, 69)]),
        ("xxxxxx" + "." * 40 + "xxxxxx", [(0, 5, 37), (46, 51, None)]),
    ],
    ids=["lone alarms", "not yet quiet", "a lone alarm prolongs nothing", "a flicker", "two faults"],
)
def test_runs(flags, expected):
    found = [run for run in runs.runs(as_rows(flags), 16) if run.confirmed is not None]
    assert [(*run.at[[0, -1]], run.ended) for run in found] == expected


def test_a_row_with_a_wild_time_does_not_join_a_run():
    (run,) = runs.runs(as_rows("x" * 9, [*range(8), 1e9]), 16)
    assert run.at[-1] == 7
