"""Strategies that ask where several plausible models disagree."""

import torch
from torch.nn.functional import one_hot

from gmat.active.interface import Pick, Situation, best
from gmat.active.networks import Perceptron
from gmat.active.uncertainty import entropy_of
from gmat.learn.spreading.belief import RIDGE

MEMBERS = 9
PASSES = 16
DROPOUT = 0.5


def committee(case: Situation, budget: int) -> list[Pick]:
    """Vote entropy (Seung et al. 1992). Each member weighs the labels by a Bayesian bootstrap."""
    examples, labels = case.examples
    targets, kernel = one_hot(labels).double(), case.survey.kernel(examples, examples).double()
    across = case.survey.kernel(case.candidates, examples)
    votes = torch.zeros(len(across), targets.shape[1])
    for _ in range(MEMBERS):
        weight = -case.run.uniform(len(examples)).clamp(1e-3, 0.999).log()
        fitted = torch.linalg.solve(kernel + (3 * RIDGE / weight).diag(), targets)
        votes += one_hot((across @ fitted.float()).argmax(1), targets.shape[1])
        case.run.tick()
    agreeing = dict(zip(case.candidates.tolist(), votes.amax(1).tolist(), strict=True))
    return best(
        case,
        entropy_of(votes / MEMBERS),
        budget,
        lambda row, _: f"{agreeing[row]:.0f} of a committee of {MEMBERS} agree on its label.",
    )


def bald(case: Situation, budget: int) -> list[Pick]:
    """The label's information about a network's weights, by Monte Carlo dropout (Gal et al. 2017)."""
    examples, labels = case.examples
    network = Perceptron(case.features[examples], labels, len(case.belief.classes), DROPOUT, case.run)
    z = case.features[case.candidates]
    mean, own = torch.zeros(len(z), len(case.belief.classes)), torch.zeros(len(z))
    for _ in range(PASSES):
        probabilities = network(z).softmax(1)
        mean += probabilities / PASSES
        own += entropy_of(probabilities) / PASSES
    return best(
        case,
        entropy_of(mean) - own,
        budget,
        lambda _, score: f"Passes of a network with dropout disagree about it, by {score:.2f} nats.",
    )
