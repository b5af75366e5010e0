"""The job function in this process, with something happening in the middle of the learning."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from sqlalchemy import event, update

from gmat import GMAT, GmatError
from gmat.records import Cycle, Step
from gmat_app.store import jobs
from gmat_app.store.tables import JobRow, now
from gmat_worker import devices
from gmat_worker.runner import run_job
from tests.harness.api import blobs, eventually
from tests.harness.processes import Rig

M = "/v1/models/m"


@pytest.fixture
def midway(monkeypatch):
    """Has a function called once, with the progress callback, when the next update has learned."""

    def arrange(happen):
        learn = GMAT.partial_fit

        def once(self, data, *, progress):
            monkeypatch.setattr(GMAT, "partial_fit", learn)
            learn(self, data, progress=progress)
            happen(progress)
            return self

        monkeypatch.setattr(GMAT, "partial_fit", once)

    return arrange


def updating(api):
    api.trained()
    return api.upload(*blobs(2)), api.submit("update")


def keep_reporting(progress):
    eventually(lambda: progress(Step(fraction=1, stage="looping")), "the job to be stopped")


def test_of_workers_that_race_one_claims_a_models_first_job(each_api):
    each_api.create()
    first, second = each_api.submit("train"), each_api.submit("update")

    def claim(job):
        with each_api.db.write() as session:
            return jobs.claim(session, job, "racer", 60) and job

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(claim, [second, first] * 4))) == [first]


def test_only_the_holder_of_the_lease_commits(each_api, midway):
    api = each_api
    _, job = updating(api)

    def lose_it_to_another(_):
        with api.db.write() as session:
            session.execute(update(JobRow).filter_by(id=job).values(lease_until=now()))
            jobs.recover(session, jobs.lapsed(), 3)
        assert run_job(api.db, api.settings, job, "cpu")

    midway(lose_it_to_another)
    assert [api.wait(job)[field] for field in ("status", "version", "attempts")] == ["succeeded", 2, 2]
    assert len(api.items(f"{M}/versions")) == 2


def test_a_rollback_made_during_a_job_is_not_undone(each_api, midway):
    api = each_api
    api.wait(updating(api)[1])
    api.upload(*blobs(3))
    midway(lambda _: api.activate(1))
    job = api.run("update")
    assert (job["version"], job["activated"]) == (3, False)
    assert "Version 1" in api.get(f"{M}/versions/3")["held_reason"]
    assert api.get(M)["active_version"] == 1


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PATCH", {"excluded": True})])
def test_a_batch_withdrawn_during_a_job_is_not_learned(each_api, midway, method, body):
    api = each_api
    withdrawn, job = updating(api)
    kept = api.upload(*blobs(3))
    midway(lambda _: api.call(method, f"{M}/batches/{withdrawn}", body))
    assert api.wait(job)["result"]["batches"] == [kept]
    assert {item["label"] for item in api.items(f"{M}/prototypes")} == {"kind0", "kind1", "kind3"}


def test_a_batch_sent_during_a_job_stays_pending(each_api, midway):
    _, job = updating(each_api)
    midway(lambda _: each_api.upload(*blobs(3)))
    each_api.wait(job)
    assert [batch["status"] for batch in each_api.items(f"{M}/batches")] == ["learned", "learned", "pending"]


def test_a_running_job_shows_its_stage_and_cycles_and_stops_when_cancelled(each_api, midway):
    api = each_api
    _, job = updating(api)

    def watch_then_cancel(progress):
        progress(
            Step(fraction=1, stage="splitting", cycle=Cycle(stage="grow", count=77, loss=1.5, candidates=[]))
        )
        eventually(lambda: api.get(f"/v1/jobs/{job}")["stage"] == "splitting", "the heartbeat")
        shown = api.get(f"/v1/jobs/{job}")
        assert (shown["status"], shown["progress"], shown["cycles"][-1]["count"]) == ("running", 0.99, 77)
        api.call("POST", f"/v1/admin/jobs/{job}/cancel")
        keep_reporting(progress)

    midway(watch_then_cancel)
    assert api.wait(job)["status"] == "cancelled"
    assert (api.get(M)["active_version"], api.get(M)["pending_rows"]) == (1, 60)


def test_a_model_deleted_during_its_job_stays_deleted(each_api, midway):
    updating(each_api)
    midway(lambda _: (each_api.call("DELETE", M), each_api.create()))
    each_api.work()
    assert each_api.items(f"{M}/versions") == []


def test_a_job_stops_at_its_deadline(api, midway):
    _, job = updating(api)
    api.settings.job_timeout_seconds = 0.5
    midway(keep_reporting)
    assert api.wait(job)["error_code"] == "timed_out"


def test_an_unforeseen_failure_is_recorded_without_its_message(api, midway):
    _, job = updating(api)
    midway(lambda _: float("a private sample"))
    failed = api.wait(job)
    assert (failed["status"], failed["error_code"]) == ("failed", "internal_error")
    assert "ValueError" in failed["error"]
    assert "private" not in failed["error"]


def test_a_version_that_does_not_fit_on_the_disk_fails_its_job_whole(api):
    api.create()
    api.upload([[float(row == column) for column in range(2000)] for row in range(3)])
    job = api.submit("train")

    def fill(connection, *_):  # SQLite then says what it does of a full disk; 1 means the present size
        connection.execute("PRAGMA max_page_count = 1")

    event.listen(api.db.engine, "checkout", fill)
    assert api.wait(job)["error_code"] == "storage_full"
    assert (api.get(M)["active_version"], api.get(M)["pending_rows"]) == (None, 3)


def test_a_worker_told_to_stop_hands_its_job_back(api, tmp_path):
    _, job = updating(api)
    rig = Rig(tmp_path)
    with rig.fault("hold"):
        worker = rig.worker(data_dir=api.settings.data_dir)
        try:
            rig.holder()
        finally:
            assert worker.stop() == 0
    assert [api.get(f"/v1/jobs/{job}")[field] for field in ("status", "attempts")] == ["queued", 0]
    assert api.items("/v1/admin/workers") == []
    assert api.wait(job)["version"] == 2


def test_a_gpu_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert devices.resolve("auto") == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(GmatError, match="Can't use cuda:99"):
        devices.resolve("cuda:99")


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_what_a_gpu_learned_serves_on_the_cpu(api):
    api.create()
    for kinds, kind in (((0, 1), "train"), ((2,), "update")):
        api.upload(*blobs(*kinds))
        torch.cuda.reset_peak_memory_stats()
        assert run_job(api.db, api.settings, api.submit(kind), "cuda")
        assert torch.cuda.max_memory_allocated() > 0
    samples, labels = blobs(0, 1, 2, seed=1)
    assert [result["label"] for result in api.assign(samples)["results"]] == labels
