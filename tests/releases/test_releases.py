"""What each release stored, in its folder here, opens whole in this code. `record.py` makes the folders."""

import csv
import gzip
import json
import shutil
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import psycopg
import pytest

from gmat import GMAT
from gmat_app.store import thinning
from tests.releases.answers import read
from tests.releases.usage import NO_EXPIRY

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


def assert_lists_what_it_did(upgraded, recorded):
    upgraded.sweep()
    for path, reply in recorded["replies"].items():
        assert_holds(upgraded.call("GET", path), reply, path)
    for path, text in recorded.get("results", {}).items():
        now, then = (list(csv.DictReader(each.splitlines())) for each in (upgraded.http.get(path).text, text))
        assert_holds(now, then, path)
    key = {"Authorization": f"Bearer {recorded['key']}"}
    assert upgraded.call("GET", "/v1/me", headers=key)["scope"] == "write"


def assert_answers_and_learns_on(upgraded, recorded, name):
    model, path = recorded["models"][name], f"/v1/models/{name}"
    for route, reply in model["answers"].items():
        assert_holds(upgraded.call("POST", f"{path}/{route}", {"samples": model["probes"]}), reply, route)

    upgraded.call("POST", f"{path}/batches", model["next_batch"])
    job = upgraded.run("update", name=name)
    assert job["activated"]
    results = upgraded.assign(model["probes"], name=name)["results"]
    assert identities(results[FAMILIAR]) == identities(model["answers"]["assign"]["results"][FAMILIAR])
    assert results[-1]["prototype"] in job["result"]["added"]
    assert job["result"]["remembered"] > 0
    left = upgraded.get(path)
    assert (left["pending_rows"], left["pending_labels"], left["captured_rows"]) == (0, 0, 0)


@pytest.fixture
def upgraded(release, make_api, tmp_path):
    """Today's service on a copy of the release's database, with nothing old enough to expire."""
    shutil.copyfile(HERE / release / "gmat.db", tmp_path / "gmat.db")
    return make_api(data_dir=tmp_path, **NO_EXPIRY)


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_stored_samples_are_counted_at_their_batches_times(upgraded, name):
    path, expected = f"/v1/models/{name}", Counter()
    upgraded.place()
    for batch in upgraded.items(f"{path}/batches"):
        if batch["status"] != "erased":
            stored = [
                each["sample"] for each in upgraded.items(f"{path}/batches/{batch['id']}/samples", limit=1000)
            ]
            results = upgraded.assign(stored, name=name, capture=False)["results"]
            expected.update((batch["created_at"][:13], result["prototype"]) for result in results)
    counts = upgraded.items(f"{path}/activity", step="hour")
    assert {(item["start"][:13], item["prototype"]): item["count"] for item in counts} == expected != {}


def test_this_release_is_recorded():
    assert version("gmat-service") in RECORDED


@pytest.mark.parametrize("release", RECORDED)
def test_its_database_lists_what_it_did(release, upgraded):
    assert_lists_what_it_did(upgraded, RECORDED[release])


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_a_stored_model_answers_as_it_did_and_learns_on(release, name, upgraded):
    assert_answers_and_learns_on(upgraded, RECORDED[release], name)


def test_the_first_releases_versions_are_never_thinned(make_api, database_url, tmp_path, monkeypatch):
    if database_url:
        with psycopg.connect(database_url) as database:
            database.execute(gzip.decompress((HERE / "0.1.0/postgresql.sql.gz").read_bytes()))
    shutil.copyfile(HERE / "0.1.0/gmat.db", tmp_path / "gmat.db")
    api = make_api(data_dir=tmp_path, database_url=database_url, **NO_EXPIRY)
    recorded = read(HERE / "0.1.0/postgresql.json.gz") if database_url else RECORDED["0.1.0"]
    monkeypatch.setattr(thinning, "_stays", lambda *_: False)
    api.call("PATCH", "/v1/models/vectors", {"settings": {"keep_versions": None, "thin_versions": True}})
    stored = api.items("/v1/models/vectors/versions")
    assert any(each["kind"] == "update" and each["status"] != "pruned" for each in stored)
    for _ in range(3):
        api.upload(recorded["models"]["vectors"]["probes"][FAMILIAR], name="vectors")
        api.run("update", name="vectors")
    pruned = [each["status"] == "pruned" for each in api.items("/v1/models/vectors/versions")]
    assert pruned[:-3] == [each["status"] == "pruned" for each in stored]
    assert pruned[-2:] == [True, False]


@pytest.mark.parametrize("release", RECORDED)
def test_its_postgresql_dump_lists_and_answers_as_it_did_and_learns_on(release, postgres_url, make_api):
    with psycopg.connect(postgres_url) as database:
        database.execute(gzip.decompress((HERE / release / "postgresql.sql.gz").read_bytes()))
    upgraded = make_api(database_url=postgres_url, **NO_EXPIRY)
    recorded = read(HERE / release / "postgresql.json.gz")
    assert_lists_what_it_did(upgraded, recorded)
    for name in recorded["models"]:
        assert_answers_and_learns_on(upgraded, recorded, name)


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
