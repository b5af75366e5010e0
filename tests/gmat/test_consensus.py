"""Several searches of a small batch, and what they agree on."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import adjusted_rand_score

from gmat import GMAT, Settings
from gmat.learn.consensus import consensus
from gmat.run import Run

TRUTH = torch.arange(120) // 30


def agreed(searches, most=100):
    """The consensus, and how many of the searches it asked for."""
    left = list(searches)
    found = consensus(lambda: left.pop(0), len(searches[0]), most, Run(Settings(), "cpu"))
    return found, len(searches) - len(left)


def test_what_only_a_minority_of_the_searches_finds_is_dropped():
    merged, split = TRUTH.clamp(min=1), TRUTH.where(torch.arange(120) >= 15, 4)
    found, _ = agreed([merged, split, TRUTH.clamp(max=2), TRUTH, 3 - TRUTH])
    assert adjusted_rand_score(TRUTH, found) == 1


def test_rows_that_wander_join_the_cluster_that_had_them_most():
    searches = [TRUTH.index_fill(0, torch.arange(4), home) for home in (1, 2, 3, 0, 0)]
    assert torch.equal(agreed(searches)[0].bincount(), torch.tensor([30] * 4))


def test_a_small_cluster_that_every_search_finds_stays():
    small = TRUTH.index_fill(0, torch.arange(6), 4)
    found, _ = agreed([small.where(small != 1, 2), small, small, small, small])
    assert adjusted_rand_score(small, found) == 1


def test_the_consensus_keeps_to_the_limit_on_prototypes():
    pairs = [TRUTH // 2, TRUTH % 2, (TRUTH + 1) % 4 // 2, TRUTH // 2, TRUTH % 2]
    assert len(agreed(pairs)[0].unique()) == 4
    assert len(agreed(pairs, most=2)[0].unique()) <= 2


def test_a_clear_or_a_large_batch_is_not_searched_on():
    assert agreed([TRUTH, 3 - TRUTH, TRUTH, TRUTH, TRUTH])[1] == 2
    assert agreed([TRUTH.repeat(20)] * 5)[1] == 1


def test_the_borders_between_kinds_of_ratings_do_not_settle_on_one_columns_step():
    random = np.random.default_rng(50)
    kind = random.integers(5, size=1200)
    liking = 1.2 * random.normal(size=(5, 12))[kind] + 3 + 0.9 * random.normal(size=(1200, 12))
    ratings = pd.DataFrame(liking.round().clip(1, 5)).add_prefix("question ")
    assert adjusted_rand_score(kind, GMAT().fit(ratings).predict(ratings)) > 0.82
