"""Whole runs of the `paper` recipe, from a batch to new knowledge and its report."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gmat import retention
from gmat.batch import Batch
from gmat.discovery import SMALLEST, nmi
from gmat.errors import InputError
from gmat.knowledge import Knowledge
from gmat.leaves import NARROW, moments
from gmat.novelty import Calibration
from gmat.paper import regrouping
from gmat.paper.cycle import Growth
from gmat.paper.lessons import Lesson, generative_replay
from gmat.paper.networks import Autoencoder, Network
from gmat.paper.prototypes import Prototypes
from gmat.paper.space import NetworkSpace
from gmat.paper.training import Trainer
from gmat.plans import fit_temperature
from gmat.records import Retention
from gmat.rows import Rows, positions
from gmat.run import Run
from gmat.runs import Facts, extended, read, warn_if_scant, with_words
from gmat.spaces import Space, fit_space
from gmat.spaces.image import PixelSpace
from gmat.tree import Tree

HELD_OUT = 4000  # or a tenth of the rows, if that is fewer
LEAST_REPLAY = 64  # rows per old prototype
CHECKED = 200  # fresh rows per old prototype, for the forgetting check


def train(batch: Batch, next_id: int, run: Run) -> tuple[Knowledge, Facts]:
    space = fit_space(batch.spec, batch.sample(run.settings.seed), filters=False)
    shape = _network_shape(space := extended(space, batch), run)
    rows = read(batch, space, run)
    warn_if_scant(rows, run)
    coder = Autoencoder()
    if shape:
        coder = Network(shape, run.settings.latent_width).initialised(rows.x, run.generator)
    after, latent = _learn(Knowledge(space=space, tree=Tree(next_id), trained_noise=True), coder, rows, run)
    return with_words(after, batch, latent), _agreement(after, latent)


def update(known: Knowledge, batch: Batch, run: Run) -> tuple[Knowledge, Facts]:
    coder = Autoencoder()
    if isinstance(known.space, NetworkSpace):
        space = extended(known.space.inner, batch)
        coder = known.space.network.copy(space.width).to(run.device)
        known = known.moved(run.device)
    else:
        space = extended(known.space, batch)
        known = known.moved(run.device, space)
    rows = read(batch, space, run)
    # Both before training changes the coder.
    reason = retention.contradiction(known, replace(rows, x=coder.encode_all(rows.x)), run)
    checked = generative_replay(known.leaves, coder, CHECKED, known.classes, run)
    was = coder.encode_all(checked.x)
    after, latent = _learn(replace(known, space=space), coder, rows, run)
    with run.part(0.95, 1, "checking for forgetting"):
        kept = _retention(known, after, was, coder.encode_all(checked.x), checked.source)
    return with_words(after, batch, latent), retention.facts(known, kept, run, reason)


def grow(
    known: Knowledge, batch: Batch, only: int | None, max_splits: int | None, run: Run
) -> tuple[Knowledge, Facts]:
    known = known.moved(run.device)
    rows = read(batch, known.space, run)
    with run.part(0.1, 1, "growing by splitting"):
        after = regrouping.grow(known, rows, only, max_splits, run)
    added = after.families.keys() - known.families.keys()
    return with_words(after, batch, rows, added), _agreement(after, rows)


def _agreement(known: Knowledge, rows: Rows) -> Facts:
    return {"nmi": nmi(rows, known.attention.place(rows.x).prototype)} if rows.names else {}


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


def _learn(known: Knowledge, coder: Autoencoder, rows: Rows, run: Run) -> tuple[Knowledge, Rows]:
    """Train `coder`, which reads `known.space`, and all the prototypes. Also returns the rows encoded."""
    held, old = _hold_out(rows, run), known.leaves
    lesson = Lesson.of(rows[~held])
    if old:
        names = [*rows.names, *(name for name in known.classes if name not in rows.names)]
        lesson += generative_replay(old, coder, max(LEAST_REPLAY, len(lesson) // len(old)), names, run)
    shown, floor = lesson, torch.tensor(known.space.floor).to(rows.x)
    if isinstance(coder, Network):
        floor = torch.full((coder.latent,), 1e-3, dtype=torch.float64, device=run.device)
    if rows.dither.any():
        shown = replace(lesson, x=lesson.x + rows.dither * run.normal(*lesson.x.shape, like=lesson.x))
    with run.part(0.1, 0.9, "growing by splitting"):
        trainer = Trainer(coder, shown, floor, run)
        if old:
            start = Prototypes.of(old, floor)
            if not isinstance(coder, Network):
                start = replace(start, variance=start.variance + rows.dither.square())
            growth = Growth(trainer, start, [leaf.owner for leaf in old], known.tree, len(old))
        else:
            tree, ids = known.tree.add(1)
            growth = Growth(trainer, trainer.first(), ids, tree)
        growth.optimal_splitting(run.settings.max_prototypes)
    with run.part(0.9, 0.95, "calibrating"):
        weights = trainer.weights(growth.prototypes) * lesson.weight[:, None]
        fitted = Prototypes.matching(coder.encode_all(lesson.x), weights, floor)
        latent = replace(rows, x=coder.encode_all(rows.x))
        leaves = fitted.leaves(growth.ids, latent, old)
        space = known.space
        if isinstance(coder, Network):
            some = run.subset(len(rows), 2000)
            residual = (coder.decode_all(latent.x[some]) - rows.x[some]).square().mean(0)
            coder.residual.lerp_(residual.float(), len(rows) / (len(rows) + sum(leaf.mass for leaf in old)))
            space = NetworkSpace(space, coder)
        after = replace(known, space=space, leaves=leaves, tree=growth.tree)
        return _calibrated(after, latent, held, run), latent


def _calibrated(known: Knowledge, rows: Rows, held: Tensor, run: Run) -> Knowledge:
    """With the distances of the held-out rows, and the temperature that best predicts their labels."""
    if not held.any() and len(known.calibration.distance):
        return known
    judged = rows[held] if held.any() else rows
    squared = known.attention.squared_mahalanobis(judged.x)
    distance, owner = squared.amin(1).sqrt().double(), known.attention.winners(squared)[0]
    weight = np.full(len(judged), len(rows) / len(judged))
    fresh = Calibration(distance.cpu().numpy(), weight, owner.cpu().numpy())
    known = replace(known, calibration=Calibration.join([known.calibration, fresh]))
    labelled = judged.label >= 0
    if labelled.sum() < 2 * SMALLEST or len(known.families) < 2:
        return known
    column = owner.new_tensor([known.classes.index(name) for name in rows.names])[judged.label[labelled]]
    attention = known.attention
    right = (attention.logits(squared[labelled]) + known.label_matrix.T[column].log()).argmax(1)
    return replace(
        known, temperature=fit_temperature(attention, squared[labelled], attention.owner[right], run)
    )


def _retention(
    before: Knowledge, after: Knowledge, was: Tensor, now: Tensor, source: Tensor
) -> list[Retention]:
    """How the two models answer for fresh replay, which each has encoded in its own way (`was` and `now`)."""
    old_ids, old_labels = retention.answers(before, was)
    new_ids, new_labels = retention.answers(after, now)
    renamed = source.new_tensor([after.classes.index(label) for label in before.classes])
    found = []
    for prototype in before.families:
        drawn = before.attention.owner[source] == prototype
        mine = drawn & (old_ids == prototype) if (old_ids[drawn] == prototype).any() else drawn
        label_retained = None
        if before.label_shares[prototype]:
            same = renamed[old_labels[mine]] == new_labels[mine]
            label_retained = same.float().mean().item()
        mass = now.new_tensor([leaf.mass for leaf in before.leaves])[source[drawn]]
        mean, variance = moments(after.families[prototype])
        shift = (mean - mass @ now[drawn] / mass.sum()).square().sum()
        found.append(
            Retention(
                prototype=prototype,
                retained=(new_ids == old_ids)[mine].float().mean().item(),
                label_retained=label_retained,
                moved=(shift / variance.sum()).sqrt().item(),
            )
        )
    return found
