"""A sentence model, which reads a long text in pieces."""

import threading
from collections import defaultdict
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from gmat.constants import DEFAULTS, Constants
from gmat.features.bert import RELATIVES, Bert
from gmat.features.pooling import Pooling, modules_of
from gmat.features.pretrained import load_network, read_config
from gmat.features.runtime import fastest
from gmat.features.scripts import Vocabulary

_BATCH_TOKENS = 2048
_TOKEN_CHARACTERS = 20  # more than a token has on average, so that a huge text isn't tokenised in vain
_PROMPTS = ("clustering", "Clustering")  # a model's names for the prompt that suits gmat's task
_PROBES = [  # on which a faster runtime must agree with the network
    "ok",
    "Why was my card charged twice?",
    "ERROR 0x80070057 at /var/log/app.py:112, id=9f3c",
    "Die Lieferung ist beschädigt. 我的快递在哪里",
    "The pump ran hot all night, so we shut it down and sent for a new bearing. " * 4,
]


class SentenceModel:
    """Texts to vectors. It may be called from many threads."""

    def __init__(
        self,
        folder: Path,
        pooling: Pooling,
        settings: Any,
        *,
        prompt: str = "",
        width: int | None = None,
        exact: bool = False,
    ) -> None:
        from transformers import AutoTokenizer

        network, self._pooling = _encoder(folder), pooling
        self._prompt, self._lower, self._width = prompt, settings.get("do_lower_case"), width
        self._tokenizer = tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._tokenizing = threading.Lock()  # a call may change the tokenizer's own settings
        self.vocabulary = Vocabulary(tokenizer)
        positions = getattr(network.config, "max_position_embeddings", -1)
        self._longest = settings.get("max_seq_length") or min(
            tokenizer.model_max_length, positions if positions > 0 else tokenizer.model_max_length
        )
        # Each piece is framed as a whole text is: special tokens and the prompt before it, and more after.
        probe = tokenizer("a", return_special_tokens_mask=True)
        self._closing = probe.input_ids[len(probe.input_ids) - probe.special_tokens_mask[::-1].index(0) :]
        self._opening = self._tokens([""])[0]
        self._states = fastest(
            _States(network),
            [torch.tensor(pieces[:1]) for pieces in self._pieces(_PROBES, DEFAULTS)],
            rewritten=Bert(network) if network.config.model_type in RELATIVES else None,
            exact=exact,
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        """As sentence-transformers does, with the model's default prompt, or else that for clustering."""
        modules = modules_of(folder) or [("Transformer", folder), *_lone_pooling(folder)]
        (kind, network), config = modules[0], read_config(folder / "config_sentence_transformers.json")
        settings, prompts = _settings(network), config.get("prompts") or {}
        if kind != "Transformer" or "message" in settings.get("modality_config", {}):
            raise ValueError(f"gmat can't run its first module ({kind}), or the chat template that it needs.")
        names = [name for name in (config.get("default_prompt_name"), *_PROMPTS) if name in prompts]
        model = cls(
            network,
            Pooling.read(modules[1:]) if modules[1:] else _bare_pooling(folder),
            settings,
            prompt=prompts[names[0]] if names else "",
            width=config.get("truncate_dim"),
        )
        if len(model._tokenizer) <= len(model._tokenizer.all_special_ids):
            raise ValueError("it lacks its tokenizer's files.")
        return model

    @classmethod
    def read_legacy(cls, folder: Path) -> Self:
        """As release 0.1.0 did, which knew two ways to pool, no further module and no prompt."""
        by_first_token = read_config(folder / "1_Pooling" / "config.json").get("pooling_mode_cls_token")
        longest = read_config(folder / "sentence_bert_config.json").get("max_seq_length")
        pooling = Pooling(modes=("cls" if by_first_token else "mean",))
        return cls(folder, pooling, {"max_seq_length": longest}, exact=True)

    def __call__(self, texts: list[str], constants: Constants) -> Tensor:
        """Texts x width: the mean of each text's pieces, by their length."""
        owners: dict[tuple[int, ...], list[int]] = defaultdict(list)  # a notice that many share is read once
        for row, pieces in enumerate(self._pieces(texts, constants)):
            for piece in pieces[: constants.piece_limit]:
                owners[tuple(piece)].append(row)
        rows, parts, frame = [], [], len(self._opening) + len(self._closing)
        # Batches of one length need no padding, so none is computed and none can leak into a vector.
        for length, alike in groupby(sorted(owners, key=len), len):
            while batch := list(islice(alike, max(1, _BATCH_TOKENS // length))):
                states = self._states(torch.tensor(batch))
                pooled = self._pooling(states, len(self._opening) if self._prompt else 0)[:, : self._width]
                weighed = torch.nn.functional.normalize(pooled) * max(1, length - frame)
                parts.append(
                    weighed.repeat_interleave(torch.tensor([len(owners[each]) for each in batch]), 0)
                )
                rows += [row for each in batch for row in owners[each]]
        vectors = torch.cat(parts)
        return vectors.new_zeros(len(texts), vectors.shape[1]).index_add_(0, torch.tensor(rows), vectors)

    def reach(self, constants: Constants) -> int:
        """The tokens that are read of a text, besides the frame of each piece."""
        return self._room(constants) * constants.piece_limit

    def is_cut(self, text: str, constants: Constants) -> bool:
        if len(text.encode(errors="replace")) < self.reach(constants) // 2:  # too short to need counting
            return False
        return (
            len(text) > self._characters(constants)
            or len(self._pieces([text], constants)[0]) > constants.piece_limit
        )

    def part_read(self, text: str, constants: Constants) -> str:
        """The text, or about as much of it as is read."""
        text = text[: self._characters(constants)]
        kept = len(text) * self.reach(constants) // max(1, len(self._tokens([text])[0]) - len(self._opening))
        return text[-kept:] if self._tokenizer.truncation_side == "left" else text[:kept]

    def _pieces(self, texts: list[str], constants: Constants) -> list[list[list[int]]]:
        """Per text, the tokens of each piece. The first is all that the model's makers would read."""
        room, start, found = self._room(constants), len(self._opening), []
        for tokens in self._tokens([text[: self._characters(constants)] for text in texts]):
            body = tokens[start:]
            if self._tokenizer.truncation_side == "left" and len(body) > self.reach(constants):
                body = body[-self.reach(constants) :] + body[:1]  # the last only shows that it is cut
            first = tokens[:start] + body[:room] + self._closing
            later = [
                self._opening + body[at : at + room] + self._closing for at in range(room, len(body), room)
            ]
            found.append([first or [0], *later])  # an empty text may have no token at all
        return found

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        """Each text's, after the prompt and without the closing ones."""
        texts = [(self._prompt + text).lower() if self._lower else self._prompt + text for text in texts]
        with self._tokenizing:
            rows = self._tokenizer(texts, verbose=False).input_ids
        return [row[: len(row) - len(self._closing)] for row in rows]

    def _room(self, constants: Constants) -> int:
        return max(1, self._length(constants) - len(self._opening) - len(self._closing))

    def _characters(self, constants: Constants) -> int:
        return _TOKEN_CHARACTERS * self._length(constants) * constants.piece_limit

    def _length(self, constants: Constants) -> int:
        return int(min(self._longest, constants.token_limit))


class _States(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.network(input_ids=tokens).last_hidden_state
        return states


def _settings(folder: Path) -> Any:
    """Early releases of sentence-transformers named the file after the network."""
    paths = [folder / "sentence_bert_config.json", *sorted(folder.glob("sentence_*_config.json"))]
    return next(filter(None, map(read_config, paths)), {})


def _lone_pooling(folder: Path) -> list[tuple[str, Path]]:
    """A copy made without `modules.json` may still say how to pool."""
    return [("Pooling", folder / "1_Pooling")] if (folder / "1_Pooling").is_dir() else []


def _bare_pooling(folder: Path) -> Pooling:
    """A causal network's last token is the only one that has seen the whole text."""
    config = read_config(folder / "config.json")
    is_causal = (config.get("architectures") or [""])[0].endswith("ForCausalLM") and config.get(
        "is_causal", True
    )
    return Pooling(modes=("lasttoken" if is_causal else "mean",))


def _encoder(folder: Path) -> Any:
    """The network. Of a T5, that is its encoder."""
    from transformers import AutoModelForTextEncoding

    is_t5 = read_config(folder / "config.json").get("model_type") in ("t5", "mt5", "umt5")
    return load_network(folder, AutoModelForTextEncoding if is_t5 else None)
