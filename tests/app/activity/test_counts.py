"""The activity of stored samples, held to a recount by `assign`."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sqlalchemy import func, select, update

from gmat_app.store import activity, models, placing
from gmat_app.store.tables import BatchRow, ChunkRow, PlacingRow, SpanRow, now
from gmat_worker import placing as worker
from gmat_worker.polling import run_next
from tests.harness.api import blobs, problem
from tests.harness.series import machine

M = "/v1/models/m"


def run_without_placing(api, kind):
    job = api.submit(kind)
    assert run_next(api.db, api.settings, ["default"], "cpu")
    assert api.get(f"/v1/jobs/{job}")["status"] == "succeeded"


def test_it_equals_a_recount_after_every_change(each_store):
    store, api = each_store, each_store.api
    store.train(0, 1, 2)

    def check(prototypes):
        api.place()
        recount = store.recount()
        assert store.counts() == recount
        assert len({prototype for _, prototype in recount}) == prototypes
        times = [time for body in store.batches.values() for time in body["times"]]
        found = [r["prototype"] for b in store.batches.values() for r in api.assign(b["samples"])["results"]]
        for shown in api.items(f"{M}/prototypes"):
            own = [time for time, prototype in zip(times, found, strict=True) if prototype == shown["id"]]
            dates = [
                shown[end] and datetime.fromisoformat(shown[end]).timestamp()
                for end in ("first_seen", "last_seen")
            ]
            assert dates == [min(own, default=None), max(own, default=None)]

    check(3)
    late = store.send(blobs(3)[0])
    api.call("PATCH", f"{M}/batches/{store.send(blobs(0, seed=5)[0])}", {"excluded": True})
    api.place()
    assert store.counts() == store.recount()
    assert api.run("update")["result"]["added"]
    check(4)
    merged = api.run("merge", {"prototypes": [store.prototype_of(0), store.prototype_of(1)]})
    check(3)
    api.run("grow", {"prototype": store.prototype_of(0), "max_splits": 1})
    check(4)
    api.activate(merged["version"])
    check(3)
    api.run("train", {"replace": True})
    check(4)
    api.call("DELETE", f"{M}/batches/{late}")
    del store.batches[late]
    check(3)
    assert [job["kind"] for job in api.items("/v1/jobs")] == ["train", "grow", "merge", "update", "train"]


def test_a_bud_takes_its_history_with_it(store):
    store.api.create()
    rng = np.random.default_rng(0)
    for rows in (6, 40, 80):  # the first are too few to be told apart
        store.send(np.vstack([rng.normal(centre, 1, (rows, 4)) for centre in (0, 12)]).round(3).tolist())
        store.api.run("update")
        assert store.counts() == store.recount()
    current = {shown["id"]: shown["parent"] for shown in store.api.items(f"{M}/prototypes")}
    assert current.keys() & current.values()
    assert list(store.totals().values()) == [126, 126]


def test_novel_is_the_verdict_of_the_version_that_a_sample_found(store):
    api = store.api
    store.train()
    at_first = sum(store.totals("novel").values())
    strange = blobs(4)[0]
    store.send(strange)
    run_without_placing(api, "update")  # learned before any worker has placed it
    api.place()
    assert sum(result["is_novel"] for result in api.assign(strange)["results"]) < 5
    assert store.totals("novel")[store.prototype_of(4)] == 60
    api.run("train", {"replace": True})
    assert sum(store.totals("novel").values()) == at_first + 60


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Havana"])
def test_steps_follow_the_zones_clocks(store, zone):
    """Havana changes its clocks at midnight, and Lord Howe by half an hour."""
    clocks, changes = ZoneInfo(zone), [(3, 8), (3, 29), (4, 4), (10, 3), (10, 25), (11, 1)]
    times = [
        datetime(2025, *day, tzinfo=UTC).timestamp() + 600 * k for day in changes for k in range(3 * 144)
    ]
    store.train()
    store.api.call("DELETE", f"{M}/batches/{next(iter(store.batches))}")
    store.send(blobs(0, rows=len(times))[0], times=times)
    store.api.place()
    local = [datetime.fromtimestamp(time, clocks) for time in times]
    shown = {
        "hour": lambda time: (time.date(), time.hour, time.fold if zone != "Australia/Lord_Howe" else 0),
        "day": lambda time: time.date(),
        "week": lambda time: time.isocalendar()[:2],
    }
    for step, key in shown.items():
        items = store.api.items(f"{M}/activity", step=step, zone=zone)
        starts = [datetime.fromisoformat(item["start"]).astimezone(clocks) for item in items]
        assert [(key(start), item["count"]) for start, item in zip(starts, items, strict=True)] == list(
            Counter(map(key, local)).items()
        )
        for start, item in zip(starts, items, strict=True):
            assert item["start"] == start.isoformat()
            assert key((start.astimezone(UTC) - timedelta(seconds=1)).astimezone(clocks)) != key(start)


def test_a_period_a_prototype_and_pages(store):
    api = store.api
    store.train()
    store.send(blobs(0, 1, rows=200)[0], times=1740787200 + np.arange(400) % 200 * 40_000)
    api.place()
    recount, first = store.recount(), store.prototype_of(0)
    period = {"from": "2025-03-02", "to": "2025-03-04T01:00+01:00"}
    assert store.counts(**period, prototype=first) == {
        key: count for key, count in recount.items() if key in [("2025-03-02", first), ("2025-03-03", first)]
    }
    assert api.http.get(f"{M}/activity?to=2025-03-04T01:00+01:00&from=1740873600").json()[
        "items"
    ] == api.items(f"{M}/activity", **period)
    whole = api.items(f"{M}/activity", step="week", zone="Asia/Kolkata")
    for order, expected in (("asc", whole), ("desc", whole[::-1])):
        items, page = [], {"next": ""}
        while page["next"] is not None:
            page = api.get(
                f"{M}/activity", step="week", zone="Asia/Kolkata", limit=5, order=order, cursor=page["next"]
            )
            items += page["items"]
        assert items == expected and len(items) > 25
    with api.db.read() as session:
        counts = activity.counts(session, models.get(session, "m"), step="week", zone="Asia/Kolkata")
    assert [count._asdict() | {"start": count.start.isoformat()} for count in counts] == whole


def test_bad_questions_are_refused(store):
    api = store.api
    api.create("new")
    problem(api.http.get("/v1/models/new/activity"), 409, "not_trained")
    store.train()
    for query in (
        "zone=Mars/Olympus",
        "zone=../passwd",
        "zone=",
        "step=year",
        "from=soon",
        "to=inf",
        "cursor=1",
    ):
        problem(api.http.get(f"{M}/activity?{query}"), 422)
    assert "Swap" in problem(api.http.get(f"{M}/activity?from=2025-03-02&to=2025-03-01"), 422)
    problem(api.http.get(f"{M}/activity?prototype=99"), 404)
    assert store.counts(**{"from": "0001-01-01", "to": "9999-12-31"}, zone="UTC") == store.recount()
    assert api.http.get(f"{M}/activity", headers=api.bearer("read")).json()["items"]


def test_retention_leaves_the_counts_and_a_deletion_takes_them(each_store):
    store, api = each_store, each_store.api
    first = store.train(retention="until_learned", grace_seconds=0)
    store.send(blobs(2)[0])
    run_without_placing(api, "update")
    api.sweep()
    assert [batch["status"] for batch in api.items(f"{M}/batches")] == ["erased", "learned"]
    api.place()
    dates = [(shown["first_seen"], shown["last_seen"]) for shown in api.items(f"{M}/prototypes")]
    api.sweep()
    assert api.get(M)["stored_rows"] == 0 and api.items(f"{M}/samples") == []
    assert [(shown["first_seen"], shown["last_seen"]) for shown in api.items(f"{M}/prototypes")] == dates
    api.run("merge", {"prototypes": [store.prototype_of(0), store.prototype_of(2)]})
    assert store.counts() == store.recount()
    with api.db.read() as session:
        assert session.scalar(select(func.count(SpanRow.sketches))) == 0
    api.call("DELETE", f"{M}/batches/{first}")
    del store.batches[first]
    assert store.counts() == store.recount()


def test_a_reply_says_when_it_is_behind_and_why(store):
    api = store.api
    store.train()
    batch = store.send(blobs(0, seed=1)[0])
    reply = api.get(f"{M}/activity")
    assert (reply["behind"], reply["stalled"]) == (True, "No worker is running.")
    with api.db.write() as session:
        session.execute(update(ChunkRow).filter_by(batch_id=batch).values(data=b"damaged"))
    api.place()
    assert batch in api.get(f"{M}/activity")["stalled"]
    api.call("DELETE", f"{M}/batches/{batch}")
    assert not api.get(f"{M}/activity")["behind"]


def test_small_updates_place_a_large_store_again_only_now_and_then(store, monkeypatch):
    monkeypatch.setattr(placing, "FREE_ROWS", 0)
    monkeypatch.setattr(placing, "ROWS_PER_LEARNED", 4)
    store.train()
    scored, place = [], worker.Step._place
    monkeypatch.setattr(
        worker.Step, "_place", lambda step, spans, *rest: (scored.extend(spans), place(step, spans, *rest))
    )
    for seed in range(1, 3):
        store.send(blobs(0, 1, rows=5, seed=seed)[0])
        store.api.run("update")
    assert sum(span.rows for span in scored) == 20
    for seed in range(3, 7):
        store.send(blobs(0, 1, rows=5, seed=seed)[0])
        store.api.run("update")
    assert 60 + 120 < sum(span.rows for span in scored) < 60 + 2 * 180
    assert store.counts() == store.recount()


def test_workers_that_race_or_die_count_each_sample_once(each_store, monkeypatch):
    store, api = each_store, each_store.api
    store.train()
    doomed = store.send(blobs(1, seed=2)[0])
    store.send(blobs(0, seed=1)[0])
    finish = worker.Step._store

    def lapse():
        with api.db.write() as session:
            session.execute(update(PlacingRow).values(claimed_until=now()))

    def overtaken(step, *arguments):
        monkeypatch.setattr(worker.Step, "_store", finish)
        api.call("DELETE", f"{M}/batches/{doomed}")
        lapse()
        api.place()
        finish(step, *arguments)

    def killed(*_):
        raise SystemExit

    monkeypatch.setattr(worker.Step, "_store", killed)
    with pytest.raises(SystemExit):
        api.place()
    lapse()
    monkeypatch.setattr(worker.Step, "_store", overtaken)
    api.place()
    del store.batches[doomed]
    assert store.counts() == store.recount()
    with api.db.read() as session:
        assert set(session.scalars(select(BatchRow.unplaced_from))) == {None}


def test_a_series_rows_are_placed_with_their_past(api):
    def rows(frame):
        return frame.assign(time=frame.time.astype(str)).to_dict("records")

    api.call("POST", "/v1/models", {"name": "m", "input": {"kind": "table", "series": {"time": "time"}}})
    whole = machine(760)
    whole.loc[700:, "flow"] = whole.flow[700]  # stuck, which no row shows alone
    api.upload(rows(whole[:600]))
    api.run("train")
    for start in range(600, 760, 8):
        api.upload(rows(whole[start : start + 8]))
        api.place()
    expected = api.assign(rows(whole))["results"]
    found = api.items(f"{M}/samples", order="asc", limit=1000)
    for field in ("prototype", "is_novel", "novelty_score"):
        assert [each[field] for each in found] == pytest.approx([each[field] for each in expected], rel=1e-4)
    alone = api.assign(rows(whole[-8:]))["results"]
    assert all(each["is_novel"] for each in found[-8:]) and not all(each["is_novel"] for each in alone)
