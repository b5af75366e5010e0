"""What one run of learning carries along: settings, randomness, progress, and the cycles so far."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from gmat.inputs import Samples
from gmat.records import Cycle, Progress, Step
from gmat.settings import Settings

# Given ids, it yields those of their samples that still exist, with their ids and labels, in any order.
Recall = Callable[[list[str]], Iterable[Samples]]


class Run:
    def __init__(
        self,
        settings: Settings,
        device: str | torch.device,
        progress: Progress | None = None,
        recall: Recall | None = None,
    ):
        self.settings = settings
        self.device = torch.device(device)
        self.cycles: list[Cycle] = []
        self.warnings: list[str] = []
        self.replayed = 0
        self.recall = recall
        # Drawn on the CPU whatever the device, and never from torch's global state.
        self.generator = torch.Generator().manual_seed(settings.seed)
        self._progress = progress
        self._span = (0.0, 1.0)
        self._reached = 0.0
        self._stage = "working"
        self.is_draft = False  # whether the result will be thrown away

    def normal(self, *shape: int, like: Tensor) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(like)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator).to(self.device)

    def integers(self, high: int, count: int) -> Tensor:
        return torch.randint(high, (count,), generator=self.generator).to(self.device)

    def subset(self, rows: int, most: int) -> Tensor:
        """At most `most` distinct row numbers, in random order."""
        return torch.randperm(rows, generator=self.generator)[:most].to(self.device)

    @contextmanager
    def part(self, start: float, end: float, stage: str | None = None) -> Iterator[None]:
        """Within the block, `tick` runs from `start` to `end` of the enclosing part."""
        outer, outer_stage = self._span, self._stage
        low, length = outer[0], outer[1] - outer[0]
        self._span, self._stage = (low + start * length, low + end * length), stage or outer_stage
        self.tick(0)
        yield
        self.tick(1)
        self._span, self._stage = outer, outer_stage

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """For cycles whose result is thrown away."""
        outer, self.is_draft = self.is_draft, True
        yield
        self.is_draft = outer

    def tick(self, fraction: float = 0, cycle: Cycle | None = None) -> None:
        """Report progress, which is also the caller's chance to stop the run."""
        cycle = None if self.is_draft else cycle
        if cycle is not None:
            self.cycles.append(cycle)
        low, high = self._span
        self._reached = max(self._reached, low + min(fraction, 1) * (high - low))
        if self._progress is not None:
            self._progress(Step(fraction=self._reached, stage=self._stage, cycle=cycle))
