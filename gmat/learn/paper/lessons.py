"""What training is shown: a batch's rows, and generated ones that stand in for the earlier batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gmat.encoders.networks import Autoencoder
from gmat.learn.rows import Rows
from gmat.mixture.leaves import Leaf
from gmat.run import Run


@dataclass(frozen=True)
class Lesson:
    x: Tensor
    label: Tensor  # a class's number, or -1
    source: Tensor  # the number of the prototype that a row was generated from; -1 for a real row
    weight: Tensor  # the real samples that a row stands for

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(torch.cat([mine, theirs.to(mine)]) for mine, theirs in columns))

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls(rows.x, rows.label, torch.full_like(rows.label, -1), rows.x.new_ones(len(rows)))


def generative_replay(
    leaves: Sequence[Leaf], coder: Autoencoder, each: int, names: Sequence[str], run: Run
) -> Lesson:
    """Section 3.4: `each` draws from every old prototype, decoded, with its commonest label."""
    parts = []
    for leaf in leaves:
        noise = run.normal(each, len(leaf.mean), like=leaf.mean)
        # With the exact moments, or each update would move every prototype by its draws' accidents.
        noise = (noise - noise.mean(0)) / noise.std(0, correction=0)
        parts.append(leaf.mean + leaf.rest.sqrt() * noise)
        run.tick()
    x = coder.generate(torch.cat(parts), run)
    run.replayed += len(x)
    source = torch.arange(len(leaves), device=x.device).repeat_interleave(each)
    label = [
        names.index(max(leaf.labels, key=leaf.labels.__getitem__)) if leaf.labels else -1 for leaf in leaves
    ]
    weight = x.new_tensor([leaf.mass / each for leaf in leaves])
    return Lesson(x, source.new_tensor(label)[source], source, weight[source])
