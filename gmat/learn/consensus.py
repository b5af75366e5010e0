"""A small batch is clustered several times, and rows go together if they mostly did (Fred and Jain 2005).

Among few rows, chance decides the borderline clusters of any one search, so a refit would find others.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.cluster.hierarchy import average, fcluster
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from gmat.learn.separation import SMALLEST
from gmat.records import Array
from gmat.run import Run

SEARCHES = (5, 3)  # odd, so that no vote is tied
BUDGET = 6000  # rows, over all the searches
SAME = 0.98  # the adjusted Rand index at which a second search confirms the first


def consensus(search: Callable[[], Tensor], rows: int, most: int, run: Run) -> Tensor:
    """Each row's cluster, numbered from 0, from a `search` that draws on the run's randomness."""
    searches = next((count for count in SEARCHES if 0 < count * rows <= BUDGET), 1)
    with run.part(0, 1 / searches):
        first = search()
    found = [first.cpu().numpy()]
    while len(found) < searches:
        with run.part(len(found) / searches, (len(found) + 1) / searches), run.unreported():
            found.append(search().cpu().numpy())
        if len(found) == 2 and adjusted_rand_score(*found) >= SAME:
            return first
    if searches == 1:
        return first
    votes = np.column_stack(found)
    tree = average(pdist(votes, "hamming"))
    count = min(most, fcluster(tree, 0.5, "distance").max())
    return torch.from_numpy(_without_scraps(fcluster(tree, count, "maxclust"), votes)).to(run.device)


def _without_scraps(groups: Array, votes: Array) -> Array:
    """A few rows that went now here and now there join the cluster that they were with most often."""
    together = (votes[:, None] == votes).mean(2)
    names, sizes = np.unique(groups, return_counts=True)
    unanimous = np.array([(together[groups == name] % 1 == 0).all() for name in names])
    kept = names[(sizes >= min(SMALLEST, sizes.max())) | unanimous]
    nearest = kept[np.argmax([together[:, groups == name].mean(1) for name in kept], 0)]
    return np.unique(np.where(np.isin(groups, kept), groups, nearest), return_inverse=True)[1]
