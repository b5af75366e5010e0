"""The fast forms of a pretrained network, against the network itself."""

import logging
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch import nn

from gmat import GMAT
from gmat.errors import BackboneError
from gmat.features import backbones, runtime
from gmat.features.bert import RELATIVES, Bert
from tests.harness.processes import missing
from tests.harness.sentences import TINY, sentence_model

X = torch.linspace(-1, 1, 64).view(4, 16)
rounding = pytest.mark.skipif(not runtime.short_type(), reason="needs a processor with quick 16-bit products")


@pytest.fixture(autouse=True)
def extra():
    if find_spec("transformers") is None:
        missing("transformers")


def layer(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(16, 16))


@torch.inference_mode()
def error(network, **options):
    return (runtime.fastest(network, [X], **options)(X) - network(X)).abs().max()


@pytest.mark.parametrize("family", RELATIVES)
def test_the_short_encoder_is_the_networks_own(family):
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    sizes = TINY | {"num_hidden_layers": 2, "vocab_size": 20, "intermediate_size": 24}
    network = AutoModel.from_config(AutoConfig.for_model(family, initializer_range=0.5, **sizes)).eval()
    tokens = torch.randint(3, 20, (3, 7))
    torch.testing.assert_close(Bert(network)(tokens), network(input_ids=tokens).last_hidden_state)


@rounding
def test_products_are_rounded_unless_that_is_ruled_out(monkeypatch):
    least = 1e-4 if runtime.short_type() == torch.bfloat16 else 1e-5  # float16 has three more bits
    assert least < error(layer()) < 1e-2
    assert error(layer(), exact=True) < 1e-6
    monkeypatch.setenv(runtime.PRECISION, "float32")
    assert error(layer()) < 1e-6


def test_a_network_that_rounding_ruins_stays_in_float32():
    network = nn.Sequential(*layer(), nn.LayerNorm(16))
    nn.init.constant_(network[0].bias, 100)
    assert error(network) < 1e-3


@pytest.mark.parametrize(
    "rewritten", [layer(seed=1), nn.Sequential(nn.Linear(3, 3))], ids=["strays", "fails"]
)
def test_a_wrong_rewriting_is_dropped(rewritten):
    assert error(layer(), rewritten=rewritten, exact=True) < 1e-6


@pytest.mark.parametrize(("variable", "value"), [(runtime.PRECISION, "int4"), (runtime.DEVICE, "cuda:99")])
def test_a_bad_choice_is_named(variable, value, tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path))
    monkeypatch.setenv(variable, value)
    with pytest.raises(BackboneError, match=f"{variable} .*{value}"):
        GMAT().fit(["card lost"])


def with_each(variable, values, monkeypatch):
    for value in values:
        monkeypatch.setenv(variable, value)
        monkeypatch.setattr(backbones, "_loaded", {})
        yield


@rounding
def test_a_model_answers_alike_in_either_precision_even_for_stock_replies(monkeypatch, caplog):
    monkeypatch.delenv("GMAT_TEXT_MODEL", raising=False)
    caplog.set_level(logging.INFO, runtime.log.name)
    things, faults = ("card", "parcel", "invoice", "password", "order"), ("lost", "late", "wrong", "missing")
    texts = ["Thanks!"] * 40 + [f"My {thing} is {fault}" for thing in things for fault in faults]
    model, answers = GMAT(), []
    for _ in with_each(runtime.PRECISION, ["float32", "auto"], monkeypatch):
        model = model if answers else model.fit(texts)
        answers.append((model.embed(texts), model.assign(texts)))
    (exact, before), (rounded, after) = answers
    assert f"runs as Bert in {runtime.short_type()}" in caplog.text
    assert (exact * rounded).sum(1).min() > 0.9999
    assert (before.prototype == after.prototype).all() and (before.is_novel == after.is_novel).all()
    np.testing.assert_allclose(after.novelty_score, before.novelty_score, atol=0.1)
    # Copies are told by their features, so those mustn't depend on what else is in the batch.
    np.testing.assert_allclose(
        np.vstack([model.embed([text]) for text in texts[39:]]), rounded[39:], atol=1e-6
    )


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_gpu_gives_the_same_vectors(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path))
    caplog.set_level(logging.INFO, runtime.log.name)
    texts = ["card lost", "fee high fee"]
    model = GMAT().fit(texts)
    here, there = (model.embed(texts) for _ in with_each(runtime.DEVICE, ["cpu", "cuda"], monkeypatch))
    assert "runs as Bert in torch.float32 on cuda" in caplog.text
    assert (here * there).sum(1).min() > 0.999
