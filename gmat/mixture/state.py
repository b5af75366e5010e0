"""All that a model has learned. It is never changed: learning returns another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from gmat.features import Space
from gmat.mixture.attention import Attention, Noise, noise_of
from gmat.mixture.bank import Bank
from gmat.mixture.calibration import Calibration, Novelty
from gmat.mixture.leaves import Leaf, label_shares, moments, tally
from gmat.mixture.memory import Memory
from gmat.mixture.series.habits import Habits
from gmat.mixture.series.signals import Shapes
from gmat.mixture.series.timetable import Timetable
from gmat.mixture.tree import Tree
from gmat.records import Array

SPARSE_LABELS = 2**17  # pairs of a leaf and a label


class Name(NamedTuple):
    """A prototype's suggested name."""

    text: str
    support: float  # the prototype's, when the name was last found to fit


@dataclass(frozen=True, kw_only=True, eq=False)
class State:
    space: Space
    leaves: tuple[Leaf, ...] = ()
    tree: Tree = field(default_factory=Tree)
    calibration: Calibration = field(default_factory=Calibration.none)
    temperature: float = 1.0
    with_error: Novelty | None = None  # a trained encoder's, which counts the reconstruction error too
    untrained: int = 0  # the rows that were learned since the encoder was last trained
    trained_noise: bool = False  # format 1's `paper` recipe, until the model learns again
    words: Mapping[int, Mapping[str, int]] = field(default_factory=dict)  # text: counts per prototype
    names: Mapping[int, Name] = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)
    scaled_on: int = 0  # the rows that the space's scaling was fitted to
    merges: tuple[tuple[int, ...], ...] = ()  # prototypes that the last review found to be one cluster
    relabelled: tuple[int, ...] = ()  # prototypes that were given a label as a whole, perhaps since retired
    unbroken: tuple[str, ...] = ()  # a table's number columns that have had a reading in every row
    habits: Habits | None = None  # a series'
    timetable: Timetable | None = None  # a plain table's, if its readings follow the clock
    banks: tuple[Bank, ...] = ()  # photos: the normal patches of each surface

    @property
    def novelty(self) -> Novelty:
        return self.with_error or Novelty(self.calibration)

    @property
    def noise_rule(self) -> Noise:
        if self.trained_noise:
            return "trained"
        return "own" if self.space.distinct_features or self.space.narrow else "shared"

    def noise(self, leaves: Sequence[Leaf]) -> Tensor:
        floor = torch.tensor(self.space.floor).to(leaves[0].mean)
        noise = noise_of(leaves, self.noise_rule, floor, self.space.constants)
        if self.habits is None:
            return noise
        variance = {owner: moments(family)[1] for owner, family in _families(leaves).items()}
        return noise + self._wander.to(floor) ** 2 * torch.stack([variance[leaf.owner] for leaf in leaves])

    @property
    def _wander(self) -> Tensor:
        """Per feature, in its prototype's standard deviations."""
        wander = np.zeros(self.space.width)
        if self.habits:
            wander[list(self.space.numbers.values())] = self.habits.wander
        return torch.from_numpy(wander)

    @property
    def dither(self) -> Array:
        """The space's, and in a series each column's wander, so that where it has been isn't a cluster."""
        if self.habits is None:
            return self.space.fixed.dither
        dither, shapes = self.space.dither, self.shapes
        at = list(self.space.numbers.values())
        dither[at] = np.hypot(dither[at], self.habits.wander * (shapes.prior @ shapes.spread))
        return dither

    @cached_property
    def shapes(self) -> Shapes:
        """A series' prototypes, as its signals see them."""
        assert self.habits is not None
        return Shapes.of(self.families, self.space, self.habits.wander)

    def attention_over(self, leaves: Sequence[Leaf]) -> Attention:
        return Attention.over(
            leaves,
            self.noise(leaves),
            temperature=self.temperature,
            # Until it is known how far is far, no row is: softening favours prototypes with few leaves.
            typical=self.calibration.typical**2 if len(self.calibration.distance) else torch.inf,
            volume=self.space.constants.shared_volume if self.noise_rule == "shared" else 1,
        )

    @cached_property
    def attention(self) -> Attention:
        return self.attention_over(self.leaves)

    @cached_property
    def families(self) -> dict[int, list[Leaf]]:
        """Each current prototype's leaves, in ascending id."""
        return _families(self.leaves)

    def support(self, prototype: int) -> float:
        return sum(leaf.mass for leaf in self.families[prototype])

    @property
    def means(self) -> Array:
        """Prototypes x width, in ascending id."""
        return torch.stack([moments(family)[0] for family in self.families.values()]).cpu().numpy()

    def profile(self, prototype: int) -> tuple[Any, Any]:
        """Its mean and its standard deviation, each in the form and units of one sample."""
        space = self.space
        mean, variance = (moment.cpu().numpy() for moment in moments(self.families[prototype]))
        spread = np.hypot(np.sqrt(variance), space.floor)
        return space.decode(mean[None])[0], space.decode_spread(mean, spread)

    def leaf_numbers(self, prototype: int) -> list[int]:
        return [k for k, leaf in enumerate(self.leaves) if leaf.owner == prototype]

    @cached_property
    def label_shares(self) -> dict[int, dict[str, float]]:
        return {owner: label_shares(family) for owner, family in self.families.items()}

    @cached_property
    def labelled_whole(self) -> list[int]:
        """What those that were `relabelled` have become."""
        return self.tree.current(*self.relabelled)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({label for leaf in self.leaves for label in leaf.labels})

    @cached_property
    def label_table(self) -> Any:
        """Soft label matching: leaves x classes. Each leaf's counts are smoothed by its prototype's mix.

        An array, or a sparse one if it is large and few of its pairs occur.
        """
        column = {label: k for k, label in enumerate(self.classes)}
        smoothing, shares, rows, columns = self.space.constants.label_smoothing, [], [], []
        for row, leaf in enumerate(self.leaves):
            mix = {label: smoothing * share for label, share in self.label_shares[leaf.owner].items()}
            counts = tally([leaf.labels, mix])
            total = max(sum(counts.values()), 1e-12)
            shares += [count / total for count in counts.values()]
            rows += [row] * len(counts)
            columns += [column[label] for label in counts]
        values = self.leaves[0].mean.new_tensor(shares).cpu().numpy()
        matrix = csr_array((values, (rows, columns)), (len(self.leaves), len(column)))
        is_sparse = len(self.leaves) * len(column) > max(SPARSE_LABELS, 16 * len(shares))
        return matrix if is_sparse else matrix.toarray()

    def label_weights(self, leaf_weights: Tensor) -> Tensor:
        """Rows x classes, from rows x leaves."""
        return torch.from_numpy(leaf_weights.cpu().numpy() @ self.label_table).to(leaf_weights)

    def moved(self, device: torch.device | str, space: Space | None = None) -> Self:
        """On this device, and in a space that extends its own."""
        space = space or self.space
        return replace(self, space=space, leaves=tuple(leaf.moved(device, space) for leaf in self.leaves))


def _families(leaves: Sequence[Leaf]) -> dict[int, list[Leaf]]:
    families = defaultdict(list)
    for leaf in leaves:
        families[leaf.owner].append(leaf)
    return dict(sorted(families.items()))
