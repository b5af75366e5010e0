"""Text, as a frozen sentence model embeds it."""

import threading
from pathlib import Path

import numpy as np
import torch

from gmat.constants import Constants
from gmat.features.backbones import BackboneSpace, Embed, load_network, read_config
from gmat.features.base import Comparison
from gmat.features.words import WORD
from gmat.inputs import Samples
from gmat.records import FINDINGS, Features, Finding

_BATCH_TOKENS = 2048
_LEAST_SCORE = 0.25
_MOST_WORDS = 24  # that an explanation tries leaving out


class TextSpace(BackboneSpace):
    name = kind = "text"

    @staticmethod
    def build(folder: Path) -> Embed:
        from transformers import AutoTokenizer

        network, tokenizer = (
            load_network(folder),
            AutoTokenizer.from_pretrained(folder, trust_remote_code=False),
        )
        longest = (
            read_config(folder / "sentence_bert_config.json").get("max_seq_length")
            or tokenizer.model_max_length
        )
        by_first_token = read_config(folder / "1_Pooling" / "config.json").get("pooling_mode_cls_token")
        tokenizing = threading.Lock()  # a call changes the tokenizer's own truncation setting

        def embed(texts: list[str], constants: Constants) -> torch.Tensor:
            length = min(longest, constants.token_limit)
            with tokenizing:
                tokens = tokenizer(
                    [text[: 20 * length] for text in texts], truncation=True, max_length=length
                ).input_ids
            # Batches of one length need no padding, so none is computed and none can leak into a vector.
            lengths = torch.tensor([len(row) for row in tokens])
            vectors = torch.empty(len(texts), network.config.hidden_size)
            for count in lengths.unique().tolist():
                for rows in (lengths == count).nonzero()[:, 0].split(_BATCH_TOKENS // count):
                    states = network(
                        input_ids=torch.tensor([tokens[row] for row in rows.tolist()])
                    ).last_hidden_state
                    vectors[rows] = states[:, 0] if by_first_token else states.mean(dim=1)
            return vectors

        return embed

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """Each word by what leaving it out does: the text fits its prototype better, or worse."""
        text: str = sample.data[0]
        words = list(dict.fromkeys(WORD.findall(text)))[:_MOST_WORDS]

        def without(word: str) -> str:
            return WORD.sub(lambda match: "" if match[0] == word else match[0], text)

        vectors = np.vstack([comparison.value, self.embed([without(word) for word in words])])
        # Cosines to what the prototype expects. The spread turns a change in them into a score.
        likeness = vectors @ comparison.expected / np.linalg.norm(comparison.expected).clip(1e-12)
        gains = (likeness[0] - likeness[1:]) / np.sqrt(np.mean(comparison.spread**2))

        def strongest(sign: int, verdict: str) -> list[Finding]:
            ranked = sorted(zip((sign * gains).tolist(), words, strict=True), reverse=True)[:FINDINGS]
            return [
                Finding(name=word, value=word, expected=None, score=score, text=f'"{word}" {verdict}')
                for score, word in ranked
                if score > _LEAST_SCORE
            ]

        return Features(
            deviating=strongest(-1, "doesn't fit this prototype"),
            deciding=strongest(1, "points to this prototype"),
        )
