"""A table with one column of each sort that needs a closer reading."""

import numpy as np
import pandas as pd


def customers(rows=240, seed=0):
    """Two kinds, by turns, which `spend` and `visits` tell apart."""
    random, kind = np.random.default_rng(seed), np.arange(rows) % 2
    return pd.DataFrame(
        {
            "spend": np.exp(2 + 5 * kind + 0.7 * random.normal(size=rows)).round(2),
            "visits": np.where(np.arange(rows) % 15, 30 * kind + random.normal(20, 2, rows).round(1), -9999),
            "status": random.choice([200, 404, 500], rows, p=[0.7, 0.2, 0.1]),
            "wait": [f"{minutes} min" for minutes in random.integers(20, 60, rows)],
            "site": random.choice(["North", "north", "South"], rows),
            "total": random.uniform(1, 9, rows).cumsum().round(2),
        }
    )
