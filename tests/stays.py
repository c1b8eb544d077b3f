"""A table of hotel stays that has a rule of every kind."""

import numpy as np
import pandas as pd


def stays(n, seed=0):
    rng = np.random.default_rng(seed)
    days = 7 * rng.integers(150, size=n) + rng.integers(5, size=n)
    start = pd.Timestamp("2021-01-04") + pd.to_timedelta(days, "D")
    earlier = start - pd.to_timedelta(7 * rng.integers(1, 60, n), "D")
    booked = earlier + pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, n), "s")
    city, hotel = rng.integers(4, size=(2, n))
    home = rng.choice(["own", "rent", "other"], n, p=[0.55, 0.4, 0.05])
    guests = rng.integers(1, 5, n)
    rate = (rng.lognormal(4, 0.3, n) * np.where(home == "other", 3, 1)).round(2)
    extras = (rng.exponential(40, n) * (rng.random(n) < 0.6)).round(2)
    table = {
        "guest": [f"g{seed}-{i}" for i in range(n)],
        "booked": booked.tz_localize("Europe/Oslo"),
        "start": start,
        "end": start + pd.to_timedelta(rng.geometric(0.3, n) - 1, "D"),
        "month": start.month_name(),
        "city": pd.Categorical(np.array(["Oslo", "Bern", "Rome", "Riga"])[city]),
        "chain": np.array(list("ABCD"))[hotel],
        "beds": np.random.default_rng(0).permutation(np.arange(20, 340, 20))[4 * city + hotel],
        "home": home,
        "mortgage": np.where(home == "own", rng.lognormal(11, 0.5, n).round(), np.nan),
        "guests": guests.astype("int8"),
        "rate": rate,
        "room": (guests * rate).round(2),
        "extras": extras,
        "total": (guests * rate + extras).round(2),
        "stars": pd.Series(rng.integers(1, 6, n), dtype="Int64").mask(rng.random(n) < 0.3),
    }
    return pd.DataFrame(table)
