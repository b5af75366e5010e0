"""What each release stored, in its folder here, opens whole in this code. `record.py` makes the folders."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from gmat import GMAT

HERE = Path(__file__).parent
RECORDED = {file.parent.name: json.loads(file.read_bytes()) for file in sorted(HERE.glob("*/recorded.json"))}
MODELS = [(release, name) for release, recorded in RECORDED.items() for name in recorded["models"]]
FAMILIAR = slice(4)  # of the probes; the others are of the kind in the next batch


def assert_holds(now, then, where):
    """A reply may gain fields, and another machine may round differently. Nothing else may change."""
    if isinstance(then, dict):
        for field, value in then.items():
            assert field in now, f"{where} lost {field}"
            assert_holds(now[field], value, f"{where}.{field}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-3, abs=1e-3) if isinstance(then, float) else then), where


def identities(results):
    return [(result["prototype"], result["name"], result["label"]) for result in results]


@pytest.fixture
def upgraded(release, make_api, tmp_path):
    """Today's service on a copy of the release's database, with nothing old enough to expire."""
    shutil.copyfile(HERE / release / "gmat.db", tmp_path / "gmat.db")
    return make_api(data_dir=tmp_path, job_history_days=36_500, audit_history_days=36_500)


def test_this_release_is_recorded():
    assert version("gmat-service") in RECORDED


@pytest.mark.parametrize("release", RECORDED)
def test_its_database_lists_what_it_did(release, upgraded):
    upgraded.sweep()
    for path, reply in RECORDED[release]["replies"].items():
        assert_holds(upgraded.call("GET", path), reply, path)
    key = {"Authorization": f"Bearer {RECORDED[release]['key']}"}
    assert upgraded.call("GET", "/v1/me", headers=key)["scope"] == "write"


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_a_stored_model_answers_as_it_did_and_learns_on(release, name, upgraded):
    model, path = RECORDED[release]["models"][name], f"/v1/models/{name}"
    for route, reply in model["answers"].items():
        assert_holds(upgraded.call("POST", f"{path}/{route}", {"samples": model["probes"]}), reply, route)

    upgraded.call("POST", f"{path}/batches", model["next_batch"])
    job = upgraded.run("update", name=name)
    assert job["activated"]
    results = upgraded.assign(model["probes"], name=name)["results"]
    assert identities(results[FAMILIAR]) == identities(model["answers"]["assign"]["results"][FAMILIAR])
    assert results[-1]["prototype"] in job["result"]["added"]
    left = upgraded.get(path)
    assert (left["pending_rows"], left["pending_labels"], left["captured_rows"]) == (0, 0, 0)


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_a_model_file_answers_as_it_did_and_learns_on(release, name, api):
    model, file = RECORDED[release]["models"][name], HERE / release / f"{name}.gmat"
    then = model["answers"]["assign"]["results"]
    api.call("POST", "/v1/admin/models/m/import", content=file.read_bytes())
    assert_holds(api.assign(model["probes"])["results"], then, "imported")

    learner = GMAT.load(file)
    prototypes = [result["prototype"] for result in then]
    assert learner.assign(model["probes"]).prototype.tolist() == prototypes
    learner.partial_fit(model["next_batch"]["samples"], model["next_batch"].get("labels"))
    now = learner.assign(model["probes"]).prototype.tolist()
    assert now[FAMILIAR] == prototypes[FAMILIAR]
    assert now[-1] in learner.report.added
