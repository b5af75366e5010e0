"""Sentence models embed as sentence-transformers does, which the library itself doesn't use."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from gmat import GMAT
from gmat.constants import DEFAULTS
from gmat.errors import BackboneError
from gmat.features.sentences import SentenceModel
from gmat.inputs.conforming import BACKBONES
from tests.harness.processes import missing
from tests.harness.sentences import WORDS, sentence_model

TEXTS = ["card lost", "fee high fee", "Lost CARD fee unknown high", "high"]
PROMPTED = {"prompts": {"a": "high fee ", "b": "card "}, "default_prompt_name": "a"}


@pytest.fixture
def made(tmp_path, monkeypatch):
    """Saves a model as its makers would, and then changes its files."""
    monkeypatch.setenv("GMAT_BACKBONE_PRECISION", "float32")
    if find_spec("sentence_transformers") is None:
        missing("sentence-transformers")
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    def make(pooling=None, layers=lambda _: [], files=None, **options):
        network, folder = modules.Transformer(sentence_model(tmp_path / "bare")), tmp_path / "model"
        chain = [network, modules.Pooling(16, **pooling or {}), *layers(modules)]
        SentenceTransformer(modules=chain, device="cpu", **options).save(str(folder), create_model_card=False)
        for name, config in (files or {}).items():
            (folder / name).write_text(json.dumps(config))
        return folder

    return make


def ours(model, texts, constants=DEFAULTS):
    with torch.inference_mode():
        return torch.nn.functional.normalize(model(texts, constants)).numpy()


def agree(folder, texts=TEXTS, **options):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(str(folder), device="cpu").encode(
        texts, normalize_embeddings=True, **options
    )
    found = ours(SentenceModel.read(folder), texts, DEFAULTS.model_copy(update={"piece_limit": 1}))
    np.testing.assert_allclose(found, theirs, atol=2e-6)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_mode_with_a_prompt(made, include_prompt):
    modes = ("lasttoken", "cls", "weightedmean", "max", "mean_sqrt_len_tokens", "mean")
    agree(made({"pooling_mode": modes, "include_prompt": include_prompt}, **PROMPTED))


@pytest.mark.parametrize(
    "pooling",
    [
        {"pooling_mode": "cls"},
        {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False},
        {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True, "pooling_mode_cls_token": True},
    ],
)
def test_old_and_new_spellings(made, pooling):
    files = {"1_Pooling/config.json": {"word_embedding_dimension": 16} | pooling}
    folder = made(files=files | {"sentence_bert_config.json": {"max_seq_length": 5, "do_lower_case": True}})
    old = [("Transformer", ""), ("Pooling", "1_Pooling")]
    modules = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in old
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    tokenizer = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer | {"do_lower_case": False}))
    agree(folder)


def test_layers_after_pooling_and_a_shortened_vector(made):
    def layers(modules):
        return [
            modules.Dense(16, 12),
            modules.Normalize(),
            modules.Dense(
                12, 10, bias=False, activation_function=torch.nn.PReLU(init=0.7), use_residual=True
            ),
            modules.Dropout(),
            modules.LayerNorm(10),
        ]

    agree(made(layers=layers, truncate_dim=8))


def test_without_a_default_prompt_that_for_clustering_is_used(made):
    agree(made(prompts={"query": "card ", "clustering": "fee "}), prompt_name="clustering")


@pytest.mark.parametrize("family", ["causal", "t5"])
def test_bare_networks_of_other_families(made, family, tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM, T5Config, T5EncoderModel

    sentence_model(tmp_path)
    sizes = {"vocab_size": len(WORDS), "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = (
        LlamaForCausalLM(LlamaConfig(intermediate_size=16, **sizes))
        if family == "causal"
        else T5EncoderModel(T5Config(vocab_size=len(WORDS), d_model=16, d_ff=16, num_layers=1, num_heads=2))
    )
    network.save_pretrained(tmp_path)
    agree(tmp_path)


def test_the_default_model(made):
    from gmat.features.pretrained import download

    try:
        folder = download(BACKBONES["text"][1], None)
    except OSError:
        missing("all-MiniLM-L6-v2")
    agree(folder, ["My card hasn't arrived.", "", "Gebühr zu hoch", "Where is my refund? " * 70])


def test_a_model_of_release_0_1_0_keeps_the_mean_that_it_was_learned_with(made, tmp_path):
    folder = made({"pooling_mode": "cls"}, lambda modules: [modules.Dense(16, 4)], **PROMPTED)
    mean = ours(SentenceModel.read(tmp_path / "bare"), TEXTS)
    np.testing.assert_allclose(ours(SentenceModel.read_legacy(folder), TEXTS), mean, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", '"sentence_transformers.', '"custom_st.', "code of its own"),
        ("modules.json", '.Dense"', '.LSTM"', r"can't run its modules after the network \(Pooling, LSTM\)"),
        ("modules.json", '"2_Dense"', '"../2_Dense"', "isn't named like"),
        ("2_Dense/config.json", "torch.nn.modules.activation.Tanh", "mine.Tanh", "code of its own"),
        ("1_Pooling/config.json", '"mean"', '"median"', "pooling mode 'median'"),
    ],
)
def test_what_cannot_be_run_as_its_makers_do_is_refused(made, file, old, new, message, monkeypatch):
    folder = made(layers=lambda modules: [modules.Dense(16, 4)])
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    monkeypatch.setenv("GMAT_TEXT_MODEL", str(folder))
    with pytest.raises(BackboneError, match=message):
        GMAT().fit(TEXTS)


@pytest.mark.parametrize("name", ["tokenizer.json", "1_Pooling/config.json", "2_Dense/model.safetensors"])
def test_a_folder_that_lacks_a_file_is_refused(made, name, monkeypatch):
    folder = made(layers=lambda modules: [modules.Dense(16, 4)])
    torch.save(load_file(folder / "2_Dense/model.safetensors"), folder / "2_Dense/pytorch_model.bin")
    (folder / name).unlink()
    monkeypatch.setenv("GMAT_TEXT_MODEL", str(folder))
    with pytest.raises(BackboneError, match="it lacks"):
        GMAT().fit(TEXTS)
