"""What answering some samples will take, foreseen before any is scored.

The rates are those of one core with the default pretrained models, to within a factor of a few.
"""

from typing import NamedTuple

import numpy as np

from gmat.features.occlusion import MOST_WORDS
from gmat.inference.judging import Judge
from gmat.inputs import Samples

# Seconds for each
PRODUCT, ENTRY = 3e-11, 2e-8  # multiplication in a matrix product; feature or weight
MARGINAL, SQUARED_RANK = 1e-6, 2e-8  # leaf of a row with gaps; and for a wide leaf, each pair of its axes
COMPARED, EXPLANATION = 1e-7, 2e-4  # feature of each leaf that a row is compared with; row
CHARACTER = 5e-5  # that a sentence model reads
PIXEL, PHOTO_PIXELS = 3e-6, 224**2  # that a photo model reads, and how many for a photo as a whole

TOKEN, WORD = 4, 6  # characters


class Effort(NamedTuple):
    seconds: float
    marks: int  # on dead sensors


def effort(judge: Judge, samples: Samples, *, explaining: bool) -> Effort:
    """For conformed samples."""
    scorer, space = judge.scorer, judge.known.space.fixed
    leaves, rank, width = scorer.factors.shape
    each = PRODUCT * scorer.panels.size + ENTRY * (leaves + space.width)
    if explaining:
        each += EXPLANATION + COMPARED * width * leaves / len(scorer.ids)
    if samples.kind == "image" and space.spec.backbone:
        each += PIXEL * (PHOTO_PIXELS + bool(judge.known.banks) * (space.spec.photo_side or 0) ** 2)
    seconds, marks = each * len(samples), 0
    if samples.kind == "table":
        gappy = np.zeros(len(samples), bool)
        for column in space.spec.used_columns:
            cells = samples.data.columns[column.name]
            blank = np.isnan(cells) if cells.dtype.kind == "f" else np.equal(cells, np.array(None))
            gappy |= blank & (column.type != "text")
            marks += int(blank.sum()) if column.name in judge.known.unbroken else 0
        marginal = MARGINAL + (0 if judge.known.space.narrow else SQUARED_RANK * rank**2)
        seconds += marginal * leaves * int(gappy.sum())
    if texts := space.texts(samples):
        most = TOKEN * space.constants.token_limit * space.constants.piece_limit
        read = np.minimum([len(text) for text in texts], most)
        # An explanation reads the text again by passages, and then one of them without each of its words.
        tried = read + np.minimum(read, WORD * MOST_WORDS) ** 2 / WORD if explaining else 0
        seconds += CHARACTER * float((read + tried).sum())
    return Effort(seconds, marks)
