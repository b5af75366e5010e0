"""A made-up machine, for the tests of series."""

import numpy as np
import pandas as pd


def machine(rows: int, seed: int = 0, *, apart: float = 9, start: str = "2025-03-01") -> pd.DataFrame:
    """A row a minute, with noise of unit variance. The mode changes every 100 rows."""
    rng, mode = np.random.default_rng(seed), modes(rows)
    load = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=rows, freq="min"),
            "flow": 30 + apart * mode + rng.normal(size=rows),
            "heat": 60 + apart * mode + rng.normal(size=rows),
            "load": 50 + 5 * load,
            "power": 20 + 4 * load + rng.normal(size=rows),
        }
    )


def modes(rows: int) -> np.ndarray:
    return np.arange(rows) // 100 % 2


def traffic(days, seed, start="2024-01-01"):
    """Hourly rows. `events` is 20 at four in the morning and 180 at four in the afternoon."""
    rng, time = np.random.default_rng(seed), pd.date_range(start, periods=24 * days, freq="h")
    events = 100 - 80 * np.cos((time.hour.values - 4) / 24 * 2 * np.pi) + rng.normal(0, 4, len(time))
    return pd.DataFrame({"time": time.astype(str), "events": events, "cpu": rng.normal(40, 3, len(time))})
