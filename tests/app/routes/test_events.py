import threading
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text, update

from gmat_app.store import events, jobs, models
from gmat_app.store.tables import EventRow, JobRow, now
from tests.harness.api import blobs, eventually, problem
from tests.harness.webhooks import announce

EVENTS = "/v1/models/m/events"


def test_a_new_kind_is_announced_once_and_under_its_present_name(each_api):
    api = each_api
    api.trained(0, 1)
    assert api.items(EVENTS) == []
    api.upload(*blobs(2))
    (added,) = api.run("update")["result"]["added"]
    (event,) = api.items(EVENTS)
    assert (event["type"], event["model"], event["prototype"]) == ("kind_added", "m", added)
    assert (event["data"]["version"], event["data"]["support"]) == (2, 60)
    assert event["name"] == "kind2" and '"kind2"' in event["summary"]  # suggested by its label

    api.activate(1)
    api.activate(2)
    api.call("PATCH", f"/v1/models/m/prototypes/{added}", {"name": "{kind} <b>"})
    api.run("merge", {"prototypes": [added, api.items("/v1/models/m/prototypes")[0]["id"]]})
    api.run("train", {"replace": True})
    summary = f'A new kind was added, with 60 samples: "{{kind}} <b>" (prototype {added}).'
    assert api.items("/v1/events") == [event | {"name": "{kind} <b>", "summary": summary}]


def test_a_held_version_is_announced_and_its_kinds_only_once_it_is_accepted(api):
    api.trained(0, 1)
    api.upload(blobs(0, 2, seed=1)[0], ["kind1"] * 60 + ["kind2"] * 60)
    job = api.run("update")
    (held,) = api.items(EVENTS)
    assert held["type"] == "version_held"
    assert held["data"] == {"version": 2, "job": job["id"], "reason": job["result"]["held_reason"]}
    api.activate(2)
    announced = api.items(EVENTS, type="kind_added", order="asc")
    assert [event["prototype"] for event in announced] == job["result"]["added"] != []


def test_a_job_that_raises_and_one_whose_lease_lapses_are_announced(make_api, database_url):
    api = make_api(database_url=database_url, max_attempts=1, job_timeout_seconds=1e-9)
    api.create()
    api.upload(*blobs(0))
    raised = api.wait(api.submit("train"))["id"]
    lapsed = api.submit("update")
    with api.db.write() as session:
        jobs.claim(session, lapsed, "gone", -1)
    api.sweep()
    eventually(lambda: api.get(f"/v1/jobs/{lapsed}")["status"] == "failed")
    assert [event["data"] for event in api.items(EVENTS, type="job_failed")] == [
        {"job": lapsed, "kind": "update", "error_code": "worker_lost", "automatic": False},
        {"job": raised, "kind": "train", "error_code": "timed_out", "automatic": False},
    ]


def test_recovery_does_not_wait_for_a_model_whose_holder_may_want_the_job(make_api, postgres_url):
    api = make_api(database_url=postgres_url, max_attempts=1)
    api.create()
    job = api.submit("train")
    with api.db.write() as session:
        jobs.claim(session, job, "slow", 3600)
    with api.db.write() as holder:
        models.get(holder, "m", lock=True)
        with api.db.write() as session:
            session.execute(text("SET LOCAL lock_timeout = '5s'"))
            jobs.recover(session, jobs.run_by("slow"), 1)
        assert holder.get(JobRow, job).status == "running"


def test_an_event_goes_with_its_transaction_and_a_repeat_is_dropped(each_api):
    api = each_api
    api.create()
    with pytest.raises(ZeroDivisionError), api.db.write() as session:
        events.add(session, models.get(session, "m", lock=True), "kind_faded", "Lost.", {}, once="a")
        raise ZeroDivisionError
    assert [len(announce(api.db, 2, once=key)) for key in "aba"] == [1, 1, 0]
    assert len(api.items(EVENTS)) == 2


def test_events_are_filtered_and_paged(each_api):
    api = each_api
    api.create("m")
    api.create("other")
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    (late,) = announce(api.db, type="kind_surged", prototype=3, time=noon + timedelta(hours=1))
    (early,) = announce(api.db, type="kind_faded", prototype=4, time=noon.timestamp())
    (other,) = announce(api.db, name="other")

    def ids(path="/v1/events", **params):
        return [event["id"] for event in api.items(path, **params)]

    assert ids() == [other, early, late]
    assert ids(EVENTS) == ids(model="m") == ids(type=["kind_surged", "kind_faded"]) == [early, late]
    assert ids(prototype=3) == ids(EVENTS, **{"from": "2026-03-01T14:30:00+02:00"}) == [late]
    assert ids(to="2026-03-01T13:00:00") == ids(to=noon.timestamp() + 1) == [early]
    assert (ids(after="0"), ids(after=late), ids(after=other)) == ([late, early, other], [early, other], [])
    assert ids(after="0", cursor=api.get("/v1/events", after="0", limit=2)["next"]) == [other]
    assert api.items(EVENTS)[0]["summary"] == "Prototype 4 did something."
    assert ids(to="0001-01-01T00:00:00+05:00") == ids(**{"from": "9999-12-31T23:00:00-05:00"}) == []
    assert ids(to="1.3.2026 14:00", zone="Europe/Berlin") == [early]
    for bad in ({"type": "kind"}, {"after": "x"}, {"from": "soon"}, {"zone": "Berlin"}):
        problem(api.http.get(EVENTS, params=bad), 422)


def test_a_follower_misses_no_event_that_is_committed_late(make_api, postgres_url):
    api = make_api(database_url=postgres_url)
    api.create("m")
    api.create("other")
    quick = threading.Thread(target=announce, args=[api.db], kwargs={"name": "other"})

    def waits_or_is_done():
        with api.db.read() as session:
            return (
                session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))
                or not quick.is_alive()
            )

    with api.db.write() as slow:
        events.add(slow, models.get(slow, "m", lock=True), "kind_faded", "Begun first.", {})
        quick.start()
        eventually(waits_or_is_done)
        seen = api.items("/v1/events", after="0")
    quick.join()
    seen += api.items("/v1/events", after=seen[-1]["id"] if seen else "0")
    assert [event["model"] for event in seen] == ["m", "other"]


def test_ids_rise_although_the_clock_falls(api, monkeypatch):
    api.create()
    (first,) = announce(api.db)
    api.call("DELETE", "/v1/models/m")
    assert api.items("/v1/events") == []
    api.create()
    monkeypatch.setattr(events, "now", lambda: now() - timedelta(hours=1))
    assert announce(api.db) == [event["id"] for event in api.items("/v1/events", after=first)]


def test_events_expire_by_when_they_were_recorded(each_api):
    api = each_api
    api.create()
    old, kept = announce(api.db, 2, time=0)
    with api.db.write() as session:
        session.execute(update(EventRow).filter_by(id=old).values(created_at=now() - timedelta(days=366)))
    api.sweep()
    assert [event["id"] for event in api.items(EVENTS)] == [kept]
