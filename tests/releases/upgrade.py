"""Release 0.1.0 itself, from the repository's history, against this code.

It takes minutes and needs that history, so it runs only by name: `pytest tests/releases/upgrade.py`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import processes
from tests.harness.processes import GMAT, environment
from tests.releases.test_releases import assert_holds

COMMIT = "a389725"
HERE = Path(__file__).parent
OLD_GMAT = [sys.executable, "-P", "-m", "app.cli"]


def run(*command, cwd=None, **settings):
    return subprocess.run(command, cwd=cwd, env=environment(settings), capture_output=True, text=True)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """That release's files."""
    folder = tmp_path_factory.mktemp("old")
    archive = subprocess.run(["git", "archive", COMMIT], cwd=HERE.parents[1], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    imported = run(sys.executable, "-Pc", "import gmat; print(gmat.__file__)", PYTHONPATH=folder)
    assert imported.stdout.startswith(str(folder))
    return folder


def test_its_data_upgrades_in_place_and_its_client_carries_on(old, serve, database_url, monkeypatch):
    def program(service, *steps):
        given = {"url": service.url, "data_dir": service.data_dir, "PYTHONPATH": old}
        done = run(sys.executable, HERE / "old_program.py", *steps, **given)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with monkeypatch.context() as patch:
        patch.setattr(processes, "GMAT", OLD_GMAT)
        service = serve(database_url=database_url, admin_key=None, PYTHONPATH=old)
    (key,) = program(service, "learn")
    (before,) = program(service, "read")
    service.api.trained(name="interrupted")
    job = service.api.submit("train", {"replace": True}, name="interrupted")
    service.stop()

    stored = {"database_url": database_url, "data_dir": service.data_dir}
    assert run(*GMAT, "migrate", **stored).returncode == 0
    assert "from a newer release" in run(*OLD_GMAT, "migrate", PYTHONPATH=old, **stored).stderr

    service = serve(admin_key=None, **stored)
    after, labels = program(service, "read", "learn_on")
    assert_holds(after, before, "replies")
    assert labels == {name: ["kind0", "kind1", "kind2", "kind3"] for name in before}
    assert service.api.call("GET", "/v1/me", headers={"Authorization": f"Bearer {key}"})["scope"] == "read"
    assert service.api.wait(job)["status"] == "succeeded"


def test_its_clients_own_tests_pass_against_this_server(old):
    this_server = ["env", f"PYTHONPATH={environment({}).get('PYTHONPATH', '')}", sys.executable, "-P"]
    with (old / "tests/harness/processes.py").open("a") as harness:
        harness.write(f"GMAT = {this_server + GMAT[1:]}\n")
    done = run(
        sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/gmat/client", cwd=old, PYTHONPATH=old
    )
    # One also opens an exported version with the old library, which can only refuse a newer format.
    assert "1 failed, 36 passed" in done.stdout, done.stdout
    assert "The model file has format 2, from a newer release" in done.stdout
