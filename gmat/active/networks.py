"""The small models that some strategies train. They draw from the run's generator, never torch's own."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gmat.run import Run

HIDDEN = 128
STEPS = 120


def minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor], rate: float, run: Run) -> None:
    with torch.enable_grad():
        optimiser = torch.optim.Adam([p.requires_grad_() for p in parameters], lr=rate)
        for _ in range(STEPS):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
            run.tick()
    for parameter in parameters:
        parameter.requires_grad_(False)


class Perceptron:
    """One hidden layer. Dropout, if any, stays on when it answers: one mask for all the rows of a call."""

    def __init__(self, z: Tensor, target: Tensor, classes: int, dropout: float, run: Run) -> None:
        self.dropout, self.run = dropout, run
        self.first, self.bias = run.normal(z.shape[1], HIDDEN, like=z), run.normal(HIDDEN, like=z) / 2
        self.second = z.new_zeros(HIDDEN, classes)
        balance = 1 / target.bincount(minlength=classes).clamp_min(1)
        minimise(
            lambda: torch.nn.functional.cross_entropy(self(z, masks=len(z)), target, balance),
            [self.first, self.bias, self.second],
            0.02,
            run,
        )

    def __call__(self, z: Tensor, masks: int = 1) -> Tensor:
        hidden = torch.addmm(self.bias, z, self.first).relu()
        if self.dropout:
            hidden = hidden * ((self.run.uniform(masks, HIDDEN) >= self.dropout) / (1 - self.dropout))
        return hidden @ self.second
