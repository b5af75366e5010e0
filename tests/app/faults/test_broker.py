"""One Celery worker, and a Redis behind TLS that stops, turns into a replica, or isn't to be trusted."""

import os
import signal
import socket
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from gmat import GmatError
from gmat_app.broker import Broker
from gmat_app.settings import ServiceSettings
from gmat_app.store.schema import migrate
from tests.harness.api import Api, blobs, eventually
from tests.harness.infrastructure import SecureRedis
from tests.harness.processes import Rig
from tests.harness.scoring import metric


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    server = SecureRedis(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory, redis):
    rig = Rig(tmp_path_factory.mktemp("rig"))
    options = f"ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={redis.certificate}"  # as Celery's manual has it
    shared = {
        "data_dir": rig.folder,
        "broker_url": f"rediss://localhost:{redis.tls_port}/0?{options}",
        "sweep_seconds": 0.3,
    }
    migrate(ServiceSettings(**shared))
    worker = rig.worker(**shared)
    yield SimpleNamespace(rig=rig, worker=worker, shared=shared)
    worker.kill()


@pytest.fixture
def api(site, make_api):
    """With the site's worker, and not this process, to run the jobs."""
    return Api(make_api(**site.shared).http)


def submit(api, name):
    api.create(name)
    api.upload(*blobs(0, rows=10), name=name)
    return api.submit("train", name=name)


def test_a_worker_goes_on_after_a_job_that_ends_while_redis_is_down(api, site, redis):
    with site.rig.fault("hold"):
        job = submit(api, "during")
        site.rig.holder()
        redis.kill()
    try:
        assert api.wait(job)["status"] == "succeeded"
    finally:
        redis.start()
    assert api.wait(submit(api, "after"))["status"] == "succeeded"


def test_a_worker_and_the_api_outlast_a_failover(api, site, redis, caplog):
    assert api.wait(submit(api, "before"))["status"] == "succeeded"
    earlier = len(site.worker.output())
    with ExitStack() as stack:
        primary = stack.enter_context(socket.socket())
        primary.bind(("127.0.0.1", 0))
        redis.execute("REPLICAOF", "127.0.0.1", str(primary.getsockname()[1]))
        stack.callback(redis.execute, "REPLICAOF", "NO", "ONE")
        job = submit(api, "failover")
        eventually(lambda: "read only replica" in caplog.text, "the API to be refused")
        site.worker.until(lambda: "ReadOnlyError" in site.worker.output()[earlier:])
    assert api.wait(job)["status"] == "succeeded"


def test_a_worker_that_takes_no_jobs_is_not_counted_as_alive(api, site):
    def counted():
        return api.items("/v1/admin/workers")

    eventually(counted, "the worker")
    os.kill(site.worker.popen.pid, signal.SIGSTOP)  # its children, which send the heartbeat, run on
    try:
        eventually(lambda: not counted(), "the worker to be missed")
        assert metric(api, "gmat_workers", queue="default") == 0
    finally:
        os.kill(site.worker.popen.pid, signal.SIGCONT)
    eventually(counted, "the worker to be back")


@pytest.mark.parametrize(
    ("host", "options", "refusal"),
    [
        ("localhost", "", "self-signed certificate"),
        ("localhost", "?ssl_cert_reqs=CERT_REQUIRED", "self-signed certificate"),
        ("127.0.0.1", "?ssl_ca_certs={}", "mismatch"),
        ("localhost", "?ssl_ca_certs={}", None),
        ("127.0.0.1", "?ssl_ca_certs={}&ssl_check_hostname=false", None),
        ("localhost", "?ssl_cert_reqs=none", None),
    ],
)
def test_tls_is_verified_unless_the_url_says_otherwise(make_api, redis, caplog, host, options, refusal):
    api = make_api()
    submit(api, "m")
    url = f"rediss://{host}:{redis.tls_port}/1{options.format(redis.certificate)}"
    with closing(Broker(url)) as broker:
        broker.dispatch(api.db)
    assert refusal in caplog.text if refusal else "Redis" not in caplog.text
    assert ("db1" in redis.execute("INFO", "keyspace")) == (refusal is None)
    redis.execute("EVAL", "redis.call('SELECT', 1); redis.call('FLUSHDB')", "0")


@pytest.mark.parametrize("variable", ["CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"])
def test_another_programs_celery_variable_does_not_divert_jobs(make_api, redis, monkeypatch, variable):
    api, url = make_api(), f"rediss://localhost:{redis.tls_port}/{{}}?ssl_ca_certs={redis.certificate}"
    submit(api, "m")
    monkeypatch.setenv(variable, url.format(3) + "&ssl_cert_reqs=required")
    with closing(Broker(url.format(2))) as broker:
        broker.dispatch(api.db)
    filled = redis.execute("INFO", "keyspace")
    redis.execute("EVAL", "for db = 2, 3 do redis.call('SELECT', db); redis.call('FLUSHDB') end", "0")
    assert ("db2" in filled, "db3" in filled) == (True, False)


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:hunter2@localhost/0?ssl_cert_reqs=yes",  # which kombu would take as "don't verify"
        "redis://:hunter2@localhost/0?ssl_ca_certs=ca.pem",
        "rediss://:hunter2@localhost/0?ssl_ca_cert=ca.pem",
        "redis://:hunter2@localhost:port/0",
        "redis://:hunter2@localhost/jobs",
    ],
)
def test_a_url_that_would_be_misread_is_refused(url):
    with pytest.raises(GmatError, match=r"^GMAT_BROKER_URL") as refusal:
        Broker(url)
    assert "hunter2" not in str(refusal.value)
