"""L1 error against the sample size: on finite ranks, and on NL-classes beside the theory."""

import numpy as np
from common import TunedKDE, show

from skmultiview import LowRankHistogramDensity, datasets, theory

SIZES = [10**3, 10**4, 10**5, 10**6]
PAPER = {"binning": "uniform", "bounds": (0, 1), "smoothing": 0}


class Histogram:
    """The ordinary histogram on the unit cube, which stores only its occupied cells."""

    def __init__(self, X, b):
        self.b, self.height = b, float(b) ** X.shape[1] / len(X)
        self.cells, self.counts = np.unique(self.cell_of(X), return_counts=True)

    def cell_of(self, X):
        return (X * self.b).astype(int) @ self.b ** np.arange(X.shape[1])

    def score_samples(self, X):
        cells = self.cell_of(X)
        found = np.minimum(np.searchsorted(self.cells, cells), len(self.cells) - 1)
        with np.errstate(divide="ignore"):
            return np.log(self.counts[found] * (self.cells[found] == cells) * self.height)


def scheduled(X, alpha=1.0, beta=1.0):
    return LowRankHistogramDensity("schedule", "schedule", alpha=alpha, beta=beta, **PAPER).fit(X)


def curve(errors):
    sizes = SIZES[: len(errors)]
    return {
        "slope": np.polyfit(np.log(sizes), np.log(errors), 1)[0],
        **dict(zip(sizes, errors, strict=True)),
    }


def finite_rank(d):
    truth = datasets.make_multiview(d, random_state=0)
    samples = [truth.sample(n, random_state=0) for n in SIZES]
    bins = [b for b in (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90) if b**d < 2**40]
    errors = {
        "default": [datasets.l1_distance(LowRankHistogramDensity().fit(X), truth) for X in samples],
        "schedule": [datasets.l1_distance(scheduled(X), truth) for X in samples],
        "best histogram": [
            min(datasets.l1_distance(Histogram(X, b), truth, 5000) for b in bins) for X in samples
        ],
        # A KDE's direct sums over a million rows would take hours, so it stops a size short.
        "KDE": [datasets.l1_distance(TunedKDE(300).fit(X), truth, 1500) for X in samples[:-1]],
    }
    return [{"d": d, "estimator": name, **curve(values)} for name, values in errors.items()]


def nl_class(alpha, beta, d=2):
    truth = datasets.make_nl_class(d, alpha, beta, random_state=0)
    spectrum, errors, bounds = truth.spectrum, [], []
    for n in SIZES:
        k, b = theory.schedule(n, alpha, beta)
        errors.append(datasets.l1_distance(scheduled(truth.sample(n, 0), alpha, beta), truth, 5000))
        bounds.append(
            theory.class_bound(spectrum.W[k - 1], spectrum.L[k - 1], n=n, d=d, k=k, b=b, delta=0.05)
        )
    head = {"alpha": alpha, "beta": beta, "predicted": -theory.rate_exponent(alpha, beta)}
    return [head | {"": "error", **curve(errors)}, head | {"": "Theorem 5", **curve(bounds)}]


if __name__ == "__main__":
    show("Rank 5: L1 error", [row for d in (2, 4, 8, 16) for row in finite_rank(d)])
    show(
        "NL-classes: the schedule",
        [row for pair in ((0.5, 0.5), (1, 1), (2, 0.5)) for row in nl_class(*pair)],
    )
