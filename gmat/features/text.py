"""Text, as a frozen sentence model embeds it."""

from pathlib import Path

from gmat.features import occlusion
from gmat.features.backbones import BackboneSpace
from gmat.features.base import Comparison
from gmat.features.sentences import SentenceModel
from gmat.inputs import Samples
from gmat.inputs.conforming import BACKBONES
from gmat.records import Features, Mark

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_JUDGED = 2000  # characters of a text, that tell its language


class TextSpace(BackboneSpace):
    name = kind = "text"

    @staticmethod
    def build(folder: Path) -> SentenceModel:
        return SentenceModel.read(folder)

    @classmethod
    def build_legacy(cls, folder: Path) -> SentenceModel:
        return SentenceModel.read_legacy(folder)

    @property
    def sentences(self) -> "TextSpace":
        return self

    def texts(self, samples: Samples) -> list[str]:
        return list(samples.data)

    def marks(self, samples: Samples) -> dict[int, tuple[Mark, ...]]:
        model: SentenceModel = self.loaded
        found: dict[int, tuple[Mark, ...]] = {}
        for row, text in enumerate(samples.data):
            if model.is_cut(text, self.constants):
                reach = model.reach(self.constants)
                found[row] = (
                    Mark(type="cut", text=f"the text is cut short: only {reach:,} tokens are read"),
                )
            if not model.vocabulary.can_read(text[:_JUDGED]):
                found[row] = (*found.get(row, ()), _unreadable(model))
        return found

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        if self.backbone.is_legacy:
            return occlusion.explain_legacy(sample.data[0], comparison, self.embed)
        return occlusion.explain(
            self.loaded.part_read(sample.data[0], self.constants), comparison, self.embed
        )


def _unreadable(model: SentenceModel) -> Mark:
    other = (
        "one that can" if model.vocabulary.is_multilingual else f"a multilingual one, such as {MULTILINGUAL},"
    )
    return Mark(
        type="unreadable",
        text="the pretrained model can't read the text's script or language. "
        f"Set {BACKBONES['text'][0]} to {other} and train again",
    )
