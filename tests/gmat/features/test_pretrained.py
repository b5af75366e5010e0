"""A version gets the pretrained model that it was learned with, whole, or an error."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from gmat import GMAT
from gmat.errors import BackboneError
from gmat.features import backbones, pretrained
from gmat.inputs.conforming import BACKBONES
from tests.harness.processes import missing
from tests.harness.sentences import sentence_model

TEXTS = ["card lost", "fee high fee", "high card"]
FIRST, SECOND = "a" * 40, "b" * 40
MEAN = {"1_Pooling/config.json": {"pooling_mode": "mean"}}
CLS = {"1_Pooling/config.json": {"pooling_mode": "cls"}}


class Cache:
    """An empty cache of the hub's, with the hub out of reach."""

    def __init__(self, folder, monkeypatch):
        self.repository, self.patch = folder / "models--maker--tiny", monkeypatch
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setenv("GMAT_TEXT_MODEL", "maker/tiny")

    def hold(self, commit, configs, *, listed=True):
        """Make this the latest revision, as a download would."""
        folder = Path(sentence_model(self.repository / "snapshots" / commit, configs=configs))
        files = {
            str(path.relative_to(folder)): {"size": 1, "blob_id": "0" * 40} for path in folder.rglob("*.*")
        }
        listing = json.dumps({"format_version": 1, "files": files})
        for name, text in {
            "refs/main": commit,
            **({f"trees/{commit}.json": listing} if listed else {}),
        }.items():
            (self.repository / name).parent.mkdir(exist_ok=True)
            (self.repository / name).write_text(text)
        self.restart()
        return folder

    def restart(self):
        self.patch.setattr(backbones, "_loaded", {})


@pytest.fixture
def cache(tmp_path, monkeypatch):
    sentence_model(tmp_path / "unused")  # skips without the extra
    return Cache(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "cls"}),
        ("config.json", {"hidden_act": "relu"}),
        ("tokenizer_config.json", {"do_lower_case": False}),
        ("sentence_bert_config.json", {"max_seq_length": 8}),
        ("config_sentence_transformers.json", {"prompts": {"a": "fee "}, "default_prompt_name": "a"}),
        ("preprocessor_config.json", {"image_mean": [0, 0, 0]}),
    ],
)
def test_a_changed_config_is_refused_and_named(name, change, tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "first", configs=MEAN))
    model = GMAT.from_bytes(GMAT().fit(TEXTS).to_bytes())
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "changed", configs=MEAN | {name: change}))
    with pytest.raises(BackboneError, match=f"They differ in {name}\\. Set") as raised:
        model.assign(TEXTS)
    assert raised.value.code == "backbone_mismatch"


def test_a_config_saved_again_is_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "first"))
    model = GMAT().fit(TEXTS)
    expected, again = model.embed(TEXTS), {"config.json": {"transformers_version": "9"}}
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "again", configs=again))
    np.testing.assert_allclose(model.embed(TEXTS), expected, atol=1e-6)


def test_weights_left_out_of_the_file_are_not_made_up(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path))
    weights = load_file(tmp_path / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if ".key." not in name}
    save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(BackboneError, match="lack 2 of its weights"):
        GMAT().fit(TEXTS)


@pytest.mark.parametrize("listed", [True, False])
def test_a_partly_cached_model_is_not_taken_for_whole(cache, listed):
    (cache.hold(FIRST, CLS, listed=listed) / "1_Pooling" / "config.json").unlink()
    with pytest.raises(BackboneError, match="may lack files"):
        GMAT().fit(TEXTS)


def test_what_release_0_1_0_cached_serves_its_models_without_the_hub(cache):
    folder = cache.hold(FIRST, MEAN, listed=False)
    fingerprint = backbones._legacy_fingerprint(pretrained.digests(folder))
    backbone = backbones.Backbone(kind="text", name="maker/tiny", fingerprint=fingerprint)
    assert backbone.load(Path) == folder
    with pytest.raises(BackboneError, match="their weights or tokenizer"):
        replace(backbone, fingerprint="0" * 64).load(Path)


def test_a_version_keeps_its_revision_when_the_hub_moves_on(cache):
    first = cache.hold(FIRST, MEAN)
    model = GMAT.from_bytes(GMAT().fit(TEXTS).to_bytes())
    expected = model.embed(TEXTS)
    cache.hold(SECOND, CLS)
    np.testing.assert_allclose(model.embed(TEXTS), expected, atol=1e-6)
    assert (model.space.backbone.revision, GMAT().fit(TEXTS).space.backbone.revision) == (FIRST, SECOND)
    shutil.rmtree(first)
    cache.restart()
    with pytest.raises(BackboneError, match=f"hf download maker/tiny --revision {FIRST}"):
        model.embed(TEXTS)


def test_the_rest_of_a_partly_cached_model_is_fetched(tmp_path, monkeypatch):
    name = BACKBONES["text"][1]
    try:
        whole = pretrained.download(name, None)
    except (ImportError, OSError):
        missing("all-MiniLM-L6-v2")
    part = tmp_path / whole.relative_to(whole.parents[2])
    part.mkdir(parents=True)
    shutil.copytree(whole.parents[1] / "refs", part.parents[1] / "refs")
    for file in ("config.json", "model.safetensors"):  # all that `AutoModel.from_pretrained` fetches
        (part / file).symlink_to(whole / file)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    try:
        assert pretrained.download(name, None) == part
    except OSError:
        missing("Hugging Face Hub")
    assert pretrained.digests(part) == pretrained.digests(whole)
