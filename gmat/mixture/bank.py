"""The normal patches of one surface, which a photo's patches are compared with.

After PatchCore (Roth et al., 2022), with three changes. Distances are Mahalanobis, under the covariance of
all the surface's patches. An entry is the mean of similar patches from several photos, never a patch itself.
And a distance is in units of its entry's radius, so that a varied part doesn't raise the threshold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, unfold

from gmat.constants import Constants
from gmat.encoders.search import squared_distances
from gmat.mixture.calibration import Calibration
from gmat.mixture.tail import Tail
from gmat.mixture.tree import Tree
from gmat.records import Array

_ARRAYS = ("owners", "mean", "covariance", "entries", "radii", "scores", "seen")


@dataclass(frozen=True, kw_only=True, eq=False)
class Bank:
    constants: Constants
    owners: Array  # the prototypes whose photos it judges, perhaps since retired
    photos: int  # that it has learned
    mean: Array
    covariance: Array
    entries: Array  # entries x features, float16
    radii: Array  # per entry and last for the mean, how far its patches lie from it, where 1 is usual
    scores: Array  # of held-out photos, oldest first: the largest heat of each
    seen: Array  # per score, the photos that had been learned when it was measured

    def prototypes(self, tree: Tree) -> set[int]:
        return set(tree.current(*self.owners.tolist()))

    @cached_property
    def _whitening(self) -> Tensor:
        covariance = torch.tensor(self.covariance).double()
        ridge = self.constants.patch_ridge * covariance.diagonal().mean() + 1e-6
        eye = torch.eye(len(covariance), dtype=torch.float64)
        root = torch.linalg.cholesky(covariance + ridge * eye)
        whitening: Tensor = torch.linalg.solve_triangular(root, eye, upper=False).T.float()
        return whitening

    def whiten(self, patches: Tensor) -> Tensor:
        return (patches - torch.tensor(self.mean)) @ self._whitening

    @cached_property
    def whitened(self) -> Tensor:
        """The entries, and last the mean of all patches, which stands in while there are none."""
        return pad(self.whiten(torch.tensor(self.entries).float()), (0, 0, 0, 1))

    def heat(self, grid: Tensor) -> Array:
        """Per patch, the distance to the nearest entry in radii, blended with its hottest neighbours'."""
        squared, entry = squared_distances(self.whiten(grid.flatten(0, 1)), self.whitened).min(1)
        distance = squared.sqrt() / torch.tensor(self.radii)[entry]
        context = self.constants.patch_context
        around = unfold(distance.view(1, 1, *grid.shape[:2]), 3, padding=1)[0, [0, 1, 2, 3, 5, 6, 7, 8]]
        heat = (1 - context) * distance + context * around.topk(2, dim=0).values.mean(0)
        return heat.view(grid.shape[:2]).double().numpy()

    def spread(self, grid: Tensor) -> float:
        """The patches' mean squared distance from the mean, over that of the patches learned."""
        usual = (torch.tensor(self.covariance) @ self._whitening * self._whitening).sum().item()
        return (self._squared(grid) + 1e-3) / (usual + 1e-3)

    def log_likelihood(self, grid: Tensor) -> float:
        """Per patch, under one Gaussian, up to a constant."""
        return self._whitening.diagonal().log().sum().item() - self._squared(grid) / 2

    def _squared(self, grid: Tensor) -> float:
        return self.whiten(grid.flatten(0, 1)).square().sum(1).mean().item()

    @cached_property
    def tail(self) -> Tail | Calibration:
        count = len(self.scores)
        return Calibration(self.scores, np.ones(count), np.zeros(count, int)).tail(self.constants)

    def arrays(self, prefix: str) -> dict[str, Array]:
        """For a model file."""
        arrays = {name: getattr(self, name) for name in _ARRAYS} | {"photos": np.array([self.photos])}
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, constants: Constants, arrays: dict[str, Array]) -> Self:
        bank = cls(constants=constants, photos=arrays["photos"].item(), **{n: arrays[n] for n in _ARRAYS})
        is_sound = bank.scores.shape == bank.seen.shape and bool(bank.whitened.isfinite().all())
        is_sound = is_sound and bank.radii.shape == bank.whitened.shape[:1] and bool((bank.radii > 0).all())
        if not (is_sound and math.isfinite(bank.tail.threshold(0.01))):
            raise ValueError("a bank of patches is inconsistent")
        return bank


def likeliest(banks: Sequence[Bank], grid: Tensor) -> Bank:
    """That of the surface which this photo shows."""
    return banks[0] if len(banks) == 1 else max(banks, key=lambda bank: bank.log_likelihood(grid))
