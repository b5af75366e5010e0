"""One batch's training: a warm start before the prototypes are fitted, and the whole loss after."""

import math
from dataclasses import replace

from torch import Tensor

from gmat.encoders.networks import Network
from gmat.encoders.space import NetworkSpace, network_shape
from gmat.learn import doubt, review
from gmat.learn.remembering import recalled
from gmat.learn.rows import Rows
from gmat.learn.training.descent import train
from gmat.learn.training.following import followed
from gmat.learn.training.judging import recalibrated
from gmat.learn.training.lesson import lesson_of, samples_for
from gmat.learn.training.loss import Prototypes
from gmat.mixture.state import State
from gmat.records import Cycle
from gmat.run import Run

FULL = 30_000  # new rows get the whole of `training_steps`, and fewer get the root of their share
WARM = 0.75  # of the steps
WARM_RATE, FINAL_RATE = 2.5e-3, 5e-4
MATURE = 10_000  # rows. An older model is trained no less often than one of this size
RESIDUAL_ROWS = 4000


def is_due(known: State, rows: Rows, run: Run) -> bool:
    """Whether there is an encoder, and these fixed features have something to teach it.

    Each training moves the old codes a little, so a few familiar rows wait for more.
    """
    space = known.space
    if not isinstance(space, NetworkSpace):
        return not known.leaves and bool(network_shape(space, run.settings))
    learned = min(sum(leaf.mass for leaf in known.leaves), MATURE)
    if known.untrained + len(rows) >= review.GROWTH * learned or set(rows.names) - set(known.classes):
        return True
    z = space.encode(rows.x)
    distance = known.novelty.distance(known.attention.place(z).distance, space.errors(rows.x, z))
    strange = (distance > known.novelty.calibration.threshold(doubt.DOUBTED)).cpu().numpy()
    return bool(doubt.are_too_many(strange.sum(), len(rows), chance=review.BY_CHANCE))


class Course:
    """Trains a copy of the model's network, or a new one. `z` is the lesson as it is now encoded."""

    def __init__(self, known: State, batch: Rows, run: Run) -> None:
        self.before, self.run, space = recalled(known, run), run, known.space
        self.steps = run.settings.training_steps * min(1, (known.untrained + len(batch)) / FULL) ** 0.5
        samples, remembered = samples_for(self.before, batch, run)
        if isinstance(space, NetworkSpace):
            self.network = space.network.copy(space.fixed.width).to(run.device)
        else:
            network = Network(network_shape(space, run.settings), run.settings.latent_width)
            self.network = network.initialised(samples.x, run.generator)
        self.lesson = lesson_of(self.before, samples, remembered, self.network, run)
        self.z = self.lesson.code

    def warm_up(self) -> State:
        """The model with an encoder that knows the batch. Only familiar rows have a prototype yet."""
        return self._round(self.before, self.lesson.familiar, WARM, WARM_RATE)

    def finish(self, known: State) -> State:
        """The model that has since learned the batch, after a round with all its prototypes."""
        lesson = self.lesson
        placed = lesson.familiar | (known.attention.place(self.z).distance <= known.calibration.outlying)
        after = self._round(known, placed, 1 - WARM, FINAL_RATE)
        after = recalibrated(self.before, after, lesson, self.network, self.run)
        unseen = (lesson.held_out & lesson.real & placed).nonzero()[:RESIDUAL_ROWS, 0]
        if len(unseen):
            share = lesson.rows.weight[lesson.real].sum().item() / sum(leaf.mass for leaf in after.leaves)
            self.network.note_residuals(lesson.rows.x[unseen], min(share, 1), self.run)
        return replace(after, space=NetworkSpace(known.space.fixed, self.network), untrained=0)

    def _round(self, known: State, placed: Tensor, share: float, rate: float) -> State:
        lesson, run = self.lesson, self.run
        prototypes = Prototypes.of(known, lesson, self.z, placed) if known.leaves else None
        loss = train(self.network, lesson, prototypes, math.ceil(share * self.steps), rate, run)
        run.tick(1, Cycle(stage="prototypes", count=len(known.families), loss=loss, candidates=[]))
        before, self.z = self.z, self.network.encode_all(lesson.rows.x)
        leaves = (
            followed(known, before[placed], self.z[placed], lesson.rows.weight[placed])
            if known.leaves
            else ()
        )
        return replace(known, space=NetworkSpace(known.space.fixed, self.network), leaves=leaves)
