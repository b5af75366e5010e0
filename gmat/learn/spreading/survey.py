"""The pool laid out for labels to spread over, with replay standing in for the samples that it lacks."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from gmat.encoders.search import squared_distances
from gmat.learn.rows import positions
from gmat.learn.spreading.latent import Latent, latent
from gmat.learn.spreading.pool import Pool
from gmat.learn.spreading.remainder import Remainder, recall
from gmat.mixture.state import State
from gmat.run import Run

STAND_INS = 8000
FEWEST_STAND_INS = 8  # per leaf
MOST_SEEDS = 20  # per leaf: stand-ins that carry its remembered labels
LONELY = 1.5  # times the usual distance within a prototype
WIDTH = 1.5  # of the kernel: a variance, in the latent space's units
KINSHIP = 0.2  # what sharing a prototype adds to the kernel


@dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    """The pool's rows come first in every tensor, and then the stand-ins."""

    known: State
    pool: Pool
    remainder: Remainder
    latent: Latent
    x: Tensor
    leaf: Tensor
    weight: Tensor
    label: Tensor  # given, or remembered for a stand-in; otherwise -1

    @cached_property
    def family(self) -> Tensor:
        return self.remainder.family[self.leaf]

    @cached_property
    def kin(self) -> Tensor:
        """A row's label may have chosen its prototype, which can't vouch for it. Its neighbours' can."""
        if not self.latent.near.shape[1]:
            return self.family
        return self.family[self.latent.near].mode(1).values.where(self.given, self.family)

    @cached_property
    def real(self) -> Tensor:
        return self.padded(torch.ones(len(self.pool.rows), dtype=torch.bool))

    @cached_property
    def given(self) -> Tensor:
        return self.real & (self.label >= 0)

    @cached_property
    def spoken_for(self) -> Tensor:
        """Rows that have the label which was given to their whole prototype."""
        attention, whole = self.known.attention, torch.tensor(self.known.labelled_whole, dtype=torch.long)
        return (torch.isin(attention.owner, whole) & (self.remainder.given.sum(1) > 0))[self.leaf]

    def padded(self, values: Tensor) -> Tensor:
        """Values for the pool's rows, and then 0 for each stand-in."""
        return pad(values, (0, len(self.x) - len(values)))

    @cached_property
    def strange(self) -> Tensor:
        return self.padded(self.remainder.distance > self.known.calibration.outlying)

    @cached_property
    def scattered(self) -> Tensor:
        """Rows far from all others. Strange rows that lie together are not: they may be a new cluster."""
        reach, usual = self.latent.reach, torch.empty_like(self.latent.reach)
        for index in positions(self.family).values():
            usual[index] = torch.maximum(reach[index].median(), self.latent.radius[index].median())
        company = self.strange[self.latent.near].float().mean(1) >= 0.5
        return self.real & ((reach > LONELY * usual) | (self.strange & ~company))

    def squared(self, a: Tensor, b: Tensor) -> Tensor:
        """Rows `a` x rows `b`: squared distances in the latent space."""
        return squared_distances(self.latent.z[a], self.latent.z[b]).float()

    def likeness(self, a: Tensor, b: Tensor, width: float) -> Tensor:
        """The same as a Gaussian, from 0 to 1."""
        return self.squared(a, b).div_(-2 * width).clamp_min_(-60).exp_()

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        # Under a Gaussian's thin tail, the far side of a cluster would seem less certain than its border.
        near = self.squared(a, b).div_(2 * WIDTH).add_(1).reciprocal_()
        return near.add_(self.kin[a, None] == self.kin[b], alpha=KINSHIP)


def lay_out(known: State, pool: Pool, run: Run, *, replay: bool) -> Survey:
    """Without `replay`, there are only as many stand-ins as it takes to carry the remembered labels."""
    with run.part(0, 0.4, "placing the samples"):
        remainder = recall(known, pool)
    seeds = remainder.given.sum(1).round().clamp(1, MOST_SEEDS).long() * (remainder.taught.sum(1) > 0)
    counts = seeds
    if replay:
        wanted = (remainder.mass * min(1, STAND_INS / max(remainder.mass.sum().item(), 1))).clamp_min(
            FEWEST_STAND_INS
        )
        counts = seeds.maximum(wanted.long() * (remainder.mass > 0))
    x, label = [pool.rows.x], [pool.rows.label]
    for k in counts.nonzero()[:, 0].tolist():
        leaf, count = known.leaves[k], int(counts[k])
        x.append(torch.cat([leaf.mean[None], leaf.sample(count - 1, run)]))
        label.append(
            pad(_apportion(remainder.taught[k], int(seeds[k])), (0, count - int(seeds[k])), value=-1)
        )
    run.replayed += int(counts.sum())
    source = torch.repeat_interleave(counts)
    rows, leaves = torch.cat(x), torch.cat([remainder.leaf, source])
    with run.part(0.4, 1, "finding neighbours"):
        found = latent(rows, remainder.family[leaves], run)
    return Survey(
        known=known,
        pool=pool,
        remainder=remainder,
        latent=found,
        x=rows,
        leaf=leaves,
        weight=torch.cat([pool.weight, (remainder.mass / counts)[source]]),
        label=torch.cat(label),
    )


def _apportion(counts: Tensor, seats: int) -> Tensor:
    """`seats` labels in proportion to their counts, the commonest first."""
    if not seats:
        return torch.zeros(0, dtype=torch.long)
    ordered, labels = counts.sort(descending=True, stable=True)
    return labels[torch.searchsorted(ordered.cumsum(0), torch.arange(seats) * counts.sum() / seats)]
