"""Emerging, added, surging and fading kinds, through the service."""

from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import pytest
from sqlalchemy import event

from gmat.client import Client
from gmat_worker import watching
from tests.harness.api import blobs, line, problem

M, ADMIN = "/v1/models/m", "/v1/admin/models/m"
FIRST, DAY = datetime(2025, 3, 3, tzinfo=UTC).timestamp(), 86_400
USUAL = {0: 20, 1: 20, 2: 20}


def body(days, counts=USUAL):
    """So many samples of each kind in each day, in six of its hours."""
    samples, times = [], []
    for day in days:
        for kind, count in counts.items():
            samples += blobs(kind, rows=count, seed=day)[0]
            times += (FIRST + DAY * day + np.linspace(9, 14.9, count) * 3600).tolist()
    return {"samples": samples, "times": times}


def send(api, days, counts=USUAL, *, record=False):
    reply = api.call("POST", f"{M}/assign?record=true" if record else f"{M}/batches", body(days, counts))
    api.app.state.recorder.flush()
    api.place()
    return reply.get("id")


def start(api, days=range(14), counts=USUAL):
    api.create()
    batch = send(api, days, counts)
    api.run("train")
    return batch


def told(api, *types):
    found = api.items(f"{M}/events", order="asc")
    return [(each["type"], each["prototype"]) for each in found if not types or each["type"] in types]


def prototype(api, kind):
    return api.assign(blobs(kind, rows=1)[0])["results"][0]["prototype"]


def test_a_group_is_announced_once_and_then_its_prototype(each_api):
    api = each_api
    start(api, range(3))
    send(api, [3], USUAL | {3: 6})
    seen = api.run("update")["version"]
    send(api, [4], USUAL | {3: 2})
    api.run("update")
    (group,) = api.items(f"{M}/emerging")
    assert (group["samples"], group["first_seen"], group["became"]) == (8, "2025-03-06T09:00:00Z", None)
    assert len(group["examples"]) == 5 and all(each["sample"][3] > 15 for each in group["examples"])
    (news,) = api.items(f"{M}/events")
    api.call("PATCH", f"{M}/prototypes/{news['data']['nearest']}", {"name": "Usual"})
    (news,) = api.items(f"{M}/events")
    assert 'a new kind, beside "Usual" (prototype' in news["summary"] and news["name"] is None
    page = api.get(f"{M}/emerging/{group['id']}/samples", limit=5)
    assert page["items"] == group["examples"]
    assert len(api.items(f"{M}/emerging/{group['id']}/samples", cursor=page["next"])) == 3
    problem(api.http.get(f"{M}/emerging/9/samples"), 404, "unknown_group")
    reader = api.bearer("read")
    assert api.http.get(f"{M}/emerging", headers=reader).json()["items"] == [group | {"examples": []}]
    problem(api.http.get(f"{M}/emerging/{group['id']}/samples", headers=reader), 403)

    send(api, [5], USUAL | {3: 30})
    api.run("update")
    assert told(api) == [("kind_emerging", None), ("kind_added", prototype(api, 3))]
    added = api.items(f"{M}/events")[0]
    assert (added["data"]["group"], added["time"][:10]) == (group["id"], "2025-03-08")
    assert api.items(f"{M}/emerging") == []
    assert [each["became"] for each in api.items(f"{M}/emerging", all=True)] == [added["prototype"]]

    api.activate(seen)
    assert [each["id"] for each in api.items(f"{M}/emerging")] == [group["id"]]
    api.run("update")
    assert len(told(api, "kind_emerging")) == 1


def test_erasing_a_group_s_samples_ends_it(api):
    start(api, range(3))
    batch = send(api, [3], {3: 7})
    api.run("update")
    assert len(api.items(f"{M}/emerging")) == 1
    api.call("DELETE", f"{M}/batches/{batch}")
    for _ in range(2):
        (group,) = api.items(f"{M}/emerging", all=True)
        assert (group["status"], group["samples"], group["examples"]) == ("dispersed", 0, [])
        send(api, [4])
        api.run("update")


@pytest.mark.parametrize("record", [False, True])
def test_a_surge_and_a_fade_are_told_once_by_the_samples_time(each_api, record):
    api = each_api
    start(api)
    send(api, [14], {0: 50, 1: 50, 2: 50}, record=record)
    send(api, [900], {0: 1}, record=record)  # a wrong clock
    assert told(api) == []
    for day in (15, 16, 17):
        send(api, [day], {0: 70, 1: 20}, record=record)
    assert told(api) == [("kind_surged", prototype(api, 0)), ("kind_faded", prototype(api, 2))]
    surge = api.items(f"{M}/events", type="kind_surged")[0]
    assert surge["time"].startswith("2025-03-18") and surge["data"]["ratio"] >= 1.5

    merged = api.run("merge", {"prototypes": [prototype(api, 0), prototype(api, 1)]})
    send(api, [18], {0: 70, 1: 20}, record=record)
    api.activate(merged["version"] - 1)
    send(api, [19], {0: 70, 1: 20}, record=record)
    assert len(told(api)) == 2


def test_the_client_s_list_has_the_news_of_what_it_has_just_sent(service):
    with Client(service.url, service.key) as client:
        name = client.create(f"m{uuid4().hex}").name
        for days, counts in ((range(14), USUAL), ([14], USUAL | {0: 90})):
            sent = body(days, counts)
            (client.learn if len(days) > 1 else client.upload)(name, sent["samples"], times=sent["times"])
        assert [each.type for each in client.events(name)] == ["kind_surged"]


def test_a_long_history_tells_only_of_its_last_weeks(api):
    api.create()
    for days, counts in ((range(20), {}), (range(20, 23), {0: 40}), (range(23, 58), {}), ([58, 59], {1: 40})):
        send(api, days, {0: 8, 1: 8} | counts)
    api.run("train")
    assert told(api) == [("kind_surged", prototype(api, 1))]


def test_a_prototype_that_takes_recorded_samples_is_no_surge_and_no_fade(api):
    def stretch(days, low, high, count):
        times = FIRST + DAY * np.repeat(days, count) + 36_000
        return {"samples": line(low, high, len(times), seed=days[0]), "times": times.tolist()}

    def record(days):
        for low, high, count in ((0, 1, 5), (4.3, 5, 40), (100, 101, 40)):
            api.call("POST", f"{M}/assign?record=true&false_alarm_rate=1e-9", stretch(days, low, high, count))
        api.app.state.recorder.flush()
        api.place()

    api.create()
    api.upload(line(0, 5, 100) + line(100, 101, 100), ["low"] * 100 + ["far"] * 100)
    api.run("train")
    record(range(14))
    before = api.assign([[0.5, 0, 0, 0], [4.5, 0, 0, 0]])["results"]
    api.upload(line(0, 1, 50) + line(4, 5, 400), ["low"] * 50 + ["high"] * 400)
    api.activate(api.run("update")["version"])
    after = api.assign([[0.5, 0, 0, 0], [4.5, 0, 0, 0]])["results"]
    assert before[0]["prototype"] == before[1]["prototype"] and after[0]["prototype"] != after[1]["prototype"]
    for day in range(14, 24, 2):
        record(range(day, day + 2))
    assert told(api, "kind_surged", "kind_faded") == []


def test_a_far_new_kind_is_no_surge_of_the_nearest_old_one(api):
    start(api)
    send(api, [14], USUAL | {3: 80})
    api.run("update")
    send(api, [15], USUAL | {3: 160})
    assert told(api) == [("kind_added", prototype(api, 3))]


def test_a_deletion_is_no_fade(api):
    start(api)
    for kinds in ({0: 20, 1: 20}, {2: 20}):
        batch = api.call("POST", f"{M}/batches", body(range(14, 17), kinds))["id"]
    api.place()
    api.call("DELETE", f"{M}/batches/{batch}")
    send(api, [17])
    assert told(api) == []


def test_an_idle_model_costs_one_query(api):
    start(api)
    statements = []
    event.listen(api.db.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert not watching.turn(api.db, None)
    assert len([each for each in statements if "watches" in each or "activity" in each]) == 1
