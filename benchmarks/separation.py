"""How often one cluster is cut in two, and how far apart two must lie: python -m benchmarks.separation"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.table import Figures, options, show
from gmat import GMAT
from gmat.learn import separation
from gmat.records import Array

DRAWS = 8
SIZES = (40, 150, 600, 2500)
WIDTHS = (1, 2, 6, 20, 100)


def _embedding(random: np.random.Generator, rows: int, width: int) -> Array:
    return random.normal(size=(rows, 5)) @ random.normal(size=(5, width)) + random.normal(size=(rows, width))


SHAPES: dict[str, Callable[[np.random.Generator, int, int], Array]] = {
    "gaussian": lambda random, rows, width: (
        random.normal(size=(rows, width)) / np.arange(1, width + 1) ** 0.5
    ),
    "even": lambda random, rows, width: random.uniform(size=(rows, width)) / np.arange(1, width + 1) ** 0.5,
    "heavy-tailed": lambda random, rows, width: random.standard_t(4, (rows, width)),
    "skewed": lambda random, rows, width: random.gamma(2, size=(rows, width)),
    "low-rank": _embedding,
}


def false_splits(shape: str, draws: int) -> Figures:
    """Per size, the fits of one cluster that give several prototypes."""
    figures: dict[str, int] = {"fits of each size": draws * len(WIDTHS)}
    for rows in SIZES:
        cases = ((draw, width) for draw in range(draws) for width in WIDTHS)
        fits = (
            GMAT(seed=d).fit(SHAPES[shape](np.random.default_rng([d, rows, w]), rows, w)) for d, w in cases
        )
        figures[f"cut, of {rows} rows"] = sum(len(model.prototypes) > 1 for model in fits)
    return figures


def one_cut(level: separation.Level) -> Figures:
    """The share of given cuts through evenly spread rows, the hardest case with one mode, that part them."""
    random, figures = np.random.default_rng(0), {}
    for rows in (20, 50, 200, 1000):
        cuts = (np.split(np.sort(random.uniform(size=(rows, 1)), axis=0), 2) for _ in range(4000))
        figures[f"{rows} rows"] = float(np.mean([separation.valley(a, b, level).parts for a, b in cuts]))
    return figures


def power(gap: float, draws: int) -> Figures:
    """Per size, the fits that find both of two Gaussians, so many standard deviations apart."""
    figures: dict[str, int] = {"fits of each size": 5 * draws}
    for rows in SIZES[:3]:
        shift = gap * np.outer(np.arange(rows) % 2, np.eye(6)[0])
        fits = (
            GMAT(seed=d).fit(np.random.default_rng(d).normal(size=(rows, 6)) + shift)
            for d in range(5 * draws)
        )
        figures[f"found, of {rows} rows"] = sum(len(model.prototypes) == 2 for model in fits)
    return figures


ROWS: dict[str, Callable[[], Figures]] = {
    "one-cut": partial(one_cut, separation.SINGLE),
    "one-cut-lenient": partial(one_cut, separation.UNENCODED),
    **{shape: partial(false_splits, shape, DRAWS) for shape in SHAPES},
    **{f"{gap}-apart": partial(power, gap, DRAWS) for gap in (3, 4, 5, 6)},
}

if __name__ == "__main__":
    for name in options(__doc__, ROWS, ["gmat"]).rows:
        show(name, "gmat", [ROWS[name]()])
