"""Default fits beside a tuned KDE and a tuned GaussianMixture.

Without a folder, it measures L1 error on known densities. With one, it measures test
log-likelihood and time on the numeric columns of each Parquet or CSV file there.
"""

import argparse

import numpy as np
from common import TunedKDE, continuous_split, race, read_tables, show, timed, tuned_mixture
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from skmultiview import LowRankHistogramDensity, RotatedHistogramDensity, datasets

FITTERS = {
    "default": lambda X: LowRankHistogramDensity().fit(X),
    "cp": lambda X: LowRankHistogramDensity(decomposition="cp").fit(X),
    "tucker": lambda X: LowRankHistogramDensity(decomposition="tucker").fit(X),
    "tree": lambda X: LowRankHistogramDensity(decomposition="tree").fit(X),
    "rotated": lambda X: RotatedHistogramDensity().fit(X),
    "kde": lambda X: TunedKDE().fit(X),
    "mixture": tuned_mixture,
    # These two are timed, not tuned.
    "mixture64": lambda X: GaussianMixture(64, random_state=0).fit(X),
    "KernelDensity": lambda X: KernelDensity(bandwidth="scott").fit(X),
}


class Chain:
    """Each feature is a noisy sine of the one before: a density of no low rank."""

    def __init__(self, d):
        self.spreads = np.append(1, np.full(d - 1, 0.5))

    def sample(self, n, random_state):
        X = np.random.default_rng(random_state).normal(0, self.spreads, (n, len(self.spreads)))
        for before, column in zip(X.T, X.T[1:], strict=False):
            column += self.bend(before)
        return X

    def score_samples(self, X):
        centers = np.pad(self.bend(X[:, :-1]), ((0, 0), (1, 0)))
        return stats.norm.logpdf(X, centers, self.spreads).sum(axis=1)

    @staticmethod
    def bend(x):
        return 1.5 * np.sin(1.5 * x)


def known_densities(models):
    sizes = [(1, 200), (2, 2000), (4, 2000), (8, 10_000), (16, 10_000)]
    problems = [("multiview", datasets.make_multiview(d, random_state=0), d, n) for d, n in sizes]
    problems += [("chain", Chain(d), d, n) for d, n in sizes[1:4]]
    for name, truth, d, n in problems:
        X = truth.sample(n, random_state=0)
        errors = {model: datasets.l1_distance(FITTERS[model](X), truth, 4000) for model in models}
        yield {"density": name, "d": d, "n": n, **errors}


def measure_table(train, test, models):
    """Return each model's test log-likelihood, fit time and scoring time."""
    scores, fits, scoring = {}, {}, {}
    for name in models:
        model, fits[name] = timed(FITTERS[name], train)
        rows = test[:200] if name == "KernelDensity" else test
        if name != "KernelDensity":  # Its tree overstates the tails.
            scores[name] = model.score_samples(rows).mean()
        if name != "kde":
            [seconds] = race(lambda model=model, rows=rows: model.score_samples(rows), rounds=3)
            scoring[name] = seconds / len(rows) * 1e6
    return scores, fits, scoring


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument(
        "--models", nargs="+", choices=FITTERS, default=["default", "rotated", "kde", "mixture"]
    )
    parser.add_argument("--tables", nargs="+", help="only the tables of these names")
    options = parser.parse_args()
    for model in options.models:  # Compile first.
        FITTERS[model](Chain(3).sample(400, 0))
    if options.folder is None:
        show("L1 error", list(known_densities(options.models)))
    else:
        results = {"Test log-likelihood a row": [], "Fit, s": [], "score_samples, µs a row": []}
        for name, frame in read_tables(options.folder):
            if name in (options.tables or [name]):
                train, test = continuous_split(frame)
                for rows, row in zip(
                    results.values(), measure_table(train, test, options.models), strict=True
                ):
                    rows.append({"table": name, "n": len(train), "d": train.shape[1], **row})
        for title, rows in results.items():
            show(title, rows)
