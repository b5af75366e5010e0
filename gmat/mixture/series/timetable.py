"""The clock check of a table that is no series: each row's readings for its time, and nothing of its past."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gmat.constants import Constants
from gmat.features import Space
from gmat.features.base import under
from gmat.mixture.calibration import Calibration
from gmat.mixture.series.clock import Clock, Profile
from gmat.mixture.series.moments import Moments
from gmat.mixture.tree import Tree
from gmat.records import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Timetable:
    """Its readings are unscaled features, so it outlasts a change of scaling."""

    constants: Constants
    features: Array  # of the number columns that follow the clock
    clock: Clock  # with a signal for each
    check: Calibration  # of held-out rows' largest deviation
    exempt: tuple[int, ...] = ()  # prototypes of another kind than the pattern is of. Some may be retired

    @classmethod
    def none(cls, constants: Constants, features: Array) -> Self:
        clock = Clock.none(len(features))
        return cls(constants=constants, features=features, clock=clock, check=Calibration.none())

    @cached_property
    def profile(self) -> Profile:
        return self.clock.profile(self.constants)

    @property
    def timed(self) -> Array:
        """The features that are judged. Updates can wash a pattern out."""
        timed: Array = self.features[self.profile.signals]
        return timed

    def applies(self, tree: Tree, prototype: Array) -> Array:
        """Whether a row of each of these current prototypes is judged."""
        return ~np.isin(prototype, tree.current(*self.exempt))

    def with_rows(self, space: Space, x: Array, times: Array) -> Self:
        centre, scale = (each[self.features] for each in space.scaling)
        return replace(self, clock=self.clock.with_rows(x[:, self.features] * scale + centre, times))

    def expected(self, space: Space, times: Array) -> tuple[Array, Array]:
        """Rows x `timed` features: the mean and the standard deviation. NaN for no time, or an unseen one."""
        centre, scale = (each[self.timed] for each in space.scaling)
        mean, spread = self.profile.at(times)
        return (mean - centre) / scale, np.maximum(spread / scale, space.floor[self.timed])

    def strangeness(self, space: Space, x: Array, times: Array) -> Array:
        """Each row's largest deviation, in standard deviations. NaN where there is nothing to judge."""
        mean, spread = self.expected(space, times)
        largest: Array = np.fmax.reduce(np.abs(x[:, self.timed] - mean) / spread, axis=1, initial=np.nan)
        return largest

    def arrays(self, prefix: str) -> dict[str, Array]:
        """For a model file."""
        own = {"features": self.features, "clock": self.clock.moments.stacked, "span": self.clock.span}
        own["exempt"] = np.array(self.exempt, int)
        return {prefix + name: array for name, array in (own | self.check.arrays("check.")).items()}

    @classmethod
    def from_arrays(cls, constants: Constants, arrays: dict[str, Array]) -> Self:
        return cls(
            constants=constants,
            features=arrays["features"],
            clock=Clock(Moments(*arrays["clock"]), arrays["span"]),
            check=Calibration(**under("check.", arrays)),
            exempt=tuple(arrays["exempt"].tolist()),
        )
