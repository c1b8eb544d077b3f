"""
Finding drift
=============

Three things go wrong in a feed of orders: a price changes its unit, a column goes null, and another
is joined to the wrong rows. ``compare`` names each. The mean score rises on the null column.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skmultiview import LowRankHistogramDensity

rng = np.random.default_rng(0)


def orders(n):
    channel = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    items = 1 + rng.poisson(1 + 2 * channel)
    return pd.DataFrame(
        {
            "channel": np.array(["app", "web", "phone"])[channel],
            "items": items,
            "price": np.round(items * rng.lognormal(3, 0.3, n), 2),
            "weight": np.round(items * rng.lognormal(0, 0.3, n), 1),
            "distance": np.round(rng.gamma(2, 20 + 10 * channel)),
        }
    )


model, later = LowRankHistogramDensity().fit(orders(3000)), orders(2000)
feeds = {
    "unchanged": later,
    "price in another unit": later.assign(price=1.3 * later["price"]),
    "distance null": later.assign(distance=np.nan),
    "weight shuffled": later.assign(weight=rng.permutation(later["weight"])),
}

figure, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
for ax, (name, rows) in zip(axes.flat, feeds.items(), strict=True):
    report = model.compare(rows)
    print(f"{name:>22}: mean score {model.score_samples(rows).mean():.1f}, flags {report.flagged}")
    worst = pd.concat([report.columns[:3], report.pairs[:3]])[::-1]
    labels = [key if isinstance(key, str) else " & ".join(key) for key in worst.index]
    ax.barh(labels, worst["distance"], color=np.where(worst["flagged"], "C3", "0.7"))
    ax.plot(worst["limit"], labels, "k|", markersize=14, label="limit")
    ax.set(title=name, xlim=(0, 1))
axes[0, 0].legend()
figure.supxlabel("distance from the model")
plt.show()
