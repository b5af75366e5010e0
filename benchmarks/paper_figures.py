"""The paper's figures, drawn with the `paper` recipe: python -m benchmarks.paper_figures"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import datasets
from benchmarks.paper_budget import ROWS, paper_model
from gmat import GMAT
from gmat.encoders.networks import Network
from gmat.learn.paper.cycle import Growth
from gmat.learn.paper.lessons import Lesson
from gmat.learn.paper.training import Trainer
from gmat.mixture.attention import Attention
from gmat.mixture.tree import Tree
from gmat.records import Array
from gmat.run import Run
from gmat.settings import Settings

SPLITS = 30
SPLIT_ROWS = 2000
TEST_ROWS = 2000


def _scatter(axes: Axes, x: Array, kind: Array, title: str) -> None:
    axes.scatter(x[:, 0], x[:, 1], c=kind, s=3, cmap="tab10", vmin=0, vmax=9, linewidths=0)
    axes.set_title(title, fontsize=9)


def _ellipses(axes: Axes, model: GMAT) -> None:
    """Each prototype's mean, and one and two standard deviations around it."""
    for prototype in model.prototypes:
        profile = model.profile(prototype.id)
        axes.plot(*profile.mean, "kx", markersize=5)
        for reach in (1, 2):
            width, height = 2 * reach * np.array(profile.spread)
            axes.add_patch(Ellipse(profile.mean, width, height, fill=False, linewidth=0.6))
    axes.set_aspect("equal")


def blobs(_: Path) -> Figure:
    centres = [[0, 0], [11, 2], [2, 11], [13, 13], [23, 6]]
    x, kind = make_blobs(
        [400, 300, 200, 100, 50], centers=centres, cluster_std=[1.5, 1, 1.2, 0.8, 1], random_state=0
    )
    model = GMAT(recipe="paper").fit(x)
    figure = Figure((4.5, 3.2), layout="constrained")
    axes = figure.subplots()
    _scatter(axes, x, kind, f"No labels, no encoder: {len(model.prototypes)} prototypes")
    _ellipses(axes, model)
    return figure


def moons(_: Path) -> Figure:
    x, moon = make_moons(1000, noise=0.1, random_state=0)
    fresh, truth = make_moons(TEST_ROWS, noise=0.1, random_state=1)
    plain = GMAT(recipe="paper", patience=3).fit(x, moon)
    encoded = GMAT(recipe="paper", patience=3, encoder="mlp", latent_width=2).fit(x, moon)

    def score(model: GMAT) -> str:
        right = (model.predict(fresh) == truth.astype(str)).mean()
        return f"{len(model.prototypes)} prototypes, {right:.1%} right"

    figure = Figure((9, 2.6), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    _scatter(first, x, moon, f"No encoder: {score(plain)}")
    _ellipses(first, plain)
    grid = np.meshgrid(np.linspace(-1.5, 2.5, 160), np.linspace(-1, 1.5, 100))
    answer = encoded.predict(np.stack(grid, axis=2).reshape(-1, 2)).reshape(grid[0].shape) == "1"
    second.contourf(*grid, answer, levels=[-0.5, 0.5, 1.5], colors=["C0", "C1"], alpha=0.15)
    _scatter(second, x, moon, f"MLP: {score(encoded)}")
    second.plot(*np.array([encoded.profile(p.id).mean for p in encoded.prototypes]).T, "kx", markersize=5)
    second.set_aspect("equal")
    _scatter(third, encoded.embed(x), moon, "The MLP's latent space")
    return figure


def prototypes(folder: Path) -> Figure:
    """Split-MNIST with labels: the decoded means once all five pairs of digits have been learned."""
    data, model = datasets.mnist(folder), paper_model(0)
    x, digit = data.x_train[:ROWS], data.y_train[:ROWS]
    for pair in range(5):
        model.partial_fit(x[digit // 2 == pair], digit[digit // 2 == pair])
    right = (model.predict(data.x_test[:TEST_ROWS]) == data.y_test[:TEST_ROWS].astype(str)).mean()
    found = sorted(model.prototypes, key=lambda prototype: prototype.label or "")
    lines = -(-len(found) // 10)
    figure = Figure((7, 0.4 + 0.9 * lines), layout="constrained")
    figure.suptitle(f"Five labelled pairs in turn, none kept: {right:.1%} right on test digits", fontsize=9)
    for place, prototype in enumerate(found, 1):
        axes = figure.add_subplot(lines, 10, place)
        axes.imshow(model.profile(prototype.id).mean, cmap="gray_r", vmin=0, vmax=255)
        axes.set_title(prototype.label or "none", fontsize=8)
        axes.axis("off")
    return figure


def splitting(folder: Path) -> Figure:
    """MNIST with no labels, as the paper does it: the strongest split is made, with evidence or without."""
    data = datasets.mnist(folder)
    x, test = (
        torch.tensor(part).flatten(1) / 255 for part in (data.x_train[:SPLIT_ROWS], data.x_test[:TEST_ROWS])
    )
    run, none = Run(Settings(recipe="paper", max_epochs=10), "cpu"), torch.full((len(x),), -1)
    network = Network((1, 28, 28), run.settings.latent_width).initialised(x, run.generator)
    trainer = Trainer(network, Lesson(x, none, none, torch.ones(len(x))), torch.tensor(1e-3).double(), run)
    tree, ids = Tree().add(1)
    growth = Growth(trainer, trainer.first(), ids, tree)
    growth.train()
    run.settings = run.settings.model_copy(update={"max_epochs": 1})
    splits, agreement = [], []
    for _ in range(SPLITS):
        number, split = growth.score()[0]
        growth.split(number, split)
        growth.train()
        found = Attention.plain(growth.prototypes).place(network.encode_all(test)).prototype
        splits.append(split)
        agreement.append(normalized_mutual_info_score(data.y_test[:TEST_ROWS], found))

    figure = Figure((7, 3.8), layout="constrained")
    axes, below = figure.subplots(2, height_ratios=[3, 1])
    steps, strength = np.arange(1, SPLITS + 1), np.array([split.strength for split in splits])
    evident = np.array([split.evidence.distinct for split in splits])
    axes.bar(steps[evident], strength[evident], color="C0", label="strength, with evidence")
    axes.bar(steps[~evident], strength[~evident], color="0.75", label="strength, without")
    axes.set(xlabel="split", ylabel="nats per row")
    beside = axes.twinx()
    beside.plot(steps, agreement, "C1.-", label="NMI on test digits")
    beside.set(ylabel="NMI", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    means = network.decode_all(growth.prototypes.mean).view(-1, 28, 28)
    tiles = torch.cat([means, torch.zeros(1, 28, 28)]).view(2, 16, 28, 28).permute(0, 2, 1, 3).reshape(56, -1)
    below.imshow(tiles, cmap="gray_r", vmin=0, vmax=1)
    below.axis("off")
    return figure


def main() -> None:
    figures = {draw.__name__: draw for draw in (blobs, moons, prototypes, splitting)}
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    parser.add_argument("--only", nargs="+", choices=figures, default=list(figures))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        path = options.out / f"paper-{name}.png"
        figures[name](options.data).savefig(path, dpi=90)
        print(path, flush=True)


if __name__ == "__main__":
    main()
