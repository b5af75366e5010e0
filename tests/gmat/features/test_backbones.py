"""Mechanics on tiny networks with seeded weights; meaning on the default sentence model."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from gmat import GMAT
from gmat.errors import BackboneError
from tests.harness.processes import missing
from tests.harness.sentences import TINY, sentence_model

TEXTS = ["card lost", "", "fee high fee", "card lost", "unknown " * 2000]


@pytest.fixture(autouse=True)
def extra():
    if find_spec("transformers") is None:
        missing("transformers")


@pytest.fixture
def texts(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "first", seed=0))
    return GMAT().fit(TEXTS)


def test_a_text_has_one_vector_whatever_comes_with_it_and_on_any_thread(texts):
    together = texts.embed(TEXTS)
    with ThreadPoolExecutor(4) as pool:
        alone = np.vstack(list(pool.map(texts.embed, [[text] for text in TEXTS] * 4)))
    np.testing.assert_allclose(alone, np.tile(together, (4, 1)), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    assert len(np.unique(together, axis=0)) == 4
    assert texts.reconstruct(TEXTS).samples.shape == together.shape
    assert len(texts.explain(TEXTS)) == len(TEXTS)


def test_a_blank_text_is_marked_and_is_not_familiar(texts):
    found = texts.assign(["card lost", "", " \n"])
    assert [[mark.type for mark in marks] for marks in found.marks] == [[], ["blank"], ["blank"]]
    assert found.is_novel.tolist() == [False, True, True] and np.isfinite(found.novelty_score).all()


def test_a_version_takes_the_same_weights_anywhere_and_refuses_others(texts, tmp_path, monkeypatch):
    expected, loaded = texts.embed(TEXTS), GMAT.from_bytes(texts.to_bytes())
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "moved", seed=0))
    np.testing.assert_allclose(loaded.embed(TEXTS), expected, atol=1e-6)
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "other", seed=1))
    with pytest.raises(BackboneError, match=r"learned with .*first.* here is .*other.*GMAT_TEXT_MODEL"):
        loaded.assign(TEXTS)


def test_a_missing_extra_or_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", str(tmp_path))
    with pytest.raises(BackboneError, match="could not be loaded"):
        GMAT().fit(TEXTS)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(BackboneError, match=r'pip install "gmat-service\[text\]"'):
        GMAT().fit(TEXTS)


@pytest.mark.parametrize("family", ["transformer", "convolutional"])
def test_photos_are_learned_through_the_backbone(family, tmp_path, monkeypatch):
    from transformers import AutoModel, Dinov2Config, ResNetConfig

    torch.manual_seed(0)
    resnet = ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])
    AutoModel.from_config(Dinov2Config(**TINY) if family == "transformer" else resnet).save_pretrained(
        tmp_path
    )
    monkeypatch.setenv("GMAT_IMAGE_MODEL", str(tmp_path))
    colours = np.tile([[200, 0, 0], [0, 0, 200]], (8, 1))[:, None, None]
    photos = (colours + np.random.default_rng(0).integers(0, 50, (16, 80, 100, 3))).astype(np.uint8)
    model = GMAT.from_bytes(GMAT().fit(photos[:12], ["red", "blue"] * 6).to_bytes())
    assert model.predict(photos[12:] / 255).tolist() == ["red", "blue"] * 2
    assert model.reconstruct(photos[:1]).samples.shape == (1, 16)
    assert len(model.explain(photos[:1])[0].weights) == 2


def test_the_default_sentence_model_knows_meanings(monkeypatch):
    monkeypatch.delenv("GMAT_TEXT_MODEL", raising=False)
    phrases = {
        "lost": ["I lost my {}", "my {} was stolen"],
        "fee": ["why is there a fee on my {}", "{} fee too high"],
    }
    pairs = [
        (p.format(x), k) for k in phrases for p in phrases[k] for x in ("card", "wallet", "phone", "pass")
    ]
    try:
        model = GMAT().fit(*zip(*pairs, strict=True))
    except BackboneError:
        missing("all-MiniLM-L6-v2")
    assert model.predict(["someone took my purse", "what was this charge for?"]).tolist() == ["lost", "fee"]
    fees = next(prototype for prototype in model.prototypes if prototype.label == "fee")
    assert model.profile(fees.id).words[0] == "fee"
    assert model.explain(["there is a fee on my card"])[0].features.deciding[0].name == "fee"
