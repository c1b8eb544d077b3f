"""A small table with every kind of column, for the tests of the queries."""

import numpy as np
import pandas as pd


def flights(rng, n):
    carrier = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    length = rng.normal(size=n) + 0.5 * carrier
    delay = np.rint(12 * length + 15 * rng.normal(size=n)).astype(int)
    size = np.digitize(length + rng.normal(size=n), [-0.5, 1])
    return pd.DataFrame(
        {
            "carrier": np.array(["UA", "AA", "DL"])[carrier],
            "distance": 900 * np.exp(0.3 * length),
            "air time": np.round(140 * np.exp(0.3 * length + 0.1 * rng.normal(size=n)), 1),
            "delay": delay,
            "fee": (rng.random(n) < 0.6) * 10 * np.exp(0.4 * length + 0.2 * rng.normal(size=n)),
            "size": pd.Categorical.from_codes(size, ["small", "medium", "large"], ordered=True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 180, n), "D"),
            "late": delay + 10 * rng.normal(size=n) > 15,
        }
    )
