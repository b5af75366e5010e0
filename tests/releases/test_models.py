"""The models that each release stored through the library answer as they did, and learn on."""

from importlib.metadata import version
from importlib.util import find_spec

import pytest

from gmat import GMAT
from tests.harness.processes import missing
from tests.releases import record
from tests.releases.answers import BACKBONES, CASES, HERE, check, check_model, record_of, stored


@pytest.fixture(params=CASES, ids="-".join)
def case(request):
    if request.param[1] in BACKBONES and find_spec("transformers") is None:
        missing("transformers")
    return request.param


def test_it_answers_as_it_did(case):
    check(*case)


def test_it_answers_the_same_once_saved_again(case):
    with stored(*case) as model:
        check_model(GMAT.from_bytes(model.to_bytes()), *case)


def test_it_learns_on_and_keeps_its_ids(case):
    recorded = record_of(*case)
    familiar = slice(recorded["familiar"])
    with stored(*case) as model:
        ids = {prototype.id for prototype in model.prototypes}
        model.partial_fit(recorded["next_batch"])
        assert model.report.held_reason is None
        assert {prototype.id for prototype in model.prototypes} == ids | set(model.report.added)
        now = model.assign(recorded["probes"][familiar]).prototype.tolist()
        assert now == recorded["answers"]["assign"]["prototype"][familiar]
        assert model.assign(recorded["next_batch"][:1]).prototype[0] in model.report.added


def test_this_release_has_every_fixture():
    folder = HERE / version("gmat-service")
    assert [name for name, file in record.FIXTURES.items() if not (folder / file).exists()] == []


@pytest.mark.parametrize("file", ["leaves.gmat", "leaves.json.gz"])
def test_the_recorder_overwrites_nothing(file, tmp_path):
    kept = tmp_path / "models" / file
    kept.parent.mkdir()
    kept.write_bytes(b"as released")
    with pytest.raises(SystemExit, match="never recorded again"):
        record.record(["leaves"], tmp_path)
    assert [each.read_bytes() for each in kept.parent.iterdir()] == [b"as released"]
