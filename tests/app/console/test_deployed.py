"""A service as it is deployed: two server processes on PostgreSQL, and a Celery worker behind Redis."""

from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.harness.api import PATIENCE_SECONDS, blobs, eventually
from tests.harness.firefox import Firefox
from tests.harness.processes import Redis, Rig, Service

PROCESSES = 2
MARKUP = "<b>idle</b>"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("deployed")
    with ExitStack() as stack:
        broker = Redis(folder)  # its own, so that no other test's worker takes its jobs
        stack.callback(broker.stop)
        shared = {"database_url": postgres.new_database(), "broker_url": broker.url}
        stack.callback(Rig(folder).worker(**shared).kill)
        service = Service(folder, "--workers", PROCESSES, **shared)
        stack.callback(service.close)
        yield service.ready()


@pytest.fixture
def firefox():
    browser = Firefox()
    yield browser
    browser.driver.quit()
    assert browser.faults == []


def test_the_main_path_in_firefox(deployed, firefox, tmp_path):
    api, path = deployed.api, "/v1/models/pump"

    def learn(version, *kinds):
        file = tmp_path / f"day{version}.csv"
        file.write_text("\n".join(["a,b,c,d", *(",".join(map(str, row)) for row in blobs(*kinds)[0])]))
        firefox.choose_file(file)
        firefox.click("Store and learn", "button:enabled")
        firefox.find("main", f"Version {version} is active")
        firefox.click("See the prototypes")

    firefox.driver.get(deployed.url)
    firefox.enter(deployed.key)
    firefox.click("New model")
    firefox.enter("pump")
    learn(1, 0, 1)
    firefox.count(".card", 2)
    firefox.click("Rename")
    firefox.enter(MARKUP)
    firefox.find(".card", MARKUP)

    firefox.click("Label", "nav a")
    firefox.find("h1", "Label")
    firefox.find("main [type=number]").clear()
    firefox.find("main [type=number]").click()
    firefox.enter("1")
    firefox.find("main", "1 of 1")
    firefox.enter("running")
    firefox.find("main", "saved, for the next update")
    firefox.click("Data", "nav a")
    learn(2, 2)
    firefox.count(".card", 3)
    firefox.find(".card .chip", "running")

    firefox.click("Tree", "nav a")
    firefox.find(".tree li", MARKUP)
    firefox.click("Map", "nav a")
    caption = firefox.find(".captioned bdi", MARKUP)
    ActionChains(firefox.driver).scroll_from_origin(ScrollOrigin.from_element(caption), 0, -200).perform()
    firefox.until(lambda: firefox.driver.execute_script("return history.state?.view?.zoom > 1"), "the zoom")
    firefox.click("Try a sample", "nav a")
    firefox.click("Generate one")
    firefox.find("main", "Weights")
    firefox.click("Overview", "nav a")
    firefox.find("main tr", MARKUP)

    firefox.click("Versions", "nav a")
    firefox.click("Compare", "main a")
    firefox.find("tr", "Added")
    firefox.click("Roll back to version 1")
    firefox.click("Roll back", "dialog button")
    firefox.find(".toast", "1 batch is pending again")
    firefox.driver.refresh()
    firefox.click("Prototypes", "nav a")
    firefox.count(".card", 2)
    assert api.get(path)["active_version"] == 1
    firefox.click("Sign out")
    firefox.find("h1", "Sign in")


def server_of(service, connection):
    """The id of the process that holds the other end."""
    ports = [f"{port:04X}" for port in (service.port, connection.sock.getsockname()[1])]
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    (inode,) = (row[9] for row in rows if [row[1][-4:], row[2][-4:]] == ports)
    pid = service.popen.pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        for descriptor in Path(f"/proc/{child}/fd").iterdir():
            with suppress(FileNotFoundError):
                if str(descriptor.readlink()) == f"socket:[{inode}]":
                    return child
    raise AssertionError("No server process has the connection.")


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="Only Linux says which process has a socket")
def test_a_revoked_key_stops_working_in_every_server_process(deployed):
    deployed.api.trained(name="guarded")
    key = deployed.api.call("POST", "/v1/admin/keys", {"name": "leaver", "scope": "read"})
    headers = {"Authorization": f"Bearer {key['key']}", "Content-Type": "application/json"}
    servers = {}

    def statuses(connection):
        """Of an ordinary route, and of one that scores: each checks keys in its own way."""
        found = set()
        for request in (
            ("GET", "/v1/me"),
            ("POST", "/v1/models/guarded/assign", '{"samples": [[0, 0, 0, 0]]}'),
        ):
            connection.request(*request, headers=headers)
            with connection.getresponse() as reply:
                reply.read()
                found.add(reply.status)
        return found

    def has_met_all(stack):
        connection = stack.enter_context(
            closing(HTTPConnection("127.0.0.1", deployed.port, PATIENCE_SECONDS))
        )
        eventually(lambda: statuses(connection) == {200}, "the key to work")
        servers.setdefault(server_of(deployed, connection), connection)
        return len(servers) == PROCESSES

    with ExitStack() as stack:
        eventually(lambda: has_met_all(stack), "a connection to each process")
        deployed.api.call("DELETE", f"/v1/admin/keys/{key['id']}")
        for pid, connection in servers.items():
            eventually(lambda connection=connection: statuses(connection) == {401}, "the refusal")
            assert server_of(deployed, connection) == pid
