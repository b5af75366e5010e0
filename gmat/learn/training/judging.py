"""The thresholds after training, from the rows that the network has never seen."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.encoders.networks import Network
from gmat.learn.calibrating import familiar_tail, is_sound
from gmat.learn.training.lesson import Lesson
from gmat.mixture.calibration import Calibration, Novelty
from gmat.mixture.state import State
from gmat.run import Run

TAIL = 0.97  # the quantile of replay's distances whose change the old thresholds follow


def recalibrated(before: State, after: State, lesson: Lesson, network: Network, run: Run) -> State:
    """Samples are measured again. Where none are at hand, replay shows how the old distances have changed."""
    rows, z = lesson.rows, network.encode_all(lesson.rows.x)
    placed, error = after.attention.place(z), network.errors(rows.x, z)
    judged, distance = lesson.held_out & lesson.real & rows.fair, placed.distance
    judged &= is_sound(rows.whole, judged)
    if not judged.any() and not before.leaves:  # their own distances, doubled, are the best guess there is
        judged, distance, error = lesson.real, 2 * distance, 4 * error
    # The leaves have seen these rows. This is how far each would lie from a leaf that was fitted without it.
    mass = after.attention.mass[placed.leaf]
    distance = distance.where(~lesson.real, distance / (1 - distance.square() / mass).clamp_min(0.25).sqrt())

    at_hand = float(rows.weight[lesson.real & rows.fair].sum()) if judged.any() else 0
    lacking = max(sum(leaf.mass for leaf in after.leaves) - at_hand, 0 if judged.any() else 1)
    weight = rows.weight * at_hand / rows.weight[judged].sum()
    replayed = lesson.held_out & ~lesson.real
    stray = torch.zeros_like(judged)
    if before.leaves:
        stray = judged & (lesson.distance > before.novelty.calibration.outlying) & (rows.label < 0)
        stray &= torch.isin(placed.prototype, before.attention.owner)

    def measured(old: Calibration, was: Tensor, now: Tensor) -> Calibration:
        def fresh(at: Tensor) -> Calibration:
            return Calibration(*(column[at].cpu().numpy() for column in (now, weight, placed.prototype)))

        parts = [fresh(judged & ~stray)]
        if before.leaves:
            far = fresh(stray)
            tail = familiar_tail(before.novelty.calibration, far.distance, far.owner, int(judged.sum()), run)
            parts.append(replace(tail, weight=tail.weight * at_hand / max(int(judged.sum()), 1)))
        if before.leaves and lacking:
            # A network that was trained on replay flatters it, so they are never taken to have shrunk.
            stretch = max(
                float(now[replayed].quantile(TAIL) / was[replayed].quantile(TAIL).clamp_min(1e-9)), 1
            )
            parts.append(
                Calibration(old.distance * stretch, old.weight * lacking / old.weight.sum(), old.owner)
            )
        return Calibration.join(parts)

    was = before.attention.place(lesson.code).distance if before.leaves else distance
    calibration = measured(before.calibration, was, distance)
    # The error weighs as much as the distance, on a typical row.
    usual = error[judged | replayed].median().clamp_min(after.space.constants.floor**2)
    novelty = Novelty(calibration, calibration.typical**2 / usual.item())
    both = measured(before.novelty.calibration, lesson.distance, novelty.distance(distance, error))
    return replace(after, calibration=calibration, with_error=replace(novelty, calibration=both))
