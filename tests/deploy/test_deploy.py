"""The deployment files. With no Docker engine, Compose's own commands run as plain processes."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from shutil import which

import httpx
import pytest
import redis
import yaml

from gmat_app.settings import ServiceSettings
from tests.harness.api import PATIENCE_SECONDS, Api, blobs, eventually
from tests.harness.processes import Process, free_port, missing
from tests.harness.scoring import metric

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {"POSTGRES_PASSWORD": "pgsecret", "REDIS_PASSWORD": "redissecret", "GMAT_ADMIN_KEY": "admin-secret"}


def program(name):
    return which(name) or missing(name)


def compose_config(secrets):
    plugin = which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True)
    compose = ["docker", "compose"] if plugin and plugin.returncode == 0 else [program("docker-compose")]
    command = [*compose, "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | secrets
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    config = compose_config(SECRETS | {"GMAT_KEEP_ALIVE_SECONDS": "1"})
    assert config.returncode == 0, config.stderr
    return json.loads(config.stdout)["services"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    config = compose_config({name: value for name, value in SECRETS.items() if name != secret})
    assert config.returncode != 0
    assert secret in config.stderr


def test_services_are_checked_and_published_only_on_loopback(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"migrate"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    assert services["gpu-worker"]["profiles"] == ["gpu"]


def test_each_image_is_built_by_one_service_and_never_pulled(services):
    ours = [service for service in services.values() if service["image"].startswith("gmat:")]
    assert sorted(service["image"] for service in ours if "build" in service) == ["gmat:cpu", "gmat:cuda"]
    assert {service["pull_policy"] for service in ours} == {"never"}


def test_every_setting_reaches_the_containers_and_the_admin_key_only_the_api():
    fixed = {"data_dir", "database_url", "broker_url", "device", "embedded_worker", "worker_niceness"}
    chosen = {f"GMAT_{name.upper()}": name for name in ServiceSettings.model_fields.keys() - fixed}
    for name, service in json.loads(compose_config(SECRETS | chosen).stdout)["services"].items():
        if service["image"].startswith("gmat:"):
            lacking = {key for key, value in chosen.items() if service["environment"].get(key) != value}
            assert lacking == (set() if name == "api" else {"GMAT_ADMIN_KEY"}), name


def test_the_image_is_built_from_files_that_exist_and_are_not_ignored():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / name).exists() for name in copied)


def test_promtool_accepts_the_configuration_and_tests_every_alert():
    for arguments in (["check", "config", "prometheus.yml"], ["test", "rules", "alerts.test.yml"]):
        run = subprocess.run([program("promtool"), *arguments], cwd=DEPLOY, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    cases = yaml.safe_load((DEPLOY / "alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    assert fired == set(re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text()))


class Stack:
    """Compose's services, with its addresses replaced by free ports on loopback."""

    def __init__(self, services, folder, postgres_url, exits):
        self.services, self.folder, self.exits = services, folder, exits
        self.api_port, self.redis_port = free_port(), free_port()
        self.addresses = {
            "postgresql://gmat:pgsecret@postgres:5432/gmat": postgres_url,
            "@redis:6379": f"@127.0.0.1:{self.redis_port}",
            "0.0.0.0": "127.0.0.1",
            "8000": str(self.api_port),
        }

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.addresses)), lambda found: self.addresses[found[0]], text)

    def options(self, name):
        env = {key: self.local(value) for key, value in self.services[name]["environment"].items() if value}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return {"env": os.environ | env | {"PATH": path, "TMPDIR": str(self.folder)}, "cwd": self.folder}

    def start(self, name, *more):
        command = [*map(self.local, self.services[name]["command"]), *more]
        process = Process(command, self.folder / f"{name}.log", **self.options(name))
        self.exits.callback(process.stop)
        return process

    def is_healthy(self, name):
        _, *command = map(self.local, self.services[name]["healthcheck"]["test"])
        return subprocess.run(command, capture_output=True, **self.options(name)).returncode == 0

    def client(self, port, **options):
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE_SECONDS, trust_env=False, **options
        )
        return Api(self.exits.enter_context(client))


@pytest.fixture(scope="module")
def stack(services, postgres, tmp_path_factory):
    program("redis-server")
    with ExitStack() as exits:
        stack = Stack(services, tmp_path_factory.mktemp("compose"), postgres.new_database(), exits)
        broker = stack.start("redis", "--bind", "127.0.0.1", "--port", stack.redis_port)
        with redis.Redis("127.0.0.1", stack.redis_port, password=SECRETS["REDIS_PASSWORD"]) as client:
            broker.until(client.ping, redis.ConnectionError)
        migration = stack.start("migrate")
        assert migration.popen.wait(PATIENCE_SECONDS) == 0, migration.output()
        assert not stack.is_healthy("api")
        assert not stack.is_healthy("worker")

        processes = {name: stack.start(name) for name in ("api", "worker")}
        headers = {"Authorization": f"Bearer {SECRETS['GMAT_ADMIN_KEY']}", "Connection": "close"}
        stack.api = stack.client(stack.api_port, headers=headers)
        processes["api"].until(lambda: stack.api.http.get("/readyz").is_success, httpx.TransportError)
        stack.api.trained(0, 1)
        yield stack


def test_the_commands_learn_and_pass_their_health_checks(stack):
    assert stack.api.assign(blobs(1, rows=1, seed=1)[0])["results"][0]["label"] == "kind1"
    assert stack.is_healthy("api")
    assert stack.is_healthy("worker")


def test_an_idle_connection_is_closed_when_the_setting_says(stack):
    with socket.create_connection(("127.0.0.1", stack.api_port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: gmat\r\n\r\n")
        with connection.makefile("rb") as replies:
            assert replies.read().endswith(b'{"status":"ok"}')


def test_counts_are_summed_over_the_api_processes(stack):
    before, sent = metric(stack.api, "gmat_scored_rows_total") or 0, 0

    def both_have_counted():
        nonlocal sent
        stack.api.assign(blobs(0, rows=3)[0])
        sent += 3
        return sum(b"/assign" in file.read_bytes() for file in counter_files(stack)) == 2 and sent > 90

    eventually(both_have_counted, "two processes to count")
    assert {metric(stack.api, "gmat_scored_rows_total") for _ in range(6)} == {before + sent}


def counter_files(stack):
    return stack.folder.glob("gmat-metrics-*/counter_*.db")


def test_prometheus_scrapes_what_the_dashboard_and_the_alerts_ask_for(stack):
    config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(DEPLOY / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{stack.api_port}"]}]
    (stack.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    port = free_port()
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    server = Process(
        [*command, "--storage.tsdb.path=series"], stack.folder / "prometheus.log", cwd=stack.folder
    )
    stack.exits.callback(server.stop)
    prometheus = stack.client(port)
    stack.api.assign(blobs(0, 1, rows=100)[0])
    server.until(lambda: prometheus.http.get("/-/ready").is_success, httpx.TransportError)

    def query(expression):
        return prometheus.get("/api/v1/query", query=expression)["data"]["result"]

    for panel in json.loads((DEPLOY / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "5m").replace("$model", "m")
            eventually(lambda expression=expression: query(expression), expression)
    assert query('gmat_workers{queue="default"} == 1')
    assert query("gmat_prototypes == 2")
    exposed = stack.api.http.get("/metrics").text
    watched = re.findall(r"gmat_\w+", (DEPLOY / "alerts.yml").read_text())
    assert [name for name in watched if name not in exposed] == []
