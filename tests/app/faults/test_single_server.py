"""`gmat serve` on SQLite with its own worker, as real processes."""

import json
import os
import resource
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.harness.api import blobs, eventually, problem
from tests.harness.processes import GMAT, Service, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MB = 1024 * 1024


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Shared, so each test leaves it running, and the model "m" as it was."""
    service = Service(tmp_path_factory.mktemp("single"), admin_key=None, worker_niceness=1)
    try:
        service.ready().api.trained()
        yield service
    finally:
        service.close()


def worker_of(server):
    def found():
        tasks = Path(f"/proc/{server.popen.pid}/task").glob("*/children")
        children = {pid for task in tasks for pid in task.read_text().split()}
        return children & {
            worker["name"].rpartition(":")[2] for worker in server.api.items("/v1/admin/workers")
        }

    return int(eventually(found, "the embedded worker").pop())


def status_of(pid):
    try:
        return dict(
            line.split(":\t")
            for line in Path(f"/proc/{pid}/status").read_text().splitlines()
            if ":\t" in line
        )
    except (FileNotFoundError, ProcessLookupError):
        return {"State": "Z"}


def has_ended(pid):
    return status_of(pid)["State"].startswith("Z")


def test_the_first_start_makes_a_private_key_and_a_worker_of_lower_priority(server):
    for name in ("admin.key", "gmat.db"):
        assert stat.S_IMODE((server.data_dir / name).stat().st_mode) == 0o600
    assert os.getpriority(os.PRIO_PROCESS, worker_of(server)) == min(
        os.getpriority(os.PRIO_PROCESS, 0) + 1, 19
    )
    assert (
        subprocess.run(
            [*GMAT, "worker", "--check"], env=environment({"data_dir": server.data_dir})
        ).returncode
        == 0
    )


def test_logs_are_json_with_request_ids_and_no_key_or_sample(server):
    server.api.create("private")
    server.api.upload([[123456.75, 1]], ["secret-label"], ["secret-id"], name="private")
    server.api.get("/v1/models/private/samples/secret-id")
    reply = server.http.post(
        "/v1/models/private/batches?id_column=secret", json={"samples": [[1, "secret-cell"]]}
    )
    request = reply.headers["X-Request-ID"]
    eventually(lambda: request in server.output(), "the log line")

    (line,) = (
        line for line in map(json.loads, server.output().splitlines()) if line.get("request_id") == request
    )
    assert (line["path"], line["status"], line["key_id"]) == ("/v1/models/private/batches", 422, "admin")
    assert not any(private in server.output() for private in (server.key, "secret", "123456.75"))


def test_a_busy_port_is_one_line(server, tmp_path):
    command = [*GMAT, "serve", "--port", str(server.port), "--data-dir", tmp_path]
    second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode
    assert "Can't listen" in second.stderr
    assert "Traceback" not in second.stderr


def test_a_200_mb_csv_is_stored_in_bounded_memory_while_scoring_goes_on(server):
    rows = np.random.default_rng(0).normal(size=(5000, 20))
    block = "".join(",".join(f"{x:.6f}" for x in row) + "\n" for row in rows).encode()
    blocks = 200 * MB // len(block) + 1
    body = iter([",".join(f"sensor {i}" for i in range(20)).encode() + b"\n", *[block] * blocks])
    server.api.create("large")
    before = int(status_of(server.popen.pid)["VmRSS"].split()[0])

    scored = 0
    with ThreadPoolExecutor(1) as pool:
        options = {"content": body, "headers": {"Content-Type": "text/csv"}, "timeout": 600}
        upload = pool.submit(server.api.call, "POST", "/v1/models/large/batches", **options)
        while wait([upload], 0.05).not_done:
            scored += len(server.api.assign([[20, 0, 0, 0]])["results"])
    assert upload.result()["rows"] == blocks * len(rows)
    assert scored >= 5
    assert (int(status_of(server.popen.pid)["VmHWM"].split()[0]) - before) * 1024 < 500 * MB
    server.api.call("DELETE", "/v1/models/large")


def test_a_full_disk_is_a_clear_error_and_the_rest_keeps_serving(server):
    """The kernel refuses the server's writes past 1 MB in any file, which needs no privilege to arrange."""
    api, batches = server.api, "/v1/models/m/batches"
    stored = api.items(batches)
    _, hard = usual = resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, (MB, hard))
    try:
        in_the_spool = {"samples": [[1.0, 2.0, 3.0, 4.0]] * 100_000}
        in_the_database = {"samples": [[1, 2, 3, 4]] * 20_000, "ids": list(range(20_000))}
        for body in (in_the_spool, in_the_database):
            assert "disk is full" in problem(api.http.post(batches, json=body), 507, "storage_full")
        assert api.assign([[20, 0, 0, 0]])["results"][0]["label"] == "kind0"
        assert api.items(batches) == stored
    finally:
        resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, usual)
    api.call("DELETE", f"{batches}/{api.call('POST', batches, in_the_database)['id']}")


def test_a_worker_that_dies_is_replaced(server):
    os.kill(worker_of(server), signal.SIGKILL)
    server.api.trained(name="afterwards")


def test_a_kill_mid_upload_loses_nothing_and_leaves_no_worker(server):
    api = server.api
    worker, stored, answers = (
        worker_of(server),
        api.items("/v1/models/m/batches"),
        api.assign(blobs(0, 1, 2)[0]),
    )
    head = f"POST /v1/models/m/batches HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            f"{head}Content-Type: application/x-ndjson\r\nContent-Length: {99 * MB}\r\n\r\n".encode()
        )
        connection.sendall(
            b"[1, 2, 3, 4]\n" * MB
        )  # more than the sockets buffer, so the server has read some
        server.kill()
    try:
        eventually(lambda: has_ended(worker), "the orphaned worker to stop")
    finally:
        server.start()
        server.ready()
    assert api.items("/v1/models/m/batches") == stored
    assert api.assign(blobs(0, 1, 2)[0]) == answers
    assert {file.name.partition("-")[0] for file in server.data_dir.iterdir()} == {"admin.key", "gmat.db"}


def test_a_backup_taken_while_serving_restores_everything(server, make_api, tmp_path):
    with closing(sqlite3.connect(server.data_dir / "gmat.db")) as live:
        live.execute("VACUUM INTO ?", [str(tmp_path / "gmat.db")])
    restored = make_api(data_dir=tmp_path)
    assert restored.assign(blobs(0, 1)[0]) == server.api.assign(blobs(0, 1)[0])
    assert restored.items("/v1/models") == server.api.items("/v1/models")


def test_stopping_the_server_stops_its_worker(serve):
    server = serve()
    worker = worker_of(server)
    assert server.stop() == 0
    assert has_ended(worker)
