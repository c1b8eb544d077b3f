"""
Error against sample size
=========================

The paper's claim is that a low-rank histogram's rate does not depend on the dimension. These are
small runs; ``benchmarks/rates.py`` goes to a million rows and tunes the peers more fully.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KernelDensity

from skmultiview import LowRankHistogramDensity, datasets, theory

SIZES = np.array([1000, 4000, 16_000])
PAPER = {"binning": "uniform", "bounds": (0, 1), "smoothing": 0}


def histogram_error(X, truth, b):
    """Return the L1 error of the ordinary histogram with b bins a feature."""
    test, digits = truth.sample(2000, random_state=1), b ** np.arange(X.shape[1])
    cells, probes = np.sort((X * b).astype(int) @ digits), (test * b).astype(int) @ digits
    counts = np.searchsorted(cells, probes, "right") - np.searchsorted(cells, probes)
    ratio = counts * float(b) ** X.shape[1] / len(X) / np.exp(truth.score_samples(test))
    return 2 * np.mean(np.maximum(1 - ratio, 0))


def errors(X, truth):
    """Return each estimator's L1 error. The peers get their best setting, judged by the truth."""
    kernels = [KernelDensity(bandwidth=h * len(X) ** (-1 / (X.shape[1] + 4))) for h in (0.1, 0.17)]
    return {
        "default": datasets.l1_distance(LowRankHistogramDensity().fit(X), truth, 4000),
        "schedule": datasets.l1_distance(
            LowRankHistogramDensity("schedule", "schedule", **PAPER).fit(X), truth, 4000
        ),
        "histogram": min(histogram_error(X, truth, b) for b in (2, 3, 4, 6, 9, 14)),
        "KDE": min(datasets.l1_distance(kde.fit(X), truth, 300) for kde in kernels),
    }


figure, axes = plt.subplots(1, 4, figsize=(11, 3.2), sharey=True, layout="constrained")
for ax, d in zip(axes, (2, 4, 8, 16), strict=True):
    truth = datasets.make_multiview(d, random_state=0)
    runs = [errors(truth.sample(n, random_state=0), truth) for n in SIZES]
    for name in runs[0]:
        ax.loglog(SIZES, [run[name] for run in runs], "o-", label=name)
    ax.loglog(
        SIZES, 0.8 * runs[0]["default"] * (SIZES / 1000) ** (-1 / 3), "k:", label="slope -1/3"
    )
    ax.set(title=f"rank 5, d = {d}", xlabel="rows")
axes[0].set_ylabel("L1 error")
axes[0].legend(fontsize="small")

# %%
# On densities of infinite rank, Proposition 6 predicts a slope for the schedule. Theorem 5's
# bound is far above 2, the largest possible error, at such sizes.
sizes = np.array([10**3, 10**4, 10**5])
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, (alpha, beta) in zip(axes, [(0.5, 0.5), (1, 1), (2, 0.5)], strict=True):
    truth = datasets.make_nl_class(2, alpha, beta, random_state=0)
    model = LowRankHistogramDensity("schedule", "schedule", alpha=alpha, beta=beta, **PAPER)
    spectrum, found, bounds = truth.spectrum, [], []
    for n in sizes:
        k, b = theory.schedule(n, alpha, beta)
        found.append(datasets.l1_distance(model.fit(truth.sample(n, 0)), truth, 2000))
        bounds.append(
            theory.class_bound(spectrum.W[k - 1], spectrum.L[k - 1], n=n, d=2, k=k, b=b, delta=0.05)
        )
    slope, rate = np.polyfit(np.log(sizes), np.log(found), 1)[0], theory.rate_exponent(alpha, beta)
    ax.loglog(sizes, bounds, "s-", color="C3", label="Theorem 5")
    ax.loglog(sizes, found, "o-", color="C1", label=f"schedule: {slope:.2f}")
    ax.loglog(sizes, found[0] * (sizes / 1000) ** -rate, "k:", label=f"predicted: {-rate:.2f}")
    ax.set(title=f"alpha = {alpha}, beta = {beta}", xlabel="rows")
    ax.legend(loc="center left", fontsize="small")
axes[0].set_ylabel("L1 error")
plt.show()
