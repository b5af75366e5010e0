"""Whether a batch's labels agree with those that the model has learned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import binom
from torch import Tensor

from gmat.inputs.labels import show_all
from gmat.learn.doubt import STRANGE
from gmat.learn.rows import Rows, positions
from gmat.mixture.leaves import tally
from gmat.mixture.state import State
from gmat.run import Run

JUDGED_ROWS = 20_000
MOST = 0.6  # of a label's rows, or of a kind's
MANY = 0.25  # of a label's rows
BY_CHANCE = 0.001  # that a hold is bad luck, where the model mistakes `MANY` of a label's rows anyway
FEWEST = 5
ESTABLISHED = 2 * FEWEST  # samples. A label or a prototype with fewer may be a slip, and isn't defended


class Clash(NamedTuple):
    """So many of a label's rows are confidently another's."""

    label: str
    rows: int
    other: str
    mistaken: int
    of_other: int  # the batch's rows that look like `other`, whatever their label

    @property
    def is_beyond_chance(self) -> bool:
        """Classes overlap, and a batch has many labels. So most of a handful can be mistaken by chance."""
        return bool(binom.sf(self.mistaken - 1, self.rows, MANY) < BY_CHANCE)

    def __str__(self) -> str:
        return (
            f"{self.mistaken} of {self.rows} samples labelled {self.label!r} look like what was learned as "
            f"{self.other!r}."
        )


def contradiction(known: State, rows: Rows, run: Run) -> str | None:
    """The reason for a hold, if one known label is given to what is plainly another's. Lesser ones warn."""
    reason, slight = None, []
    for clash in _clashes(known, rows, run):
        most, is_new = clash.mistaken >= MOST * clash.rows, clash.label not in known.classes
        if clash.mistaken < FEWEST:
            slight += [clash.label] * (most and is_new)
        elif most and not is_new and clash.is_beyond_chance:
            reason = reason or f"{clash} The batch's labels may be swapped or wrong."
        elif most or (clash.mistaken >= MANY * clash.rows and clash.mistaken >= MOST * clash.of_other):
            run.warnings.append(f"{clash} If they are the same kind, correct their labels.")
    if slight:
        run.warnings.append(
            f"These new labels have only a few samples, which look like a known label's: {show_all(slight)}. "
            "If they are slips, correct them."
        )
    return reason


def _clashes(known: State, rows: Rows, run: Run) -> Iterator[Clash]:
    """For each label, the other one that its rows are most often taken for."""
    index = (rows.label >= 0).nonzero()[:, 0]
    if not known.classes or not len(index):
        return
    index = index[run.subset(len(index), JUDGED_ROWS)]
    squared = known.attention.squared_mahalanobis(known.space.encode(rows.x[index]))
    confidence, answer = known.label_weights(known.attention.logits(squared).softmax(1)).max(1)
    distance, given = squared.amin(1).sqrt(), tally([leaf.given for leaf in known.leaves])
    prototype = known.attention.winners(squared)[0]
    seen = confidence.new_tensor([given.get(label, 0) for label in known.classes])
    sure = (distance <= known.calibration.outlying) & (confidence > 0.5) & (seen[answer] >= ESTABLISHED)
    for code, at in positions(rows.label[index]).items():
        label = rows.names[code]
        others = answer[at][
            sure[at] & (answer[at] != (known.classes.index(label) if label in known.classes else -1))
        ]
        if not len(others):
            continue
        other = int(others.mode().values)
        taken = sure & (answer == other)
        # A new kind is always nearest to some old one. It clashes only if it is no stranger than that one.
        theirs = at[taken[at]]
        if label in known.classes or not _are_strange(known, distance[theirs], prototype[theirs]):
            yield Clash(label, len(at), known.classes[other], len(theirs), int(taken.sum()))


def _are_strange(known: State, distance: Tensor, prototype: Tensor) -> bool:
    """Beside those prototypes' own samples. A varied kind's all lie further out than a uniform kind's."""
    own = known.calibration.weighted(dict.fromkeys(known.families.keys() - set(prototype.tolist()), 0))
    familiar = own if own.rows >= ESTABLISHED else known.calibration
    return bool(np.median(familiar.percentile(distance.cpu().numpy())) > STRANGE)
