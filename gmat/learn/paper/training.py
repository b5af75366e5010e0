"""A round of training: gradient descent on the paper's loss, with patience."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gmat.encoders.networks import Autoencoder, Network
from gmat.learn.paper.lessons import Lesson
from gmat.mixture import equations
from gmat.mixture.equations import diagonal_m_step
from gmat.mixture.gaussians import Mixture
from gmat.run import Run

# The paper gives no weights. Reconstruction errors are shares of the data's variance; the KL term counts 1.
OWN_CODE = 30.0
R1 = 0.3
R2 = 0.03
LABELS = 3.0

NETWORK_RATE = 2e-3
PROTOTYPE_RATE = 0.02  # in a prototype's own standard deviations
GAIN = 0.01  # a pass must lower the loss by this share, and this much besides, to count as progress
SETTLING_STEPS = 4
DECODED = 8  # with a network, one row in this many is also decoded from the attention's output


class Trainer:
    """Trains `coder` in place. `z` is always the lesson's rows as the coder now encodes them."""

    def __init__(self, coder: Autoencoder, lesson: Lesson, floor: Tensor, run: Run) -> None:
        self.coder, self.lesson, self.floor, self.run = coder, lesson, floor, run
        self.z = coder.encode_all(lesson.x)
        self._variance = lesson.x.var(0, correction=0).sum().clamp_min(1e-6)
        self._classes = int(lesson.label.max()) + 1
        # Kept from round to round: a fresh Adam's first steps would jolt a trained network.
        self._optimisers = (
            [torch.optim.Adam(coder.parameters(), NETWORK_RATE)] if isinstance(coder, Network) else []
        )

    def loss(self, prototypes: Mixture, batch: Lesson) -> tuple[Tensor, Tensor]:
        """The loss on a batch, and the share of it that each prototype attends to."""
        z = self.coder.encode(batch.x)
        log_weights = equations.log_softmin_weights(prototypes, z)
        weights = log_weights.clamp_min(-30).exp()
        noise = self.run.normal(*prototypes.mean.shape, like=z)
        attended = equations.reparameterised_reconstruction(
            weights, prototypes.mean, prototypes.variance, noise
        )

        held = _held(weights.detach(), batch.source)
        target = diagonal_m_step(z, held, self.floor)
        share = target.mass / len(z)
        kl = equations.kl_divergence(target.mean, target.variance, prototypes.mean, prototypes.variance)
        # A prototype that no row of the batch is near has an unbounded R2, and nothing to learn from it.
        present = log_weights[:, target.mass >= 0.5] if len(z) > len(prototypes) else log_weights
        loss = share @ kl + R1 * equations.r1(log_weights, batch.source) + R2 * equations.r2(present)
        if not isinstance(self.coder, Network):
            return loss + equations.reconstruction_error(batch.x, attended) / self._variance, share

        # Through one prototype nothing of a row reaches the decoder, so it also decodes the row's own code.
        few = -(-len(z) // DECODED)
        own, through = self.coder.decode(torch.cat([z, attended[:few]])).split([len(z), few])
        error = OWN_CODE * equations.reconstruction_error(batch.x, own)
        error = error + equations.reconstruction_error(batch.x[:few], through)
        return loss + error / self._variance + LABELS * equations.label_matching(z, batch.label), share

    def train(self, start: Mixture) -> tuple[Mixture, float]:
        """The prototypes after a round, and its last pass's loss."""
        settings, rows = self.run.settings, len(self.lesson)
        shift, stretch = (torch.zeros_like(start.mean, requires_grad=True) for _ in range(2))
        optimisers = [torch.optim.Adam([shift, stretch], PROTOTYPE_RATE), *self._optimisers]
        prior = start.mass / start.mass.sum()

        def current() -> Mixture:
            variance = (start.variance * (2 * stretch).exp()).maximum(self.floor.square())
            return Mixture.diagonal(prior, start.mean + start.variance.sqrt() * shift, variance)

        least = 64 if self._optimisers else 256  # a network needs many steps
        size = min(max(least, 4 * len(start), 4 * self._classes, rows // 200), 2048)
        best, waited = math.inf, 0
        for _ in range(settings.max_epochs):
            mean = 0.0
            for index in self.run.subset(rows, rows).tensor_split(-(-rows // size)):
                loss, share = self.loss(current(), self.lesson[index])
                loss.backward()
                if self._optimisers:
                    torch.nn.utils.clip_grad_norm_(self.coder.parameters(), OWN_CODE)
                for optimiser in optimisers:
                    optimiser.step()
                    optimiser.zero_grad()
                prior = prior.lerp(share, 0.05)
                mean += loss.item() * len(index) / rows
                self.run.tick()
            best, waited = (mean, 0) if mean + GAIN * (1 + mean) < best else (best, waited + 1)
            if waited >= settings.patience:
                break
        self.z = self.coder.encode_all(self.lesson.x)
        with torch.no_grad():
            return self.settle(current()), mean

    def weights(self, prototypes: Mixture) -> Tensor:
        """Every row's weights. A generated row stays with the prototype that it came from."""
        log_weights = equations.log_softmin_weights(prototypes, self.z)
        return _held(log_weights.clamp_min_(-30).exp_(), self.lesson.source)

    def settle(self, prototypes: Mixture) -> Mixture:
        """Move to the KL term's exact minimum over all the rows: the other terms bias the variances low."""
        for _ in range(SETTLING_STEPS):
            weights = self.weights(prototypes) * self.lesson.weight[:, None]
            prototypes = diagonal_m_step(self.z, weights, self.floor)
            self.run.tick()
        return prototypes

    def first(self) -> Mixture:
        """The one prototype that growth starts from. For an untrained network it is the standard normal."""
        one = diagonal_m_step(self.z, self.z.new_ones(len(self.z), 1), self.floor)
        return replace(one, rest=torch.ones_like(one.variance)) if self._optimisers else one


def _held(weights: Tensor, source: Tensor) -> Tensor:
    own = source[:, None] == torch.arange(weights.shape[1], device=source.device)
    return weights.where(source[:, None] < 0, own.to(weights))
