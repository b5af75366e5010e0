"""What a table would look like as one cluster: a Gaussian copula, with its columns and their correlations.

A draw has the same skew, steps and monotone relations as the table. What else the table has is structure.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from gmat.learn.rows import Rows
from gmat.records import Array
from gmat.run import Run

MOST_FEATURES = 500  # a draw's cost is cubic in them
DRAWS = 2
MATCHINGS = 12
TESTED = 500  # rows
NEIGHBOURS = 3
AXES = 10  # beyond so many columns, distances to neighbours get no steadier


def draw(x: Array, random: np.random.Generator) -> Array:
    """Each column's own values, in an order that gives nearly the same rank correlations."""
    ranks = rankdata(x, axis=0)
    ranks = (ranks - ranks.mean(0)) / ranks.std(0).clip(1e-9)
    wanted, ordered = ranks.T @ ranks / len(x), np.sort(ranks, 0)
    noise, latent = random.normal(size=x.shape), wanted.copy()
    for _ in range(MATCHINGS):  # rounding weakens a correlation, so the latent one must be stronger
        values, vectors = np.linalg.eigh(latent)
        place = (noise @ (vectors * np.sqrt(values.clip(1e-3))) @ vectors.T).argsort(0).argsort(0)
        made = np.take_along_axis(ordered, place, 0)
        latent += wanted - made.T @ made / len(x)
    return np.take_along_axis(np.sort(x, 0), place, 0)


def lumpiness(rows: Rows, run: Run) -> float:
    """How much nearer to their neighbours the rows lie than those of a draw, roughly in standard errors."""
    random = np.random.default_rng(run.settings.seed)
    x = rows.x.double().cpu().numpy()[random.permutation(len(rows))[:TESTED]]
    x = x + rows.dither.cpu().numpy() * random.normal(size=x.shape)
    x = x[:, np.ptp(x, axis=0) > 0]
    if not x.size:
        return 0
    excess = np.mean([_reach(draw(x, random)) for _ in range(DRAWS)]) - _reach(x)
    return float(excess * math.sqrt(len(x) * min(x.shape[1], AXES)))


def _reach(x: Array) -> float:
    """The mean log of a row's distance to its nearest others."""
    return float(np.log(np.sort(cdist(x, x))[:, 1 : 1 + NEIGHBOURS].mean(1) + 1e-9).mean())
