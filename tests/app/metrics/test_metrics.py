"""What /metrics counts, and what it never shows."""

import subprocess
from shutil import which

import pytest

from gmat_app.metrics import instruments
from gmat_app.store import workers
from tests.harness.api import blobs
from tests.harness.processes import missing
from tests.harness.scoring import fitted, metric, publish

ASSIGN = "/v1/models/{name}/assign"


def test_scoring_is_counted(api):
    publish(api, fitted(0, 1))
    results = api.assign(blobs(0, rows=30, seed=1)[0] + blobs(5, rows=5)[0])["results"]
    api.assign(blobs(5, rows=7)[0], false_alarm_rate=0.5)
    api.call("POST", "/v1/models/m/embed", {"samples": blobs(0, rows=3)[0]})
    api.http.post("/v1/models/m/assign", json={})

    assert metric(api, "gmat_http_requests_total", route=ASSIGN, status="200") == 2
    assert metric(api, "gmat_http_requests_total", route=ASSIGN, status="422") == 1
    assert metric(api, "gmat_http_request_duration_seconds_count", route=ASSIGN) == 3
    assert metric(api, "gmat_http_requests_total", route="/v1/admin/models/{name}/import") == 1
    assert metric(api, "gmat_scored_rows_total", model="m") == 45
    assert metric(api, "gmat_assignments_total", model="m") == 42
    assert metric(api, "gmat_assignments_total", prototype=str(results[0]["prototype"])) >= 30
    assert metric(api, "gmat_assigned_rows_total") == 35
    assert metric(api, "gmat_novel_rows_total") == sum(result["is_novel"] for result in results) >= 5


def test_drift_is_the_distance_from_the_training_mix(api):
    publish(api, fitted(0, 1))
    api.assign(blobs(0, rows=200, seed=1)[0])
    assert metric(api, "gmat_drift", model="m") == pytest.approx(0.5)
    api.assign(blobs(0, 1, rows=100, seed=1)[0])
    assert metric(api, "gmat_drift", model="m") == pytest.approx(0)


def test_series_are_bounded_and_show_nothing_of_the_users(api, monkeypatch):
    monkeypatch.setattr(instruments, "MAX_PROTOTYPE_SERIES", 2)
    publish(api, fitted(0, 1, 2))
    api.call("PATCH", f"/v1/models/m/prototypes/{fitted(0, 1, 2).prototypes[0].id}", {"name": "secret name"})
    api.assign(blobs(0, 1, 2, rows=10)[0])
    for path in ("/secret", "/v1/models/secret", "/v1/models/m/samples/secret"):
        api.http.get(path)
    api.http.post("/v1/models/secret/assign", json={"samples": [[1]]})
    api.http.request("SECRET", "/healthz")

    text = api.http.get("/metrics", headers={"Authorization": ""}).text
    assert text.count("\ngmat_assignments_total{") == 3
    assert metric(api, "gmat_assignments_total", prototype="other") == 10
    assert "secret" not in text.lower()
    assert "kind0" not in text

    api.call("DELETE", "/v1/models/m")
    assert 'model="m"' not in api.http.get("/metrics").text


def test_jobs_and_versions_are_read_from_the_database(each_api):
    api = each_api
    api.create()
    api.upload(*blobs(0, 1))
    job = api.submit("train")
    assert metric(api, "gmat_queue_depth", queue="default") == 1
    assert metric(api, "gmat_queue_age_seconds", queue="default") > 0
    assert metric(api, "gmat_pending_rows", model="m") == 120
    assert metric(api, "gmat_active_version") == metric(api, "gmat_workers") == 0

    api.wait(job)
    with api.db.write() as session:
        session.add(workers.WorkerRow(name="w", queues=["gpu"], device="cuda", seen_at=workers.now()))
    assert metric(api, "gmat_workers", queue="gpu") == 1
    assert metric(api, "gmat_queue_depth") == metric(api, "gmat_pending_rows") == 0
    assert (metric(api, "gmat_active_version"), metric(api, "gmat_prototypes")) == (1, 2)
    assert metric(api, "gmat_jobs_total", status="succeeded") == 1
    assert metric(api, "gmat_jobs_total", status="failed") == 0
    assert metric(api, "gmat_job_duration_seconds_bucket", kind="train", le="3600.0") == 1
    assert 0 < metric(api, "gmat_job_duration_seconds_sum") < 3600


def test_promtool_finds_no_fault_in_a_scrape(api):
    api.trained()
    api.assign(blobs(0)[0])
    command = [which("promtool") or missing("promtool"), "check", "metrics"]
    check = subprocess.run(command, input=api.http.get("/metrics").text, capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
