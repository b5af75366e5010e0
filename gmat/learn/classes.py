"""Latent classes: the clusters among yes/no answers, ratings and categories, too coarse to show valleys.

Within a class the columns are independent, so independent columns are one class however few their values.
Columns that only follow a common trait would be cut into several. So the classes must also fit the rows
better than they fit a draw from the rows' `copula`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.stats import rankdata
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.learn import copula
from gmat.learn.rows import Rows
from gmat.records import Array
from gmat.run import Run

MOST_ROWS, ENOUGH_WHOLE = 3000, 100
MOSTLY_COARSE = 0.5  # of the columns
COARSE = 10  # distinct values
BINS = 4  # of equal shares, for a column with more
MOST_CLASSES = 32
STEPS, TRIAL_STEPS = 25, 5  # of EM
PRIOR = 0.5  # rows' worth of the overall shares, in each class
COST = 1  # nats that a class must gain for each of its parameters
SLIGHT = 0.04  # of what the classes before it gained. Among many rows, any dependence pays for a class
MARGIN = 3.5  # nats over a draw, per root of the classes' parameters


@dataclass(frozen=True)
class Classes:
    weights: Array  # rows x classes
    nats: float  # the log-likelihood


def latent_classes(rows: Rows, run: Run, most: int) -> Tensor:
    """Each row's class, numbered from 0. There is only one unless most columns are coarse."""
    random = np.random.default_rng(run.settings.seed)
    # A gap was filled from similar rows, which makes its column depend on the others.
    usable = rows.x[rows.whole] if rows.whole.sum() >= min(len(rows) / 2, ENOUGH_WHOLE) else rows.x
    sample = usable[torch.from_numpy(random.permutation(len(usable))[:MOST_ROWS])]
    levels, coarse = _coded(sample.cpu().numpy())
    if coarse < MOSTLY_COARSE or levels.shape[1] < 3:  # fewer columns can't tell classes from a dependence
        return torch.zeros_like(rows.label)
    found = torch.from_numpy(_fitted(levels, most, run, random)).to(run.device)
    return found[nearest(rows.x, sample, 1, run)[1][:, 0]].unique(return_inverse=True)[1]


def _coded(x: Array) -> tuple[Array, float]:
    """Rows x columns of levels from 0, and the share of those columns that is coarse.

    Two-valued features that exclude each other, as those of a category do, are one column.
    """
    graded, fine = [], 0
    choices: list[Array] = []
    for feature in x.T:
        values, level = np.unique(feature.round(4), return_inverse=True)
        if len(values) > COARSE:
            fine += np.bincount(level).max() < len(x) / 2  # amounts that are mostly 0 are a yes or no
            graded.append(rankdata(level) * BINS // (len(x) + 1))
        elif len(values) > 2:
            graded.append(level)
        elif len(values) == 2:
            on = level.nonzero()
            if (choice := next((choice for choice in choices if not choice[on].any()), None)) is None:
                choices.append(level)
            else:
                choice[on] = choice.max() + 1
    # A category's rarest values count as one.
    columns = graded + [(-np.bincount(c)).argsort().argsort()[c].clip(max=COARSE - 1) for c in choices]
    levels = [np.unique(column, return_inverse=True)[1] for column in columns]
    return np.array(levels).reshape(-1, len(x)).T, 1 - fine / max(len(columns), 1)


def _fitted(levels: Array, most: int, run: Run, random: np.random.Generator) -> Array:
    """Each row's class: as many as pay for their parameters, or one if their copula has them too."""
    parameters, fits = levels.max(0).sum() + 1, _ever_more(levels, random)
    best = one = next(fits)
    granularity = run.settings.granularity
    for more in islice(fits, min(most, MOST_CLASSES) - 1):
        ahead = len(more.weights.T) - len(best.weights.T)
        if (
            more.nats - best.nats
            > ahead * max(COST * parameters, SLIGHT * (best.nats - one.nats)) / granularity
        ):
            best = more
        elif ahead > 1:  # some patterns stand out only after two splits
            break
        run.tick()
    added = best.weights.shape[1] - 1
    for _ in range(copula.DRAWS if added else 0):
        rival = next(islice(_ever_more(copula.draw(levels, random), random), added, None))
        if best.nats - rival.nats < MARGIN * math.sqrt(added * parameters) / granularity:
            return np.zeros(len(levels), int)
    return np.asarray(best.weights.argmax(1))


def _ever_more(levels: Array, random: np.random.Generator) -> Iterator[Classes]:
    """One class, two, three and so on: each time the class is split that gains the most."""
    sizes = levels.max(0) + 1
    places = (levels + sizes.cumsum() - sizes).ravel()
    x = csr_array((np.ones(len(places)), places, np.arange(len(levels) + 1) * len(sizes)))
    best = _em(x, np.ones((len(levels), 1)), 1)
    while True:
        yield best
        trials = [_em(x, _split(x, best.weights, k, random), TRIAL_STEPS) for k in range(len(best.weights.T))]
        best = _em(x, max(trials, key=lambda trial: trial.nats).weights, STEPS)


def _split(x: csr_array, weights: Array, parent: int, random: np.random.Generator) -> Array:
    """The weights with one class cut across its principal axis."""
    own, along = weights[:, parent], random.normal(size=len(weights))
    for _ in range(8):
        along = x @ (x.T @ (own * along))
        along -= own @ along / (own.sum() + 1e-9)
        along /= np.abs(along).max() + 1e-300
    return np.column_stack([np.delete(weights, parent, 1), own * (along > 0), own * (along <= 0)])


def _em(x: csr_array, weights: Array, steps: int) -> Classes:
    """`x` has a 1 for each row's level of each column."""
    overall = x.sum(0)[:, None] / len(weights)
    for _ in range(steps):
        mass = weights.sum(0)
        shares = (x.T @ weights + PRIOR * overall) / (mass + PRIOR)
        logits = x @ np.log(shares) + np.log(mass / len(weights) + 1e-12)
        top = logits.max(1, keepdims=True)
        weights = np.exp(logits - top)
        total = weights.sum(1, keepdims=True)
        weights /= total
    return Classes(weights, float((top + np.log(total)).sum()))
