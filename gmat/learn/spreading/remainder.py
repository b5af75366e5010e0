"""What the leaves hold beyond the pool: the mass and the labels of samples that are gone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gmat.learn.spreading.pool import Pool
from gmat.mixture.state import State

LOYALTY = 5.0  # nats in favour of the leaves that hold the label which a row was learned with
COVERED = 0.9  # a pool with this share of a prototype's samples is taken for all of them
TRACE = 1e-3  # a count below this is rounding error


@dataclass(frozen=True, kw_only=True)
class Remainder:
    """Its columns are `names`, which begin with the pool's."""

    names: tuple[str, ...]
    leaf: Tensor  # per row of the pool
    distance: Tensor  # per row of the pool, to the nearest leaf
    family: Tensor  # per leaf: its prototype, numbered from 0
    mass: Tensor  # per leaf: samples that the pool lacks
    given: Tensor  # leaves x names: labels that were given to those samples, or to a whole prototype
    taught: Tensor  # the same, with what was inferred from them


def recall(known: State, pool: Pool) -> Remainder:
    """The leaves less the pool. Leaves don't record which samples they learned, so each is placed anew."""
    names = tuple(dict.fromkeys([*pool.rows.names, *known.classes]))
    inferred = _table([leaf.inferred for leaf in known.leaves], names)
    held = (_table([leaf.labels for leaf in known.leaves], names) - inferred).clamp_min(0)
    leaf, distance = _place(known, pool, held > TRACE)
    family = known.attention.owner.unique(return_inverse=True)[1]

    had = pool.previous >= 0
    at_hand = torch.zeros_like(held).index_put_(
        (leaf[had], pool.previous[had]), pool.weight[had], accumulate=True
    )
    given = _less(held, at_hand)
    # An inferred label lasts as far as the labels behind it are out of the pool's reach.
    held_near, given_near = (per_family(counts, family) for counts in (held, given))
    lasting = (given_near / held_near).where(held_near > TRACE, given.sum(0) / held.sum(0).clamp_min(TRACE))

    learned = torch.tensor([old.mass for old in known.leaves], dtype=torch.float64)
    mass = _less(learned, torch.zeros_like(learned).index_add_(0, leaf, pool.weight))
    mass = mass.where(per_family(mass, family) > (1 - COVERED) * per_family(learned, family), 0)
    return Remainder(
        names=names,
        leaf=leaf,
        distance=distance,
        family=family,
        mass=mass,
        given=given,
        taught=given + inferred * lasting * (given_near.sum(1, keepdim=True) > 0),
    )


def per_family(values: Tensor, family: Tensor) -> Tensor:
    """For each leaf, the sum over the leaves of its prototype."""
    return torch.zeros_like(values).index_add_(0, family, values)[family]


def _table(counts: Sequence[Mapping[str, float]], names: tuple[str, ...]) -> Tensor:
    column = {name: k for k, name in enumerate(names)}
    table = torch.zeros(len(counts), len(names), dtype=torch.float64)
    for row, count in zip(table.numpy(), counts, strict=True):
        row[[column[name] for name in count]] = list(count.values())
    return table


def _less(held: Tensor, at_hand: Tensor) -> Tensor:
    """The difference per leaf, scaled to the difference over all leaves, which misplaced rows don't upset."""
    left = (held - at_hand).clamp_min(0)
    left = left * (held.sum(0) - at_hand.sum(0)).clamp_min(0) / left.sum(0).clamp_min(TRACE)
    return left.where(left > TRACE, 0)


def _place(known: State, pool: Pool, holds: Tensor) -> tuple[Tensor, Tensor]:
    attention = known.attention
    favour = torch.nn.functional.pad(holds, (0, 1)).T * (2 * LOYALTY * known.temperature)
    leaves, distances = [], []
    for x, previous in zip(pool.rows.x.split(4096), pool.previous.split(4096), strict=True):
        squared = attention.squared_mahalanobis(x)
        leaves.append(attention.winners(squared - favour[previous])[1])
        distances.append(squared.amin(1).sqrt())
    return torch.cat(leaves), torch.cat(distances)
