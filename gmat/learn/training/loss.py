"""The loss on one step's rows: the paper's terms, and those that it takes to make them work."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gmat.encoders import neighbours
from gmat.encoders.networks import Network
from gmat.learn.training.lesson import Lesson
from gmat.mixture import equations
from gmat.mixture.gaussians import Mixture
from gmat.mixture.leaves import BLOCK, moments
from gmat.mixture.state import State
from gmat.run import Run

# The paper gives no weights. A reconstruction error is a share of the data's variance.
WEIGHTS = {
    "reconstruction": 2.0,
    "neighbours": 1.0,
    "labels": 1.0,
    "distillation": 1.0,
    "attention": 0.1,
    "kl": 0.03,
    "r1": 0.03,
    "r2": 0.003,
}
CODE_NOISE = 0.1  # so that the decoder makes sense of the space between codes, where replay is drawn
ATTENDED = 8  # one row in this many is also decoded from the attention's output


@dataclass(frozen=True)
class Prototypes:
    """As the paper has them, a diagonal Gaussian each. They stay put for a round."""

    gaussians: Mixture
    home: Tensor  # for each of the lesson's rows: its prototype's number, or -1

    @classmethod
    def of(cls, known: State, lesson: Lesson, z: Tensor, placed: Tensor) -> Self:
        """A labelled row's home is the likeliest prototype that has its label."""
        attention, rows = known.attention, lesson.rows
        mean, variance = (
            torch.stack(t).float() for t in zip(*map(moments, known.families.values()), strict=True)
        )
        support = mean.new_tensor([known.support(prototype) for prototype in known.families])
        has = z.new_tensor(
            [[*(n in shares for n in rows.names), 0] for shares in known.label_shares.values()]
        ).T
        homes = []
        for codes, label in zip(z.split(BLOCK), rows.label.split(BLOCK), strict=True):
            weights = attention.logits(attention.squared_mahalanobis(codes)).softmax(1)
            homes.append((attention.per_prototype(weights) + 2 * has[label]).argmax(1))
        return cls(
            Mixture.diagonal(support, mean, variance + CODE_NOISE**2), torch.cat(homes).where(placed, -1)
        )


def loss(network: Network, lesson: Lesson, index: Tensor, prototypes: Prototypes | None, run: Run) -> Tensor:
    """`index` is in ascending order, so the samples come before the replay."""
    label, real = lesson.rows.label, index[index < len(lesson.near)]
    partner = neighbours.partners(lesson.near[real], run)
    # A neighbour with another label is no partner.
    partner = partner.where((label[real] == label[partner]) | (label[real].minimum(label[partner]) < 0), real)
    both = torch.cat([index, partner])
    x = network.standard(lesson.rows.x[both])
    codes = network.encoder(x)
    x, z = x[: len(index)], codes[: len(index)]
    rebuilt = network.decoder(z + CODE_NOISE * run.normal(*z.shape, like=z))
    terms = {
        "reconstruction": equations.reconstruction_error(x, rebuilt) / network.width,
        "labels": equations.label_matching(codes, label[both]),
        "distillation": equations.distillation(z, lesson.code[index].to(z), lesson.familiar[index]),
    }
    if len(real):  # replay has no neighbours to hold it together, so it pushes and is not pushed
        others = torch.cat([z[: len(real)], z[len(real) :].detach()])
        mean = neighbours.neighbour_loss(z[: len(real)], codes[len(index) :], others)
        terms["neighbours"] = mean * len(real) / len(index)
    if prototypes and (placed := prototypes.home[index] >= 0).any():
        terms |= _attention(
            network, x[placed], z[placed], prototypes.gaussians, prototypes.home[index][placed], run
        )
    return torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()


def _attention(
    network: Network, x: Tensor, z: Tensor, gaussians: Mixture, home: Tensor, run: Run
) -> dict[str, Tensor]:
    log_weights = equations.log_softmin_weights(gaussians, z)
    weights, noise = log_weights[::ATTENDED].clamp_min(-30).exp(), run.normal(*gaussians.mean.shape, like=z)
    attended = equations.reparameterised_reconstruction(weights, gaussians.mean, gaussians.variance, noise)
    own = torch.nn.functional.one_hot(home, len(gaussians)).to(z)
    seen = equations.diagonal_m_step(z, own, z.new_tensor(CODE_NOISE))
    kl = equations.kl_divergence(seen.mean, seen.variance, gaussians.mean, gaussians.variance)
    return {
        "attention": equations.reconstruction_error(x[::ATTENDED], network.decoder(attended)) / network.width,
        "kl": own.mean(0) @ kl,
        "r1": equations.r1(log_weights, home),
        # A prototype that has no row in the batch has an unbounded R2, and nothing to learn from it.
        "r2": equations.r2(log_weights[:, own.sum(0) > 0]),
    }
