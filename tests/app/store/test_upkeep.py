"""Retention, erasure, capture and automatic updates."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from gmat.inputs import as_samples
from gmat_app.store import captures, database, history, models
from gmat_app.store.tables import AuditRow, BatchRow, CaptureRow, JobRow, WeightsRow, now
from tests.harness.api import blobs, eventually, problem

M = "/v1/models/m"


def statuses(api):
    api.sweep()
    return [batch["status"] for batch in api.items(f"{M}/batches")]


def backdate(api, column, **span):
    with api.db.write() as session:
        session.execute(
            update(column.class_).where(column.is_not(None)).values({column: now() - timedelta(**span)})
        )


def capture(api, samples, scores, *, fair):
    with api.db.read() as session:
        model = models.get(session, "m")
    scores = np.array(scores, float)
    captures.add(
        api.db,
        model.id,
        1,
        as_samples(samples),
        fair=fair,
        prototype=np.zeros(len(scores)),
        novelty_score=scores,
        is_novel=scores > 5,
    )


def on_disk(api, *needles):
    files = b"".join(file.read_bytes() for file in api.settings.data_dir.iterdir())
    return [needle in files for needle in needles]


def test_until_learned_waits_for_an_active_version_the_grace_period_and_queued_jobs(each_api):
    api = each_api
    api.trained(retention="until_learned")
    api.upload(*blobs(2))
    api.run("update")
    assert statuses(api) == ["learned", "learned"]

    api.activate(1)
    job = api.submit("grow")
    backdate(api, BatchRow.learned_at, hours=2)
    assert statuses(api) == ["learned", "pending"]
    api.call("POST", f"/v1/admin/jobs/{job}/cancel")
    assert statuses(api) == ["erased", "pending"]
    api.activate(2)
    assert statuses(api) == ["erased", "learned"]  # the grace period starts again


def test_keep_is_the_default(api):
    api.trained(keep_versions=5)
    backdate(api, BatchRow.learned_at, days=999)
    assert statuses(api) == ["learned"]


def test_a_limit_in_days_always_wins_and_reports_unlearned_rows(each_api):
    api = each_api
    api.trained(retention=7, capture=True)
    old = api.upload(*blobs(2))
    capture(api, [[1, 2, 3, 4]], [9], fair=False)
    job = api.submit("update")
    backdate(api, BatchRow.created_at, days=6)
    assert statuses(api) == ["learned", "pending"]
    for column in (BatchRow.created_at, CaptureRow.created_at):
        backdate(api, column, days=8)
    api.upload(*blobs(3))
    assert statuses(api) == ["erased", "erased", "pending"]
    assert api.items(f"{M}/captures") == []
    assert {"batch": old, "cause": "days", "unlearned_rows": 60} in [
        r["details"] for r in api.items("/v1/admin/audit")
    ]
    assert api.wait(job)["result"]["rows"] == 60


def test_keep_versions_prunes_the_oldest(each_api):
    each_api.trained(keep_versions=1)
    each_api.run("train")
    each_api.run("train")
    each_api.sweep()
    assert [version["status"] for version in each_api.items(f"{M}/versions")] == [
        "pruned",
        "inactive",
        "active",
    ]


@pytest.mark.parametrize("erase", ["batch", "model", "retention"])
def test_erased_bytes_are_gone_from_sqlites_files(api, erase):
    api.create()
    rows = [{"note": f"private-cell-{row}" * 20, "reading": 1234.56789 + row} for row in range(2000)]
    api.call(
        "PATCH",
        M,
        {
            "input": {
                "kind": "table",
                "columns": [{"name": "note", "type": "category"}, {"name": "reading", "type": "number"}],
            }
        },
    )
    batch = api.upload(
        [row | {"note": row["note"][:200]} for row in rows],
        ["private-label"] * 2000,
        [f"private-id-{row}" for row in range(2000)],
    )
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": "private-id-7", "label": "private-answer"}]})
    needles = (
        b"private-cell",
        b"private-label",
        b"private-id",
        b"private-answer",
        np.float64(1234.56789).tobytes(),
    )
    assert all(on_disk(api, *needles))

    if erase == "retention":
        api.call("PATCH", M, {"settings": {"retention": 1e-9}})
        api.sweep()
    else:
        api.call("DELETE", M if erase == "model" else f"{M}/batches/{batch}")
    eventually(lambda: not any(on_disk(api, *needles)), "the bytes to go", 0 if erase != "retention" else 30)


def test_an_erasure_that_a_reader_is_in_the_way_of_is_finished_later(api, monkeypatch):
    monkeypatch.setattr(database, "SCRUB_WAIT_SECONDS", 0)
    api.create()
    batch = api.upload([[1, 2]], ["private-label"])
    with closing(sqlite3.connect(api.settings.data_dir / "gmat.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM chunks").fetchall()
        api.call("DELETE", f"{M}/batches/{batch}")
        assert api.db.scrub_due
    eventually(lambda: on_disk(api, b"private-label") == [False], "the sweep")


def test_capture_keeps_the_strangest_and_a_bounded_fair_sample(each_api):
    api = each_api
    api.trained(capture_limit=3)
    capture(api, [[1, 2, 3, 4]], [9], fair=False)
    assert api.get(M)["captured_rows"] == 0  # it has not opted in

    api.call("PATCH", M, {"settings": {"capture": True}})
    capture(api, blobs(2, rows=4)[0], [6, 9, 7, 8], fair=False)
    capture(api, blobs(0, rows=21)[0], [1] * 20 + [99], fair=True)
    kept = api.items(f"{M}/captures")
    assert sorted(item["fair"] for item in kept) == [False] * 3 + [True] * 3
    assert sorted(item["novelty_score"] for item in api.items(f"{M}/captures", novel=True))[-3:] == [8, 9, 99]

    api.call("DELETE", f"{M}/captures/{kept[0]['id']}")
    problem(api.http.delete(f"{M}/captures/{kept[0]['id']}"), 404, "unknown_capture")
    api.call("DELETE", f"{M}/captures")
    assert api.items(f"{M}/captures") == []


def test_an_update_learns_reviewed_captures_and_then_lets_them_go(each_api):
    api = each_api
    api.trained(capture=True, grace_seconds=0)
    capture(api, blobs(2, rows=40)[0], [50] * 40, fair=False)
    for item in api.items(f"{M}/captures"):
        api.call("PATCH", f"{M}/captures/{item['id']}", {"label": "seen"})
    assert api.run("update")["activated"]
    assert statuses(api) == ["learned", "erased"]
    assert api.get(M)["captured_rows"] == 0
    assert api.assign([[0, 0, 20, 0]])["results"][0]["label"] == "seen"


def test_the_loop_runs_itself_from_scoring_to_a_new_prototype(api):
    api.trained(capture=True, auto_update_rows=200)
    strange = blobs(2, rows=80, seed=1)[0]
    assert all(result["is_novel"] for result in api.assign(strange)["results"])
    eventually(lambda: api.get(M)["captured_rows"] == 80, "the flush")
    api.sweep()
    assert len(api.items("/v1/jobs")) == 1

    api.assign(blobs(0, 1, seed=1)[0])
    (job,) = eventually(lambda: api.items("/v1/jobs", status="queued"), "the automatic update")
    job = api.wait(job["id"])
    assert (job["automatic"], job["activated"], len(job["result"]["added"])) == (True, True, 1)
    assert sum(result["is_novel"] for result in api.assign(blobs(2, rows=100, seed=2)[0])["results"]) < 20


def test_twenty_cycles_of_familiar_traffic_add_no_prototype_and_keep_the_false_alarm_rate(api):
    api.create(capture=True, capture_limit=200, auto_update_rows=200, grace_seconds=0)
    api.upload(blobs(0, 1, rows=500)[0])
    api.run("train")
    for cycle in range(1, 21):
        api.assign(blobs(0, 1, rows=500, seed=cycle)[0])
        api.app.state.capture.flush()
        (job,) = eventually(lambda: api.sweep() or api.items("/v1/jobs", status="queued"), "the update")
        assert api.wait(job["id"])["activated"]
    assert statuses(api).count("learned") == 1  # nothing that was captured has piled up
    assert api.get(M)["prototypes"] == 2
    fresh = api.assign(blobs(0, 1, rows=2500, seed=99)[0])["results"]
    assert 0.005 <= np.mean([result["is_novel"] for result in fresh]) <= 0.02


def automatic_jobs(api):
    api.sweep()
    api.work()
    return [job["status"] for job in api.items("/v1/jobs", order="asc") if job["automatic"]]


@pytest.mark.parametrize("column", [BatchRow.created_at, CaptureRow.created_at], ids=["sent", "captured"])
def test_a_few_rows_start_an_update_once_they_have_waited(each_api, column):
    api = each_api
    api.trained(capture=True, auto_update_rows=1000, auto_update_seconds=600)
    rows = blobs(0, rows=3, seed=1)[0]
    if column.class_ is BatchRow:
        api.upload(rows)
    else:
        capture(api, rows, [1] * 3, fair=True)
    backdate(api, column, seconds=300)
    assert automatic_jobs(api) == []
    backdate(api, column, seconds=601)
    assert automatic_jobs(api) == automatic_jobs(api) == ["succeeded"]
    assert (api.get(M)["pending_rows"], api.get(M)["captured_rows"]) == (0, 0)


def test_a_failed_update_is_tried_again_only_for_new_rows(api):
    api.trained()
    api.call("PATCH", M, {"settings": {"auto_update_seconds": 1e-6}})
    with api.db.write() as session:
        session.execute(update(WeightsRow).values(data=b"rotten"))
    for tries in (1, 2):
        api.upload(*blobs(2, seed=tries))
        assert automatic_jobs(api) == automatic_jobs(api) == ["failed"] * tries


def test_the_embedded_worker_learns_a_quiet_stream(service):
    api, path = service.api, "/v1/models/quiet"
    api.trained(name="quiet")
    api.call("PATCH", path, {"settings": {"auto_update_seconds": 0.2}})
    batch = api.upload(blobs(0, rows=2, seed=1)[0], name="quiet")
    eventually(lambda: api.get(f"{path}/batches/{batch}")["learned"], "the automatic update")


@pytest.mark.parametrize("setting", [{"auto_update_rows": 50}, {"auto_update_seconds": 1e-6}])
def test_automatic_updates_wait_while_a_held_version_does(api, setting):
    api.trained(0, 1, 2)
    api.call("PATCH", M, {"settings": setting})
    samples, labels = blobs(0, 1, rows=300, seed=1)
    swapped = api.upload(samples, labels[::-1])
    api.sweep()
    api.work()
    assert api.get(M)["held_versions"] == [2]
    benign = api.upload(*blobs(3))
    api.sweep()
    assert api.items("/v1/jobs", status="queued") == []

    api.call("PATCH", f"{M}/batches/{swapped}", {"excluded": True})
    api.sweep()
    api.work()
    assert api.get(f"{M}/versions/{api.get(M)['active_version']}")["batches"] == [benign]


def test_old_jobs_and_audit_records_expire_and_versions_lose_nothing(each_api):
    api = each_api
    api.create()
    api.upload(blobs(0, 1)[0])
    trained, asked = api.run("train")["id"], api.run("queries", {"budget": 1})["id"]
    kept = [api.get(f"{M}/{path}") for path in ("versions/1", "activations", "queries")]
    waiting = api.submit("train")
    backdate(api, JobRow.finished_at, days=89)
    backdate(api, AuditRow.created_at, days=729)
    api.sweep()
    assert len(api.items("/v1/jobs")) == len(api.items("/v1/admin/audit")) == 3

    backdate(api, JobRow.finished_at, days=91)
    backdate(api, AuditRow.created_at, days=731)
    api.bearer("read")
    api.sweep()
    assert [job["id"] for job in api.items("/v1/jobs")] == [waiting, asked]
    assert "expired" in problem(api.http.get(f"/v1/jobs/{trained}"), 404, "unknown_job")
    assert [record["action"] for record in api.items("/v1/admin/audit")] == ["create_key"]
    assert [api.get(f"{M}/{path}") for path in ("versions/1", "activations", "queries")] == kept


def test_expired_jobs_stay_counted_until_their_model_goes(each_api):
    api = each_api
    api.create()

    def totals():
        with api.db.read() as session:
            return [(total.count, total.within[-1]) for total in history.job_totals(session)]

    for count in (1, 2):
        api.run("train")
        assert totals() == [(count, count)]
        backdate(api, JobRow.finished_at, days=91)
        api.sweep()
        assert (api.items("/v1/jobs"), totals()) == ([], [(count, count)])
    api.run("train")
    api.call("DELETE", M)
    assert totals() == []
    with api.db.read() as session:
        assert session.scalars(select(JobRow)).all() == []


def test_an_update_that_was_rolled_back_is_not_repeated_when_its_job_expires(api):
    api.trained(auto_update_rows=50)
    api.upload(*blobs(2))
    api.sweep()
    api.work()
    assert api.activate(1)["pending_rows"] == 60
    backdate(api, JobRow.finished_at, days=91)
    api.sweep()
    api.sweep()
    assert api.items("/v1/jobs") == []
