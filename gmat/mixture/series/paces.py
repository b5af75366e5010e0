"""How often each entity of a series sends a row, so that a gap can be told from a slow logger."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gmat.inputs.timeline import Timeline
from gmat.records import Array

MOST_ENTITIES = 2000


@dataclass(frozen=True)
class Paces:
    """By entity: the seconds that nine of its steps in ten don't exceed, and the count of its steps.

    None has those of all entities together, and stands for any that isn't listed.
    """

    known: Mapping[str | None, tuple[float, int]] = field(default_factory=dict)

    def of(self, timeline: Timeline) -> Array:
        """For each row. Infinite until a step has been seen."""
        other = self.known.get(None, (np.inf, 0))
        return np.array([self.known.get(entity, other)[0] for entity in timeline.entity], float)

    def with_rows(self, timeline: Timeline, window: int) -> Self:
        """A batch sets a pace if it has more steps than all before it, since captured rows are scattered."""
        seen = np.isfinite(timeline.step) & (timeline.step > 0)
        steps, known = defaultdict[str | None, list[float]](list), dict(self.known)
        for entity, step in zip(timeline.entity[seen], timeline.step[seen].tolist(), strict=True):
            for whose in dict.fromkeys((None, entity)):
                steps[whose].append(step)
        for entity, own in steps.items():
            if entity is None or entity in known or (len(own) >= window and len(known) <= MOST_ENTITIES):
                pace, count = known.get(entity, (np.inf, 0))
                known[entity] = float(np.quantile(own, 0.9)) if len(own) > count else pace, count + len(own)
        return type(self)(known)

    def to_json(self) -> list[Any]:
        return [[entity, *each] for entity, each in self.known.items()]

    @classmethod
    def from_json(cls, listed: list[Any]) -> Self:
        return cls({entity: (float(pace), int(count)) for entity, pace, count in listed})
