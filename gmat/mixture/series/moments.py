"""Counts, means and variances by group, which later rows add to without the earlier ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from gmat.records import Array


@dataclass(frozen=True, eq=False)
class Moments:
    """Each array is groups x signals."""

    count: Array
    mean: Array
    squares: Array  # the summed squared differences from the mean

    @classmethod
    def none(cls, groups: int, signals: int) -> Self:
        return cls(*np.zeros((3, groups, signals)))

    @classmethod
    def of(cls, values: Array, group: Array, groups: int) -> Self:
        """Of rows x signals, in which NaN doesn't count."""
        return cls(1.0 * ~np.isnan(values), np.nan_to_num(values), np.zeros(values.shape)).by(group, groups)

    def by(self, group: Array, groups: int) -> Self:
        """With each group made a part of the one that `group` gives it."""
        rows = np.arange(len(group))
        member = csr_array((np.ones(len(group)), (group, rows)), shape=(groups, len(group)))
        count = member @ self.count
        mean = member @ (self.count * self.mean) / np.maximum(count, 1)
        return type(self)(count, mean, member @ (self.squares + self.count * (self.mean - mean[group]) ** 2))

    def __add__(self, other: "Moments") -> Self:
        """The shorter is taken to have no rows in the last groups."""
        group = np.concatenate([np.arange(len(each.count)) for each in (self, other)])
        both = np.concatenate([self.stacked, other.stacked], axis=1)
        return type(self)(*both).by(group, max(len(self.count), len(other.count)))

    def __getitem__(self, groups: slice) -> Self:
        return type(self)(*self.stacked[:, groups])

    @property
    def stacked(self) -> Array:
        return np.stack([self.count, self.mean, self.squares])

    @property
    def pooled(self) -> Self:
        return self.by(np.zeros(len(self.count), int), 1)

    @property
    def within(self) -> Array:
        """Per signal, the variance within a group."""
        variance: Array = self.squares.sum(0) / np.maximum(np.maximum(self.count - 1, 0).sum(0), 1)
        return variance

    def variance(self, borrowed: float) -> Array:
        """Each group's, as if it had so many more rows of the variance within all."""
        variance: Array = (self.squares + borrowed * self.within) / (np.maximum(self.count - 1, 0) + borrowed)
        return variance
