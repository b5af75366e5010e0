"""An encoding that keeps neighbours together, so that wide clusters become islands in a narrow space.

`encode` gives each row a latent vector of its own, which is quick, and serves only while clusters are sought.
A network learns the same encoding from `neighbour_loss`.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from gmat.encoders.search import likely_neighbours, squared_distances
from gmat.run import Run

COMPONENTS = 96
WHITENING = 0.4  # 1 would give every component the same variance
NEIGHBOURS = 10
NEGATIVES = 4
REPULSION = 1.5
NETWORK_REPULSION = 5  # more, since a smooth map is slower to part clusters
EPOCHS = 500
RATE = 0.5


def directions(principal: Tensor) -> Tensor:
    """Unit rows whose angles tell how alike the samples are, from the rows' first `COMPONENTS`."""
    z = principal.float()
    z = z / z.square().mean(0).clamp_min(1e-6) ** (WHITENING / 2)
    # The constant column keeps rows near the centre, whose directions are noise, near each other.
    return normalize(pad(z, (0, 1), value=0.3 * z.norm(dim=1).median().item() + 1e-6))


def count_for(rows: int) -> int:
    return min(NEIGHBOURS, max(rows // 10, 3))


def partners(near: Tensor, run: Run) -> Tensor:
    """One of each row's neighbours, with the nearer ones the likelier."""
    draw = run.uniform(len(near), 1)
    return near.gather(1, (draw * draw.sqrt() * near.shape[1]).long())[:, 0]


def neighbour_loss(z: Tensor, partner: Tensor, others: Tensor) -> Tensor:
    """The cross-entropy of each row being its partner's neighbour, and not that of the `others`."""
    near, apart = (z - partner).square().sum(1), squared_distances(z, others)
    return (2 + near).log().mean() + NETWORK_REPULSION * torch.log1p(1 / (1 + apart)).mean()


def encode(principal: Tensor, run: Run) -> Tensor:
    """A latent vector per row, such that two rows are neighbours with probability 1 / (2 + distance^2)."""
    rows, unit = len(principal), directions(principal)
    with run.part(0, 0.5):
        near = likely_neighbours(unit, count_for(rows), run)
    z = unit[:, : run.settings.latent_width].T.contiguous()  # a row per column vectorises twice as well
    z = 2 * z / z[0].std().clamp_min(1e-6)
    for epoch in range(EPOCHS):
        # Stochastic gradient descent on the cross-entropy, written out: autograd would double the time.
        partner = partners(near, run).expand_as(z)
        gap = z.gather(1, partner).sub_(z)
        pull = gap.mul_(2 / (2 + gap.square().sum(0)))
        step = pull.scatter_add(1, partner, -pull)
        for _ in range(NEGATIVES):
            gap = z.gather(1, run.integers(rows, rows).expand_as(z)).sub_(z)
            apart = gap.square().sum(0)
            step.addcmul_(gap, -REPULSION / ((1 + apart) * (2 + apart)))
        z.add_(step, alpha=RATE * (1 - epoch / EPOCHS))
        if epoch % 25 == 0:
            run.tick(0.5 + 0.5 * epoch / EPOCHS)
    return z.T.contiguous()
