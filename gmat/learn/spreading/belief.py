"""What the few labels say of every row: Gaussian-process regression on one-hot labels.

It was chosen over plain label propagation because it is sharper at the borders, and because leaving a label
out (to doubt it) or adding one (to value a query) has a closed form.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gmat.learn.rows import positions
from gmat.learn.spreading.survey import Survey
from gmat.run import Run

MOST_EXAMPLES = 2000  # the cost is cubic in them
RIDGE = 0.1
SHARPNESS = 8.0  # turns scores into probabilities
ERROR_RATE = 0.01  # of the oracle, before any evidence
LOCAL = 0.3  # the width within which another sample's label vouches for a row's
WITNESSES = 2  # it takes this many like samples to contradict a label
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
        """Rows like those called not relevant. One such answer on a prototype's fringe condemns nothing."""
        survey, column = self.survey, len(self.survey.remainder.names)
        refused, radius = self.examples[self.answers == column], survey.latent.radius
        group = 2 * survey.family + survey.strange  # a prototype's strange rows are no part of it
        tainted = torch.zeros(2 * len(self.held), dtype=torch.bool)
        for number, at in positions(group[refused]).items():
            tainted[number] = len(at) > 1 or radius[refused[at[0]]] <= radius[group == number].median()
        return tainted[group] & (self.scores.argmax(1) == column)

    @cached_property
    def held(self) -> Tensor:
        """Prototypes x labels: which labels were given to a prototype's rows."""
        return holdings(self.survey, self.survey.label >= 0)

    @cached_property
    def labels(self) -> Tensor:
        """Each row's likeliest label. It is -1 throughout a prototype that has been given none."""
        survey, family = self.survey, self.survey.family
        trusted = survey.given & (_discount(survey, self.doubt) <= 0.5)
        if not len(self.classes):
            return survey.label
        count = len(self.held)
        pairs = family[:, None] * count + family[survey.latent.near]
        edges = pairs.flatten().bincount(minlength=count**2).view(count, count)
        touching = (edges > TOUCHING * edges.sum(1, keepdim=True)) | torch.eye(count, dtype=torch.bool)
        allowed = touching.float() @ self.held.float() > 0
        guess = self.scores[:, :-1].where(allowed[family], -torch.inf).argmax(1)
        # What the leaves remember gives way only to a label that the pool has in the same prototype.
        # A prototype's own label gives way to none.
        taught = survey.remainder.taught
        remembers = (taught.sum(1) > 0)[survey.leaf]
        fresh = holdings(survey, trusted)[family, guess]
        guess = guess.where((fresh & ~survey.spoken_for) | ~remembers, taught.argmax(1)[survey.leaf])
        guess = guess.where(self.held.any(1)[family] & ~self.off_task, -1)
        return survey.label.where(trusted, guess)


def holdings(survey: Survey, rows: Tensor) -> Tensor:
    held = torch.zeros(len(survey.known.families), len(survey.remainder.names), dtype=torch.bool)
    held[survey.family[rows], survey.label[rows]] = True
    return held


def believe(survey: Survey, run: Run) -> Belief:
    columns = len(survey.remainder.names) + 1
    # A lone outlier that is not relevant says nothing of the prototype that happens to be nearest.
    answer = survey.label.where(~survey.padded(survey.pool.irrelevant) | survey.scattered, columns - 1)
    examples = _examples(survey, answer, run)
    targets = one_hot(answer[examples], columns).double()
    kernel = survey.kernel(examples, examples).double()
    judged = (survey.given & ~survey.padded(survey.pool.kept)).nonzero()[:, 0]
    doubt, suggested = torch.zeros(len(answer)), answer.clone()
    for last in (False, False, True):
        ridge = RIDGE / (1 - _discount(survey, doubt)[examples]).clamp_min(0.01)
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


def _discount(survey: Survey, doubt: Tensor) -> Tensor:
    """The doubt, except where it would leave nothing of a label: that may be a new class."""
    return doubt.where(torch.isin(survey.label, survey.label[doubt <= 0.5]), 0)


def _examples(survey: Survey, answer: Tensor, run: Run) -> Tensor:
    """The answered rows in ascending order; if they are too many, some of each label in each leaf."""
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
    """How likely each row's label is a slip, given the other labels, and the label that they suggest."""
    itself, answers = rows[:, None] == examples, answer[examples]
    scores = survey.kernel(rows, examples).double() @ weights
    scores[itself.any(1)] = others[itself.nonzero()[:, 1]]
    # The scores don't tell a rival label from a far-fetched one, since both are near 0. Distances do.
    likeness = survey.likeness(rows, examples, LOCAL).where(~itself, 0).double()
    support = torch.full_like(scores, 1e-30).index_add_(1, answers, likeness)
    classes = survey.label[survey.label >= 0].unique()
    probability = (SHARPNESS * scores + support.log())[:, classes].softmax(1)
    suggested, own = classes[probability.argmax(1)], probability[classes == answer[rows, None]]
    slip = ERROR_RATE / max(len(classes) - 1, 1) * (1 - own)
    like = (survey.kin[rows, None] == survey.kin[examples]) | (survey.squared(rows, examples) < 2)
    witnesses = (like & ~itself & (answers == suggested[:, None])).sum(1)
    doubt = slip / (slip + (1 - ERROR_RATE) * own)
    return doubt.where((witnesses >= WITNESSES) & (suggested != answer[rows]), 0).float(), suggested
