"""An encoding that keeps neighbours together, so that wide clusters become islands in a narrow space.

Each row gets a latent vector of its own rather than a network's output. It is needed only while clusters
are sought, and a network is four times slower to train and folds many clusters into few dimensions.
"""

from torch import Tensor
from torch.nn.functional import normalize, pad

from gmat.encoders.search import nearest_others
from gmat.run import Run

COMPONENTS = 96
WHITENING = 0.4  # 1 would give every component the same variance
NEIGHBOURS = 10
NEGATIVES = 4
REPULSION = 1.5
EPOCHS = 500
RATE = 0.5


def directions(principal: Tensor) -> Tensor:
    """Unit rows whose angles tell how alike the samples are, from the rows' first `COMPONENTS`."""
    z = principal.float()
    z = z / z.square().mean(0).clamp_min(1e-6) ** (WHITENING / 2)
    # The constant column keeps rows near the centre, whose directions are noise, near each other.
    return normalize(pad(z, (0, 1), value=0.3 * z.norm(dim=1).median().item() + 1e-6))


def encode(principal: Tensor, run: Run) -> Tensor:
    """A latent vector per row, such that two rows are neighbours with probability 1 / (2 + distance^2)."""
    rows, unit = len(principal), directions(principal)
    with run.part(0, 0.5):
        near = nearest_others(unit, min(NEIGHBOURS, max(rows // 10, 3)), run)[1]
    z = unit[:, : run.settings.latent_width]
    z = 2 * z / z[:, 0].std().clamp_min(1e-6)
    for epoch in range(EPOCHS):
        # Stochastic gradient descent on the cross-entropy, written out: autograd would double the time.
        rank = (run.uniform(rows, 1) ** 1.5 * near.shape[1]).long()
        partner = near.gather(1, rank)[:, 0]
        gap = z - z.index_select(0, partner)
        pull = 2 * gap / (2 + gap.square().sum(1, keepdim=True))
        step = (-pull).index_add_(0, partner, pull)
        for _ in range(NEGATIVES):
            gap = z - z.index_select(0, run.integers(rows, rows))
            apart = gap.square().sum(1, keepdim=True)
            step.addcmul_(gap, REPULSION / ((1 + apart) * (2 + apart)))
        z = z + RATE * (1 - epoch / EPOCHS) * step
        if epoch % 25 == 0:
            run.tick(0.5 + 0.5 * epoch / EPOCHS)
    return z
