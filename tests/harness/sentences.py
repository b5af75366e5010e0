"""Tiny sentence models with seeded weights."""

import json
from importlib.util import find_spec
from pathlib import Path

import torch

from tests.harness.processes import missing

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "lost", "fee", "high"]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def sentence_model(folder: Path, seed: int = 0, configs: dict[str, object] | None = None) -> str:
    """A BERT and its tokenizer in this folder, beside any further JSON files."""
    if find_spec("transformers") is None:
        missing("transformers")
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(seed)
    BertModel(BertConfig(vocab_size=len(WORDS), intermediate_size=16, **TINY)).save_pretrained(folder)
    BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)}).save_pretrained(folder)
    for name, config in (configs or {}).items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(json.loads(path.read_text()) | config if path.exists() else config))
    return str(folder)
