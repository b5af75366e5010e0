"""A round of training: gradient descent on the loss, within a budget and with patience."""

import math

import torch

from gmat.encoders.networks import Network
from gmat.learn.training.lesson import Lesson
from gmat.learn.training.loss import Prototypes, loss
from gmat.run import Run

BATCH = 128  # rows in a step. Each sample among them brings a neighbour too
RISING, FALLING = 0.05, 0.4  # the shares of a round in which the rate does so
GAIN = 0.01  # a pass must lower the loss by this share to count as progress
SHORTEST_PASS = 50  # steps
LARGEST_GRADIENT = 5.0


def train(
    network: Network, lesson: Lesson, prototypes: Prototypes | None, steps: int, rate: float, run: Run
) -> float:
    """Train in place, and return the last pass's loss. When patience runs out, the rate starts to fall."""
    settings, per_epoch = run.settings, math.ceil(len(lesson.rows) / BATCH)
    steps, per_pass = min(steps, settings.max_epochs * per_epoch), max(per_epoch, SHORTEST_PASS)
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    rising, falling = math.ceil(RISING * steps), math.ceil(FALLING * steps)
    edges = lesson.chance.cumsum(0)[:-1] / lesson.chance.sum()
    step, best, waited, mean = 0, math.inf, 0, 0.0
    while step < steps:
        count, total = min(per_pass, steps - step), edges.new_zeros(())
        for index in torch.searchsorted(edges, run.uniform(count, BATCH).sort(1).values.double(), right=True):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / rising, 1, (steps - step) / falling)
            optimiser.zero_grad()
            value = loss(network, lesson, index, prototypes, run)
            value.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT, foreach=True)
            optimiser.step()
            total, step = total + value.detach(), step + 1
            run.tick(step / steps)
        mean = total.item() / count
        best, waited = (mean, 0) if mean < (1 - GAIN) * best else (best, waited + 1)
        if waited >= settings.patience:
            steps = min(steps, step + falling)
    return mean
