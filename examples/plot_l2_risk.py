"""
Low rank on real data
=====================

The ordinary, CP and Tucker histograms on diabetes and digits, reduced by PCA and scaled to the
unit cube. Each gets 200 training rows, and k and b by cross-validation. The held-out L2 risk is
the squared L2 error less a constant, so lower is better.

Pass a number of repeats on the command line for a longer run.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import minmax_scale

from skmultiview import LowRankHistogramDensity, theory

REPEATS = int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 2


def risk(train, test, kind, k, b):
    """Fit one histogram, and return its L2 risk on the test rows."""
    if kind == "ordinary":
        counts = [np.histogramdd(rows, b, [(0, 1)] * train.shape[1])[0] for rows in (train, test)]
        p, q = counts[0] / len(train), counts[1] / len(test)
        return p.size * np.sum(p * p - 2 * p * q)
    plain = {"binning": "uniform", "bounds": (0, 1), "smoothing": 0, "solver": "em", "tol": 0.01}
    model = LowRankHistogramDensity(k, b, decomposition=kind, **plain)
    return -theory.l2_scorer(model.fit(train), test)


def tuned_risk(train, test, kind):
    """Return the risk at the k and b that three folds of the training rows favour."""
    folds = [(train[a], train[b]) for a, b in KFold(3).split(train)]
    sizes = (
        [(1, b) for b in range(2, 11)]
        if kind == "ordinary"
        else [(k, b) for k in (1, 2, 4) for b in (4, 7)]
    )
    best = min(sizes, key=lambda size: sum(risk(*fold, kind, *size) for fold in folds))
    return risk(train, test, kind, *best)


rows = []
for name, load in {"diabetes": load_diabetes, "digits": load_digits}.items():
    for d in (2, 3, 4, 5):
        X = minmax_scale(PCA(d, random_state=0).fit_transform(load().data)).clip(0, 1)
        for seed in range(REPEATS):
            train, test = train_test_split(X, train_size=200, random_state=seed)
            risks = {kind: tuned_risk(train, test, kind) for kind in ("ordinary", "cp", "tucker")}
            rows.append({"data": name, "d": d, **risks})
means = pd.DataFrame(rows).groupby(["data", "d"]).mean()
print(means.round(2))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
for ax, name in zip(axes, ("diabetes", "digits"), strict=True):
    means.loc[name].plot.bar(ax=ax, title=name, ylabel="held-out L2 risk", rot=0)
plt.show()
