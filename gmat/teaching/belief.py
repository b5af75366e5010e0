"""What the few labels say of every row: Gaussian-process regression on one-hot labels.

It was chosen over plain label propagation because it is sharper at the borders, and because leaving a label
out (to doubt it) or adding one (to value a query) has a closed form.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gmat.rows import positions
from gmat.run import Run
from gmat.teaching.survey import Survey

MOST_EXAMPLES = 2000  # the cost is cubic in them
RIDGE = 0.1
SHARPNESS = 8.0  # turns scores into probabilities
ERROR_RATE = 0.05  # of the oracle, before any evidence
WITNESSES = 1.2  # it takes more than one like sample to contradict a label
TOUCHING = 0.02  # the share of a prototype's neighbours that must lie in another for labels to cross


@dataclass(frozen=True, kw_only=True, eq=False)
class Belief:
    """The scores' columns are the survey's labels, and then "not relevant"."""

    survey: Survey
    examples: Tensor  # the rows that it was fitted on
    answers: Tensor  # their columns
    inverse: Tensor  # of their kernel matrix, with the ridge
    scores: Tensor  # rows x columns: near 1 for a row's label, and near 0 for the others
    doubt: Tensor  # per row: the probability that its given label is wrong
    suggested: Tensor  # per row: the label that the other rows give it

    @cached_property
    def classes(self) -> Tensor:
        """The labels that some row has."""
        return self.survey.label[self.survey.label >= 0].unique()

    @cached_property
    def probabilities(self) -> Tensor:
        """Rows x `classes`."""
        return (SHARPNESS * self.scores[:, self.classes]).softmax(1)

    @cached_property
    def off_task(self) -> Tensor:
        return (
            self.scores[:, -1] > self.scores[:, :-1].clamp_min(0.5).amax(1)
            if self.classes.numel()
            else self.scores[:, -1] > 0.5
        )

    @cached_property
    def held(self) -> Tensor:
        """Prototypes x labels: which labels were given to a prototype's rows."""
        return holdings(self.survey, self.survey.label >= 0)

    @cached_property
    def overruled(self) -> Tensor:
        """Doubted labels, except where that would leave nothing of a label: it may be a new class."""
        label, doubted = self.survey.label, self.doubt > 0.5
        return doubted & torch.isin(label, label[~doubted])

    @cached_property
    def labels(self) -> Tensor:
        """Each row's likeliest label. It is -1 throughout a prototype that has been given none."""
        survey, family = self.survey, self.survey.family
        if not len(self.classes):
            return survey.label
        count = len(self.held)
        pairs = family[:, None] * count + family[survey.latent.near]
        edges = pairs.flatten().bincount(minlength=count**2).view(count, count)
        touching = (edges > TOUCHING * edges.sum(1, keepdim=True)) | torch.eye(count, dtype=torch.bool)
        allowed = touching.float() @ self.held.float() > 0
        guess = self.scores[:, :-1].where(allowed[family], -torch.inf).argmax(1)
        # What the leaves remember gives way only to a label that the pool has in the same prototype.
        taught = survey.memory.taught
        remembers = (taught.sum(1) > 0)[survey.leaf]
        fresh = holdings(survey, survey.real & (survey.label >= 0) & ~self.overruled)[family, guess]
        guess = guess.where(fresh | ~remembers, taught.argmax(1)[survey.leaf])
        guess = guess.where(self.held.any(1)[family] & ~self.off_task, -1)
        return survey.label.where(survey.real & (survey.label >= 0) & ~self.overruled, guess)


def holdings(survey: Survey, rows: Tensor) -> Tensor:
    held = torch.zeros(len(survey.known.families), len(survey.memory.names), dtype=torch.bool)
    held[survey.family[rows], survey.label[rows]] = True
    return held


def believe(survey: Survey, run: Run) -> Belief:
    columns = len(survey.memory.names) + 1
    # A lone outlier that is not relevant says nothing of the prototype that happens to be nearest.
    answer = survey.label.where(~survey.padded(survey.pool.irrelevant) | survey.scattered, columns - 1)
    examples = _examples(survey, answer, run)
    targets = one_hot(answer[examples], columns).double()
    kernel = survey.kernel(examples, examples).double()
    judged = (survey.real & (survey.label >= 0)).nonzero()[:, 0]
    doubt, suggested = torch.zeros(len(answer)), answer.clone()
    for last in (False, False, True):
        ridge = RIDGE / (1 - doubt[examples]).clamp_min(0.01)
        inverse = torch.linalg.inv(kernel + ridge.diag())
        weights = inverse @ targets
        if last:
            break
        others = targets - weights / inverse.diag()[:, None]  # each example's scores with itself left out
        for rows in judged.split(4096) if len(judged) else ():
            doubt[rows], suggested[rows] = _judge(survey, rows, examples, answer, weights, others)
        run.tick()
    blocks = torch.arange(len(answer)).split(2048)
    scores = torch.cat([survey.kernel(rows, examples) @ weights.float() for rows in blocks])
    return Belief(
        survey=survey,
        examples=examples,
        answers=answer[examples],
        inverse=inverse,
        scores=scores,
        doubt=doubt,
        suggested=suggested,
    )


def _examples(survey: Survey, answer: Tensor, run: Run) -> Tensor:
    """The answered rows in ascending order; if they are too many, equally many of each label in each leaf."""
    rows = (answer >= 0).nonzero()[:, 0]
    if len(rows) <= MOST_EXAMPLES:
        return rows
    rows = rows[run.subset(len(rows), len(rows))]
    turn = torch.empty(len(rows))
    for at in positions(survey.leaf[rows] * (answer.max() + 1) + answer[rows]).values():
        # By the root of their number, so that a few wrong labels remain few.
        turn[at] = torch.arange(len(at)) / len(at) ** 0.5
    return rows[turn.argsort(stable=True)[:MOST_EXAMPLES]].sort().values


def _judge(
    survey: Survey, rows: Tensor, examples: Tensor, answer: Tensor, weights: Tensor, others: Tensor
) -> tuple[Tensor, Tensor]:
    """How likely each row's label is to be a slip, given the other labels, and the label that they suggest."""
    kernel = survey.kernel(rows, examples)
    itself = rows[:, None] == examples
    scores = kernel.double() @ weights
    scores[itself.any(1)] = others[itself.nonzero()[:, 1]]
    classes = survey.label[survey.label >= 0].unique()
    probability = (SHARPNESS * scores[:, classes]).softmax(1)
    suggested = classes[probability.argmax(1)]
    own = probability[classes == answer[rows, None]]
    slip = ERROR_RATE / max(len(classes) - 1, 1) * (1 - own)
    witnesses = kernel.where((answer[examples] == suggested[:, None]) & ~itself, 0).sum(1)
    doubt = slip / (slip + (1 - ERROR_RATE) * own)
    return doubt.where(witnesses >= WITNESSES, 0).float(), suggested
