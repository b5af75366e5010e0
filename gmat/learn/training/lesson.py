"""What an encoder is trained on: the batch, the memory, and decoded replay of what neither has."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gmat.encoders import neighbours
from gmat.encoders.networks import Network
from gmat.encoders.principal import components
from gmat.encoders.search import nearest
from gmat.learn.doubt import STRANGE, gross_outliers
from gmat.learn.drift import main_label
from gmat.learn.remembering import as_rows
from gmat.learn.rows import Rows
from gmat.learn.separation import SMALLEST
from gmat.mixture.leaves import replay
from gmat.mixture.state import State
from gmat.run import Run

MOST_ROWS = 40_000  # of a batch. The search for their neighbours is quadratic
HELD_OUT = 0.1
REPLAYED, REPLAYED_PER_LEAF = 12_000, 300
BESIDE = 0.1  # of a prototype's support is replayed even if the memory stands for it all
NEW_SHARE = (0.25, 0.6)  # the least and the most of an update's training that its unfamiliar rows get
FEW = 200  # unfamiliar rows get no more than their share of this many, or they would be learned by heart


@dataclass(frozen=True, kw_only=True)
class Lesson:
    rows: Rows  # the samples and then the replay, in the features that the network reads
    near: Tensor  # samples x neighbours
    held_out: Tensor  # per row, like the rest
    chance: Tensor  # of being drawn, up to a constant
    code: Tensor  # where the encoder put it before this training
    familiar: Tensor  # whether it should stay there
    distance: Tensor  # what its novelty was, or 0 to a blank model

    @property
    def real(self) -> Tensor:
        return torch.arange(len(self.rows), device=self.near.device) < len(self.near)


def samples_for(known: State, batch: Rows, run: Run) -> tuple[Rows, Tensor]:
    """The batch and the memory in fixed features, without gross outliers, and which rows are remembered."""
    blank = replace(known, space=known.space.fixed, leaves=())
    # A label that was withdrawn from a whole prototype is still on its remembered rows.
    labels = np.array([name if name in known.classes else None for name in known.memory.label], object)
    remembered = as_rows(blank, replace(known.memory, label=labels), run)
    chosen = batch[run.subset(len(batch), MOST_ROWS)]
    rows = replace(chosen, weight=chosen.weight * len(batch) / len(chosen)) + remembered
    gross = gross_outliers(blank, rows)
    old = torch.arange(len(rows), device=run.device) >= len(chosen)
    return (rows[~gross], old[~gross]) if gross.any() and not gross.all() else (rows, old)


def lesson_of(known: State, samples: Rows, remembered: Tensor, network: Network, run: Run) -> Lesson:
    held_out = _is_held_out(samples)
    # A row that came twice will come again, so it is both taught and judged.
    taught = ~held_out | (samples.copies > 1) | held_out.all()
    near = _neighbours(samples, taught, run)
    rows = replace(samples, x=network.read(samples.dithered(run)))
    if known.leaves:
        rows += generative_replay(known, rows, network, run)
        spared = run.uniform(len(rows) - len(samples)) < HELD_OUT
        held_out, taught = torch.cat([held_out, spared]), torch.cat([taught, ~spared])
    code, chance = network.encode_all(rows.x), rows.weight * taught
    distance, familiar = torch.zeros_like(chance), torch.zeros_like(taught)
    if known.leaves:
        distance = known.novelty.distance(known.attention.place(code).distance, network.errors(rows.x, code))
        familiar = _is_familiar(known, rows, distance, near, remembered)
        new, old = chance[~familiar].sum(), chance[familiar].sum()
        share = (new / (new + old)).clamp(min(NEW_SHARE[0], int((~familiar).sum()) / FEW), NEW_SHARE[1])
        chance = chance * torch.where(familiar, (1 - share) / old, share / new.clamp_min(1e-9))
    return Lesson(
        rows=rows,
        near=near,
        held_out=held_out,
        chance=chance,
        code=code,
        familiar=familiar,
        distance=distance,
    )


def generative_replay(known: State, like: Rows, network: Network, run: Run) -> Rows:
    """Section 3.4: decoded draws from the leaves, which stand for the samples that the memory doesn't."""
    supports = known.memory.supports
    lacking = {p: max(1 - supports.get(p, 0) / known.support(p), BESIDE) for p in known.families}
    count = min(REPLAYED, REPLAYED_PER_LEAF * len(known.leaves))
    # Between the paper's even draws, which starve a wide prototype, and those that starve a rare one.
    z, source = replay([replace(leaf, mass=leaf.mass**0.5) for leaf in known.leaves], count, run)
    label = [known.classes.index(main) if (main := main_label(leaf)) else -1 for leaf in known.leaves]
    weight = z.new_tensor([leaf.mass * lacking[leaf.owner] for leaf in known.leaves]) / source.bincount()
    rows = like.unlabelled(network.generate(z, run))
    return replace(
        rows, label=source.new_tensor(label)[source], names=tuple(known.classes), weight=weight[source]
    )


def _is_held_out(rows: Rows) -> Tensor:
    """A tenth of the rows, chosen by their values, so that no later training sees them either."""
    probe = torch.arange(1, rows.x.shape[1] + 1).double().square().cos().to(rows.x)
    rare = (rows.label + 1).bincount()[rows.label + 1] < SMALLEST
    return ((97 * (rows.x @ probe).double() + 0.5).remainder(1) < HELD_OUT) & ~rare


def _neighbours(rows: Rows, taught: Tensor, run: Run) -> Tensor:
    """Rows x neighbours, among the rows that are taught. A lone row is its own."""
    unit = neighbours.directions(components(rows.dithered(run), neighbours.COMPONENTS, run))
    among = taught.nonzero()[:, 0]
    near = nearest(unit, unit[among], min(neighbours.count_for(len(among)) + 1, len(among)), run)[1]
    return among[near[:, 1:] if len(among) > 1 else near]


def _is_familiar(known: State, rows: Rows, distance: Tensor, near: Tensor, remembered: Tensor) -> Tensor:
    """A sample is judged by its neighbours, since any cluster has both strange and plain rows.

    The old encoder may take a new kind for an old one, but its rows have no remembered neighbours.
    """
    strangeness = torch.from_numpy(known.novelty.calibration.percentile(distance.cpu().numpy())).to(distance)
    familiar = torch.tensor([*(name in known.classes for name in rows.names), True]).to(near.device)[
        rows.label
    ]
    familiar[: len(near)] &= strangeness[near].mean(1) <= STRANGE
    if remembered.any():
        familiar[: len(near)] &= remembered | remembered[near].any(1) | (rows.label[: len(near)] >= 0)
    return familiar
