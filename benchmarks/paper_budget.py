"""What the `paper` recipe may spend in the benchmarks. At its defaults it would take hours on a CPU."""

from gmat import GMAT

ROWS = 3000  # drawn from the training split. A stream's batches share them


def paper_model(seed: int) -> GMAT:
    return GMAT(recipe="paper", max_epochs=8, patience=1, seed=seed)
