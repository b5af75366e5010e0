"""What each departure from the paper is worth, and four tables, of which the defaults never met two.

python -m benchmarks.ablations
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import torch

from benchmarks import datasets, peers
from benchmarks.table import Figures, clustering, load, options, show
from gmat import GMAT
from gmat.features import SPACES
from gmat.features.image import PixelSpace
from gmat.learn import growth, plans, separation
from gmat.mixture import attention

ROWS = 6000
UNSEEN = ["texture", "segment"]  # keep these out of any tuning


def _one_leaf(owner: int, x: torch.Tensor, run: Any, fine: bool = False) -> torch.Tensor:
    return torch.zeros(len(x), dtype=torch.long)


def _no_trials(*arguments: Any, grow: Callable[..., Any] = growth.grow, **named: Any) -> Any:
    return grow(*arguments, **named | {"trials": 0})


def _own_noise(leaves: Any, rule: Any, floor: torch.Tensor, constants: Any) -> torch.Tensor:
    rest = torch.stack([leaf.rest for leaf in leaves])
    return rest.mean(1, keepdim=True).expand_as(rest) + floor.square()


SWITCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "nothing": nullcontext,
    "fixed-filters": lambda: patch.dict(SPACES, image=PixelSpace),
    "neighbour-encoding": nullcontext,  # a setting
    "merging": lambda: patch.object(separation.Valley, "parts", True),
    "trial-splits": lambda: patch.object(growth, "grow", _no_trials),
    "several-leaves": lambda: patch.object(plans, "partition", _one_leaf),
    "low-rank": lambda: patch("gmat.mixture.leaves.rank_for", return_value=0),
    "shared-noise": lambda: patch("gmat.mixture.state.noise_of", _own_noise),
    "log-determinant-and-prior": lambda: patch.object(
        attention.Attention, "bias", property(lambda self: torch.zeros_like(self.mass))
    ),
}


def switched_off(switch: str, given: argparse.Namespace) -> Figures:
    """Unlabelled MNIST and R15, and labelled Fashion-MNIST and moons, each on at most `ROWS` rows."""
    from sklearn.datasets import make_moons

    digits, garments = load(datasets.mnist, given), load(datasets.fashion, given)
    (ring, kinds), moons = datasets.shape(given.data, "R15"), make_moons(2000, noise=0.1, random_state=0)
    model = GMAT(encoder="identity" if switch == "neighbour-encoding" else "auto")
    with SWITCHES[switch]():
        found = model.fit(digits.x_train[:ROWS]).predict(digits.x_test[:ROWS])
        figures = {
            "MNIST count": len(model.prototypes),
            "NMI": clustering(digits.y_test[:ROWS], found)["NMI"],
        }
        figures["R15 ARI"] = clustering(kinds, model.fit(ring).predict(ring))["ARI"]
        for name, split in (("Fashion", garments), ("moons", datasets.divide(moons[0], moons[1], 0.5, 0))):
            answers = model.fit(split.x_train[:ROWS], split.y_train[:ROWS]).predict(split.x_test[:ROWS])
            figures[f"{name} accuracy"] = (answers == split.y_test[:ROWS].astype(str)).mean()
    return figures


def keel(name: str, given: argparse.Namespace) -> None:
    """A table from the KEEL repository."""
    split = datasets.keel(name)

    def ours(seed: int) -> Figures:
        model = GMAT(seed=seed).fit(split.x_train)
        return {"count": len(model.prototypes)} | clustering(split.y_test, model.predict(split.x_test))

    if "gmat" in given.methods:
        show(name, "gmat", map(ours, range(given.seeds)))
    for method in sorted(peers.PEERS.keys() & given.methods):
        found, count = peers.PEERS[method](split, 0)
        show(name, method, [{"count": count} | clustering(split.y_test, found)])


if __name__ == "__main__":
    arguments = options(__doc__, [*SWITCHES, *UNSEEN, "penbased", "satimage"], ["gmat", *peers.PEERS])
    for row in arguments.rows:
        if row in SWITCHES:
            show(row, "switched off", [switched_off(row, arguments)])
        else:
            keel(row, arguments)
