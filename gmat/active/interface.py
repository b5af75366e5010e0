"""What every strategy is given, what it returns, and the two ways to make a batch diverse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gmat.learn.spreading.belief import Belief
from gmat.learn.spreading.survey import Survey
from gmat.run import Run

SHORTLIST = 10  # times the budget
ALIKE = 0.5  # the kernel width within which two picks would teach much the same
REPRESENTED = 2500  # the most rows that typical ones are chosen among: it is quadratic


@dataclass(frozen=True, slots=True)
class Pick:
    row: int | Tensor  # a row of the survey, or the features of a generated sample
    score: float
    reason: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Situation:
    belief: Belief
    unanswered: Tensor  # the rows that may be asked about, none a copy of another
    run: Run

    @property
    def survey(self) -> Survey:
        return self.belief.survey

    @cached_property
    def candidates(self) -> Tensor:
        """The unanswered rows, less the scattered outliers and those like what was not relevant."""
        return self.unanswered[~(self.survey.scattered | self.belief.off_task)[self.unanswered]]

    @cached_property
    def features(self) -> Tensor:
        """The latent space, centred and with rows of unit length on average, as small networks want it."""
        z = self.survey.latent.z
        z = z - z[self.candidates].mean(0)
        return (z / z[self.candidates].square().sum(1).mean().sqrt().clamp_min(1)).float()

    @cached_property
    def examples(self) -> tuple[Tensor, Tensor]:
        """Labelled rows, and their labels as positions in `belief.classes`."""
        belief = self.belief
        labelled = self.survey.label[belief.examples] >= 0
        return belief.examples[labelled], torch.searchsorted(belief.classes, belief.answers[labelled])

    def name(self, column: int | Tensor) -> str:
        return repr(self.survey.remainder.names[int(self.belief.classes[column])])

    def prototype(self, row: int) -> int:
        return self.survey.known.leaves[int(self.survey.leaf[row])].owner

    def rivals(self, row: int) -> str:
        """A row's two likeliest labels, in words."""
        chance, column = self.belief.probabilities[row].topk(2)
        return f"{self.name(column[0])} ({chance[0]:.0%}) or {self.name(column[1])} ({chance[1]:.0%})"


# Returns at most as many picks as its second argument, the most useful first.
Acquire = Callable[[Situation, int], list[Pick]]


def best(
    case: Situation,
    scores: Tensor,
    budget: int,
    reason: Callable[[int, float], str],
    rows: Tensor | None = None,
) -> list[Pick]:
    """The highest score first. Each pick then lowers the standing of the rows that are like it."""
    order = scores.argsort(descending=True, stable=True)[: SHORTLIST * budget]
    rows, scores = (case.candidates if rows is None else rows)[order], scores[order]
    standing = 1 - torch.arange(len(rows)) / len(rows)
    crowding = torch.zeros(len(rows))
    picks = []
    for _ in range(min(budget, len(rows))):
        at = int((standing * (1.001 - crowding)).argmax())
        row, score = int(rows[at]), scores[at].item()
        picks.append(Pick(row, score, reason(row, score)))
        crowding = crowding.maximum(case.survey.likeness(rows[at : at + 1], rows, ALIKE)[0])
        standing[at] = -1
    return picks


def representatives(
    case: Situation, rows: Tensor, need: Tensor, taken: Tensor, budget: int
) -> list[tuple[int, float]]:
    """Greedy k-medoids: the rows most like the `need`-weighted others that `taken` doesn't serve."""
    if not len(rows):
        return []
    kept = case.run.subset(len(rows), REPRESENTED)
    rows, need = rows[kept], need[kept]
    likeness = case.survey.likeness(rows, rows, ALIKE)
    served = case.survey.likeness(rows, taken, ALIKE).amax(1) if len(taken) else torch.zeros(len(rows))
    gain = need @ (likeness - served[:, None]).clamp_min_(0)
    found = []
    for _ in range(min(budget, len(rows))):
        at = int(gain.argmax())
        found.append((int(rows[at]), max(gain[at].item(), 0) / max(need.sum().item(), 1e-9)))
        closer = (likeness[at] > served).nonzero()[:, 0]
        before, after = served[closer, None], likeness[at, closer, None]
        gain -= need[closer] @ (likeness[closer].clamp(before, after) - before)
        served[closer], gain[at] = after[:, 0], -torch.inf
    return found
