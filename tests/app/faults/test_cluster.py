"""Two API replicas and two Celery workers that share only PostgreSQL and Redis, all real processes."""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from gmat_app.store.workers import name_of
from tests.harness.api import blobs, eventually, problem
from tests.harness.processes import Rig, Service

LEASE_SECONDS = 2
SAMPLE = {"samples": [[20, 0, 0, 0]]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, redis_server):
    shared = {
        "database_url": postgres.new_database(),
        "broker_url": redis_server.url,
        "lease_seconds": LEASE_SECONDS,
        "sweep_seconds": 0.3,
    }
    rig = Rig(tmp_path_factory.mktemp("rig"))
    with ExitStack() as stack:
        replicas = [Service(tmp_path_factory.mktemp("replica"), **shared) for _ in range(2)]
        workers = [rig.worker(**shared) for _ in range(2)]
        for process in (*replicas, *workers):
            stack.callback(process.kill)
        for replica in replicas:
            stack.enter_context(closing(replica.http))
        api, other = (replica.ready().api for replica in replicas)
        eventually(lambda: len(api.items("/v1/admin/workers")) == 2, "both workers")
        yield SimpleNamespace(api=api, other=other, replicas=replicas, workers=workers, rig=rig, **shared)


def untrained(api, name):
    api.create(name)
    api.upload(*blobs(0, 1), name=name)


def assert_one_version(api, job_id, attempts=1):
    job = api.wait(job_id)
    assert (job["status"], job["version"], job["activated"]) == ("succeeded", 1, True), job
    assert job["attempts"] >= attempts
    assert len(api.items(f"/v1/models/{job['model']}/versions")) == 1


@contextmanager
def load(replicas, name, headers=None):
    """Scores on each replica without pause. Yields the count of each (status, version, prototypes)."""
    seen, done = [Counter() for _ in replicas], threading.Event()

    def score(replica, counts):
        while not done.is_set():
            reply = replica.http.post(f"/v1/models/{name}/explain", json=SAMPLE, headers=headers)
            body = reply.json()
            counts[
                reply.status_code,
                body.get("version"),
                reply.is_success and len(body["results"][0]["weights"]),
            ] += 1

    with ThreadPoolExecutor(len(replicas)) as pool:
        clients = [pool.submit(score, *pair) for pair in zip(replicas, seen, strict=True)]
        total = Counter()
        try:
            yield total
        finally:
            done.set()
        for client, counts in zip(clients, seen, strict=True):
            client.result()
            total += counts


def test_ten_updates_at_once_learn_every_batch_exactly_once(cluster):
    api = cluster.api
    first = api.trained(name="ten")

    def send(seed):
        replica = cluster.replicas[seed % 2].api
        return replica.upload(*blobs(0, 1, rows=10, seed=seed), name="ten"), replica.submit(
            "update", name="ten"
        )

    with ThreadPoolExecutor(10) as pool:
        sent, jobs = zip(*pool.map(send, range(1, 11)), strict=True)
    assert {api.wait(job)["status"] for job in jobs} == {"succeeded"}
    versions = api.items("/v1/models/ten/versions")
    assert sorted(batch for version in versions for batch in version["batches"]) == sorted([first, *sent])
    assert [version["parent"] for version in versions] == [None, *range(1, len(versions))]
    assert api.get("/v1/models/ten")["pending_rows"] == 0


@pytest.mark.parametrize(("victim", "attempts"), [(0, 2), (1, 1)], ids=["its own worker", "a helper"])
def test_both_workers_share_a_scoring_and_either_may_be_killed(cluster, victim, attempts):
    api, name = cluster.api, f"shared{victim}"
    api.trained(name=name)
    marks = [cluster.rig.folder / f"shard-{row}" for row in (0, 30)]
    with cluster.rig.fault("hold-shards"):
        for mark in marks:
            mark.unlink(missing_ok=True)
        job = api.call("POST", f"/v1/models/{name}/scorings")["id"]
        eventually(lambda: all(mark.exists() for mark in marks), "both workers to take a shard")
        os.kill(int(marks[victim].read_text()), signal.SIGKILL)
    assert api.wait(job)["attempts"] >= attempts
    rows = api.http.get(f"/v1/models/{name}/scorings/{job}/result").text.splitlines()[1:]
    assert [int(row.partition(",")[0]) for row in rows] == list(range(120))


def test_a_quiet_stream_gets_one_update_though_two_replicas_sweep(cluster):
    api, path = cluster.api, "/v1/models/quiet"
    api.trained(name="quiet")
    api.call("PATCH", path, {"settings": {"auto_update_seconds": 0.2}})
    batch = api.upload(blobs(0, rows=2, seed=1)[0], name="quiet")
    eventually(lambda: api.get(f"{path}/batches/{batch}")["learned"], "the automatic update")
    assert [job["automatic"] for job in api.items("/v1/jobs", model="quiet")] == [True, False]


def test_activation_and_rollback_under_load_fail_no_request(cluster):
    api = cluster.api
    api.trained(name="swap")
    api.upload(*blobs(2), name="swap")

    def serves(version):
        return cluster.other.assign(SAMPLE["samples"], name="swap")["version"] == version

    with load(cluster.replicas, "swap") as seen:
        api.run("update", name="swap")
        for version in (1, 2, 1, 2):
            api.activate(version, name="swap")
            eventually(partial(serves, version), "the other replica to follow", 2)
    assert set(seen) == {(200, 1, 2), (200, 2, 3)}


def test_a_job_outlives_a_worker_that_is_paused_past_its_lease(cluster):
    api, rig = cluster.api, cluster.rig
    untrained(api, "paused")
    with rig.fault("hold"):
        job = api.submit("train", name="paused")
        paused = rig.holder()
        os.kill(paused, signal.SIGSTOP)
    try:
        assert_one_version(api, job, attempts=2)
    finally:
        os.kill(paused, signal.SIGCONT)
    dropped = f'given to another worker","job":"{job}"'
    eventually(
        lambda: any(dropped in worker.output() for worker in cluster.workers), "the late worker to give up"
    )
    assert_one_version(api, job)


def test_a_job_that_kills_its_worker_every_time_fails_after_the_cap(cluster):
    untrained(cluster.api, "poison")
    with cluster.rig.fault("die"):
        job = cluster.api.wait(cluster.api.submit("train", name="poison"))
    assert (job["status"], job["error_code"], job["attempts"]) == ("failed", "worker_lost", 3)
    assert "3 attempts" in job["error"]
    assert_one_version(cluster.api, cluster.api.submit("train", name="poison"))


def test_running_out_of_memory_fails_the_job_and_spares_the_worker(cluster):
    untrained(cluster.api, "huge")
    with cluster.rig.fault("exhaust"):
        job = cluster.api.wait(cluster.api.submit("train", name="huge"))
    assert (job["status"], job["error_code"], job["attempts"]) == ("failed", "out_of_memory", 1)
    assert_one_version(cluster.api, cluster.api.submit("train", name="huge"))


def test_cpu_workers_leave_the_gpu_queue_alone(cluster, redis_server):
    api = cluster.api
    api.create("gpu", queue="gpu")
    waiting = api.submit("train", name="gpu")
    api.trained(name="cpu")
    assert api.get(f"/v1/jobs/{waiting}")["status"] == "queued"
    assert redis_server.execute("LLEN", "gmat.gpu") >= 1
    api.call("POST", f"/v1/admin/jobs/{waiting}/cancel")


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_a_job_submitted_without_redis_runs_once_it_is_back(cluster, redis_server, outage):
    api, name = cluster.api, f"redis-{outage}"
    untrained(api, name)
    earlier = len(cluster.replicas[0].output())
    redis_server.kill() if outage == "down" else redis_server.send(signal.SIGSTOP)
    try:
        started = time.monotonic()
        job = api.submit("train", name=name)
        assert api.get(f"/v1/jobs/{job}")["status"] == "queued"
        assert time.monotonic() - started < 3
        eventually(lambda: "Redis is not answering" in cluster.replicas[0].output()[earlier:], "the warning")
    finally:
        redis_server.start() if outage == "down" else redis_server.send(signal.SIGCONT)
    assert_one_version(api, job)


def test_jobs_run_after_redis_is_emptied(cluster, redis_server):
    api, rig = cluster.api, cluster.rig
    names = [f"flushed{number}" for number in range(3)]
    for name in names:
        untrained(api, name)
    with rig.fault("hold"):
        jobs = []
        for name in names[:2]:
            jobs.append(api.submit("train", name=name))
            rig.holder()
        jobs.append(api.submit("train", name=names[2]))
        eventually(lambda: redis_server.execute("LLEN", "gmat.default"), "the third job's message")
        redis_server.execute("FLUSHALL")
    for job in jobs:
        assert_one_version(api, job)


def test_scoring_and_a_running_job_outlive_a_restart_of_postgresql(cluster, postgres, make_api):
    api = cluster.api
    api.trained(name="steady")
    untrained(api, "midway")
    reader = api.bearer("read")
    impatient = make_api(database_url=cluster.database_url, key_grace_seconds=0)
    for replica in (api, cluster.other, impatient):
        replica.call("POST", "/v1/models/steady/assign", SAMPLE, headers=reader)

    with load(cluster.replicas, "steady", reader) as seen:
        with cluster.rig.fault("hold"):
            job = api.submit("train", name="midway")
            cluster.rig.holder()
            postgres.stop()
        try:
            refused = api.http.post("/v1/models/steady/batches", json=SAMPLE)
            problem(refused, 503, "database_unavailable")
            assert refused.headers["Retry-After"]
            assert [api.http.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 503]
            eventually(
                lambda: impatient.http.get("/v1/me", headers=reader).status_code == 503, "the grace to end"
            )
        finally:
            postgres.start()
        eventually(
            lambda: api.http.post("/v1/models/steady/batches", json=SAMPLE).status_code == 201, "writes"
        )
    assert set(seen) == {(200, 1, 2)}
    assert_one_version(api, job)


def test_a_job_outlives_a_worker_that_is_killed(cluster):
    untrained(cluster.api, "killed")
    with cluster.rig.fault("hold"):
        job = cluster.api.submit("train", name="killed")
        group = os.getpgid(cluster.rig.holder())
        (victim,) = (worker for worker in cluster.workers if worker.popen.pid == group)
        victim.kill()
    victim.start()
    assert_one_version(cluster.api, job, attempts=2)
    name = name_of(victim.popen.pid)
    eventually(lambda: name in str(cluster.api.items("/v1/admin/workers")), "the next test's second worker")


def test_an_api_killed_while_it_stores_an_upload_leaves_nothing(cluster):
    api, doomed = cluster.api, cluster.replicas[1]
    api.create("upload")
    body = {"samples": blobs(0)[0], "ids": list(range(60))}

    def post(replica):
        return replica.http.post("/v1/models/upload/batches", json=body, headers={"Idempotency-Key": "k"})

    # Ids are written after the batch's row and its chunk, so this lock stops the transaction halfway.
    with psycopg.connect(cluster.database_url) as connection, ThreadPoolExecutor(1) as pool:
        connection.execute("LOCK TABLE sample_ids")
        upload = pool.submit(post, doomed)
        blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'sample_ids'::regclass"
        eventually(lambda: connection.execute(blocked).fetchone(), "the upload to reach the lock")
        doomed.kill()
        assert isinstance(upload.exception(), httpx.TransportError)
    doomed.start()
    assert api.items("/v1/models/upload/batches") == []
    assert post(api).json()["id"] == post(doomed.ready()).json()["id"]
    assert [batch["rows"] for batch in api.items("/v1/models/upload/batches")] == [60]
