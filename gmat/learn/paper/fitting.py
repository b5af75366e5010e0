"""The encoder, the decoder and the prototypes, trained together on a batch and on replay."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.encoders.networks import Autoencoder, Network
from gmat.encoders.space import NetworkSpace
from gmat.errors import InputError
from gmat.features import Space
from gmat.features.image import PixelSpace
from gmat.learn.calibrating import HeldOut, calibrate
from gmat.learn.paper.cycle import Growth, as_leaves
from gmat.learn.paper.lessons import Lesson, generative_replay
from gmat.learn.paper.training import Trainer
from gmat.learn.plans import HELD_OUT, Learned
from gmat.learn.rows import Rows, positions
from gmat.mixture.equations import diagonal_m_step
from gmat.mixture.gaussians import Mixture
from gmat.mixture.leaves import NARROW
from gmat.mixture.state import State
from gmat.run import Run

LEAST_REPLAY = 64  # rows per old prototype


def _coder(known: State, rows: Rows, run: Run) -> Autoencoder:
    """One to train: a copy of the model's own, or for a blank model a new one."""
    if isinstance(known.space, NetworkSpace):
        return known.space.network.copy(known.space.fixed.width).to(run.device)
    if known.leaves or not (shape := _network_shape(known.space, run)):
        return Autoencoder()
    return Network(shape, run.settings.latent_width).initialised(rows.x, run.generator)


def _network_shape(space: Space, run: Run) -> tuple[int, ...]:
    """The shape of the encoder's input. Empty for the identity."""
    encoder = run.settings.encoder
    if isinstance(space, PixelSpace) and encoder in ("auto", "cnn"):
        return space.kept
    if encoder == "cnn":
        raise InputError(
            "The `cnn` encoder reads the pixels of small images. Use `mlp` or `auto` for this data."
        )
    plain = space.width <= NARROW or space.distinct_features
    return () if encoder == "identity" or (encoder == "auto" and plain) else (space.width,)


def _hold_out(rows: Rows, run: Run) -> Tensor:
    """The same share of each label's rows, rounded down so that a rare label loses none."""
    held, every = torch.zeros_like(rows.fair), max(10, len(rows) // HELD_OUT)
    for index in positions(rows.label).values():
        held[index[run.subset(len(index), len(index) // every)]] = True
    return held & rows.fair


def fit(known: State, rows: Rows, run: Run) -> Learned:
    """Train on rows of fixed features. A network can't be fitted once per fold, so it never sees a tenth."""
    coder, held, old, space = _coder(known, rows, run), _hold_out(rows, run), known.leaves, known.space.fixed
    lesson = Lesson.of(rows[~held])
    if old:
        names = [*rows.names, *(name for name in known.classes if name not in rows.names)]
        lesson += generative_replay(old, coder, max(LEAST_REPLAY, len(lesson) // len(old)), names, run)
    shown, floor = lesson, torch.tensor(space.floor).to(rows.x)
    if isinstance(coder, Network):
        floor = torch.full((coder.latent,), 1e-3, dtype=torch.float64, device=run.device)
    if rows.dither.any():
        shown = replace(lesson, x=lesson.x + rows.dither * run.normal(*lesson.x.shape, like=lesson.x))
    with run.part(0, 0.95, "growing by splitting"):
        trainer = Trainer(coder, shown, floor, run)
        if old:
            start = Mixture.of(old)
            dither = 0 if isinstance(coder, Network) else rows.dither.square()
            start = replace(start, rest=start.rest.maximum(floor.square()) + dither)
            growth = Growth(trainer, start, [leaf.owner for leaf in old], known.tree, len(old))
        else:
            tree, ids = known.tree.add(1)
            growth = Growth(trainer, trainer.first(), ids, tree)
        growth.optimal_splitting(run.settings.max_prototypes)
    with run.part(0.95, 1, "calibrating"):
        weights = trainer.weights(growth.prototypes) * lesson.weight[:, None]
        fitted = diagonal_m_step(coder.encode_all(lesson.x), weights, floor)
        latent = replace(rows, x=coder.encode_all(rows.x))
        leaves = as_leaves(fitted, growth.ids, latent, old)
        if isinstance(coder, Network):
            some = run.subset(len(rows), 2000)
            residual = (coder.decode_all(latent.x[some]) - rows.x[some]).square().mean(0)
            coder.residual.lerp_(residual.float(), len(rows) / (len(rows) + sum(leaf.mass for leaf in old)))
            space = NetworkSpace(space, coder)
        after = replace(known, space=space, leaves=leaves, tree=growth.tree)
        return Learned(calibrate(known, after, latent, _judged(after, latent, held), run), ())


def _judged(known: State, rows: Rows, held: Tensor) -> HeldOut:
    """A labelled row belongs to the likeliest prototype that has its label."""
    label, attention = rows.label[held], known.attention
    squared, planned = attention.squared_mahalanobis(rows.x[held]), torch.full_like(label, -1)
    if (told := label >= 0).any():
        column = label.new_tensor([known.classes.index(name) for name in rows.names])[label[told]]
        right = (attention.logits(squared[told]) + known.label_matrix.T[column].log()).argmax(1)
        planned[told] = attention.owner[right]
    return HeldOut.of(known, held.nonzero()[:, 0], squared, len(rows), planned)
