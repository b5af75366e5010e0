"""The paper's figures, drawn with the `paper` recipe: python -m benchmarks.paper_figures"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import datasets
from gmat import GMAT
from gmat.records import Array

SPLITS = 19
ROWS = 15_000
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
    plain = GMAT(recipe="paper").fit(x, moon)
    encoded = GMAT(recipe="paper", encoder="mlp", latent_width=2).fit(x, moon)

    def score(model: GMAT) -> str:
        right = (model.predict(fresh) == truth.astype(str)).mean()
        return f"{len(model.prototypes)} prototypes, {right:.1%} right"

    figure = Figure((9, 2.6), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    grid = np.meshgrid(np.linspace(-1.5, 2.5, 160), np.linspace(-1, 1.5, 100))
    for axes, model, name in ((first, plain, "No encoder"), (second, encoded, "MLP")):
        answer = model.predict(np.stack(grid, axis=2).reshape(-1, 2)).reshape(grid[0].shape) == "1"
        axes.contourf(*grid, answer, levels=[-0.5, 0.5, 1.5], colors=["C0", "C1"], alpha=0.15)
        _scatter(axes, x, moon, f"{name}: {score(model)}")
        axes.set_aspect("equal")
    _scatter(third, encoded.embed(x), moon, "The MLP's latent space")
    return figure


def _pictures(axes: Axes, images: Array) -> None:
    """Lines x columns x height x width, as one picture."""
    axes.imshow(np.block([list(line) for line in images]), cmap="gray_r", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False)


def prototypes(folder: Path) -> Figure:
    """Split-MNIST with labels and replay alone: what the decoder gives once all five pairs are learned."""
    data, model = datasets.mnist(folder), GMAT(recipe="paper", memory_rows=0)
    x, digit = data.x_train[:ROWS], data.y_train[:ROWS]
    for pair in range(5):
        model.partial_fit(x[digit // 2 == pair], digit[digit // 2 == pair])
    right = (model.predict(data.x_test) == data.y_test.astype(str)).mean()
    found = [p.id for p in sorted(model.prototypes, key=lambda prototype: prototype.label or "")]
    tests = np.stack([data.x_test[data.y_test == number][0] for number in range(10)])
    parts = {
        "means": np.array([[model.profile(prototype).mean for prototype in found]]),
        "generated": np.stack([model.generate(prototype, 3) for prototype in found], axis=1),
        "test digits,\nrebuilt": np.stack([tests, model.reconstruct(tests).samples]),
    }
    figure = Figure((6, 4), layout="constrained")
    figure.suptitle(f"Five labelled pairs in turn, none kept: {right:.1%} right on test digits", fontsize=9)
    for axes, name in zip(figure.subplots(3, height_ratios=[1, 3, 2]), parts, strict=True):
        _pictures(axes, parts[name])
        axes.set_ylabel(name, fontsize=8)
    return figure


def splitting(folder: Path) -> Figure:
    """MNIST with no labels, from one prototype, a split at a time."""
    data = datasets.mnist(folder)
    x, model = data.x_train[:ROWS], GMAT(recipe="paper")
    model.merge([prototype.id for prototype in model.fit(x).prototypes])
    strength, agreement = [], []
    for _ in range(SPLITS):
        model.grow(x, max_splits=1)
        assert model.report is not None
        strength.append(next(c.strength for c in model.report.cycles[-1].candidates if c.accepted))
        agreement.append(normalized_mutual_info_score(data.y_test, model.predict(data.x_test)))

    figure = Figure((7, 3.8), layout="constrained")
    axes, below = figure.subplots(2, height_ratios=[3, 1])
    counts = np.arange(2, SPLITS + 2)
    axes.bar(counts, strength, label="strength")
    axes.set(xlabel="prototypes after the split", ylabel="share of the variance", xticks=counts)
    beside = axes.twinx()
    beside.plot(counts, agreement, "C1.-", label="NMI on test digits")
    beside.set(ylabel="NMI", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    _pictures(below, np.array([model.profile(p.id).mean for p in model.prototypes]).reshape(2, -1, 28, 28))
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
