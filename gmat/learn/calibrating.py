"""The novelty threshold and the temperature, from rows that the leaves had not seen."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gmat.learn.rows import Rows
from gmat.mixture.attention import Attention, stretch
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import replay
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

WHOLE = 300  # held-out rows without gaps, for novelty to be calibrated on those alone
FEWEST = 20  # held-out rows, for a temperature to be fitted
HOTTEST = 150


@dataclass(frozen=True)
class HeldOut:
    """How the new leaves answer for rows that they hadn't seen."""

    rows: Tensor  # their numbers
    squared: Tensor  # rows x leaves: squared Mahalanobis distances
    planned: Tensor  # the prototype that each row belongs to, or -1 if only the leaves can say
    won: Tensor  # the prototype that the leaves give it
    samples: int  # of the batch, that they stand for together


def calibrate(before: State, after: State, rows: Rows, held: HeldOut, run: Run) -> State:
    """`after`, with `before`'s calibration and that of the held-out rows, each weighed by its samples."""
    sound = is_sound(rows.whole, held.rows)[held.rows]
    told = held.planned >= 0
    fresh = Calibration.of(
        held.squared[sound].amin(1).sqrt(), held.planned.where(told, held.won)[sound], held.samples
    )
    calibration = Calibration.join([_carried_over(before, after, run), fresh])
    if not len(calibration.distance):
        # Too few rows to hold any out. Their own distances, doubled, are the best guess there is.
        placed = after.attention.place(rows.x)
        calibration = Calibration.of(2 * placed.distance, placed.prototype, len(rows) / 100)
    after = replace(after, calibration=calibration)
    if told.sum() < FEWEST or len(after.families) < 2:
        return after
    fitted = fit_temperature(after.attention, held.squared[told], held.planned[told], run)
    share = min(1, held.samples / sum(leaf.mass for leaf in after.leaves))
    return replace(after, temperature=before.temperature ** (1 - share) * fitted**share)


def is_sound(whole: Tensor, held: Tensor) -> Tensor:
    """A value that was filled in fits worse than the true one would, and would raise the threshold."""
    return whole | (whole[held].sum() < WHOLE)


def fit_temperature(attention: Attention, squared: Tensor, owner: Tensor, run: Run) -> float:
    """Label matching: gradient descent, through the attention, on held-out rows' cross-entropy."""
    right = attention.owner == owner[:, None]
    # Steps by the gradient's sign that halve bisect the range. torch's optimisers take 1.5 s to import.
    level = step = math.log(HOTTEST) / 2
    for _ in range(9):
        temperature = squared.new_tensor(math.exp(level), requires_grad=True)
        weight = attention.logits(squared, temperature).softmax(1).where(right, 0).sum(1)
        # The constant allows for wrong labels, which would otherwise set the temperature alone.
        (slope,) = torch.autograd.grad(-(weight + 1e-3).log().mean(), temperature)
        step /= 2
        level += step if slope < 0 else -step
    run.tick()
    return math.exp(level)


def familiar_tail(old: Calibration, distance: Array, owner: Array, rows: int, run: Run) -> Calibration:
    """As many of these strays as so many familiar rows have, or the threshold would creep inwards."""
    share = old.weight[old.distance > old.outlying].sum() / max(old.weight.sum(), 1)
    kept = distance.argsort()[: int(share * rows + run.uniform(1).item())]
    return Calibration(distance[kept], np.ones(len(kept)), owner[kept])


def with_fitted_noise(known: State, run: Run) -> State:
    """A model of format 1's `paper` recipe, with the noise that the leaves it will gain need."""
    if not known.trained_noise:
        return known
    after = replace(known, trained_noise=False)
    factor = stretch(known.attention, after.attention, replay(known.leaves, 500, run)[0])
    return replace(
        after, calibration=replace(known.calibration, distance=known.calibration.distance * factor)
    )


def _carried_over(before: State, after: State, run: Run) -> Calibration:
    """The old held-out distances, as the new leaves would have measured them."""
    old = before.calibration
    if not before.leaves:
        return old
    distance, weight = old.distance.copy(), old.weight.copy()
    for owner, family in before.families.items():
        if not (mine := old.owner == owner).any():
            continue
        mass, now = (sum(leaf.mass for leaf in f) for f in (family, after.families.get(owner, family)))
        if after.noise_rule == "shared":
            # Other leaves change the shared noise, and with it every distance. Replay shows by how much.
            x = replay(family, 24, run)[0]
            was, is_now = (
                Attention.over(family, k.attention.noise[:1].expand(len(family), -1)) for k in (before, after)
            )
            distance[mine] *= stretch(was, is_now, x)
        # What was measured on a prototype's early leaves says less once it has learned much more.
        weight[mine] *= mass / now if now > 2 * mass else 1
    return Calibration(distance, weight, old.owner)
