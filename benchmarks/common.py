"""Timing, data and tuned peers that the benchmarks share."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture


def timed(function, *arguments):
    """Return a call's result and its seconds."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def race(*functions, rounds=5, budget=0.05):
    """Return each function's best time. They take turns, so that noise hits all alike."""
    best = np.full(len(functions), np.inf)
    for _ in range(rounds):
        for i, function in enumerate(functions):
            stop = time.perf_counter() + budget
            while True:
                best[i] = min(best[i], timed(function)[1])
                if time.perf_counter() > stop:
                    break
    return best


def show(title, rows):
    print(
        f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}",
        flush=True,
    )


def blobs(n, d, seed=0):
    """Draw rows from twelve fixed, tilted Gaussian clusters."""
    shape, rng = np.random.default_rng(d), np.random.default_rng(seed)
    centers, tilts = 2 * shape.normal(size=(2, 12, d))
    which = rng.integers(12, size=n)
    X = rng.normal(size=(n, d))
    X += centers[which]
    X += 0.4 * tilts[which] * rng.normal(size=(n, 1))
    return X


def read_tables(folder):
    """Yield the name and frame of each Parquet or CSV file in a folder."""
    readers = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
    paths = [path for path in sorted(Path(folder).iterdir()) if path.suffix in readers]
    if not paths:
        raise SystemExit(f"{folder} holds no .parquet or .csv file.")
    for path in paths:
        yield path.stem, readers[path.suffix](path)


def continuous_split(frame, max_rows=60_000):
    """Return standardised training and test rows of a table's numeric columns.

    A likelihood rewards spikes on ties without limit, so repeated rows are dropped and each
    value is spread evenly over its column's median spacing.
    """
    numbers = frame.select_dtypes("number").dropna().drop_duplicates()
    X = numbers.loc[:, numbers.nunique() > 1].to_numpy(float)
    spacing = np.array([np.median(np.diff(np.unique(column))) for column in X.T])
    rng = np.random.default_rng(0)
    X = rng.permutation(X + spacing * (rng.random(X.shape[::-1]).T - 0.5))[:max_rows]
    n_test = min(len(X) // 5, 5000)
    X = (X - X[n_test:].mean(axis=0)) / X[n_test:].std(axis=0)
    return X[n_test:], X[:n_test]


class TunedKDE:
    """A Gaussian KDE with the best of 20 bandwidths on held-out rows.

    It sums directly, because KernelDensity's tree overstates the tails.
    """

    def __init__(self, n_judged=1000):
        self.n_judged = n_judged

    def fit(self, X):
        n_held = min(len(X) // 5, 4000)
        widths = X.std(axis=0).mean() * np.geomspace(0.03, 1.2, 20)
        fits = self._scores(X[n_held:], X[: min(n_held, self.n_judged)], widths)
        self.rows, self.width = X, widths[fits.mean(axis=0).argmax()]
        return self

    def score_samples(self, X):
        return self._scores(self.rows, X, np.array([self.width]))[:, 0]

    @staticmethod
    def _scores(centers, X, widths):
        sums = np.empty((len(X), len(widths)))
        step = 2**22 // len(centers) + 1
        for start in range(0, len(X), step):
            squares = cdist(X[start : start + step], centers, "sqeuclidean")
            for i, width in enumerate(widths):
                sums[start : start + step, i] = logsumexp(-0.5 * squares / width**2, axis=1)
        return sums - np.log(len(centers)) - X.shape[1] / 2 * np.log(2 * np.pi * widths**2)


def tuned_mixture(X):
    """Fit the GaussianMixture whose size and covariance type do best on held-out rows.

    Sizes double up to 256, and stop two doublings past the best.
    """
    n_held = min(len(X) // 5, 4000)
    trials = []
    for covariance in ("full", "diag"):
        scores = []
        while len(scores) < 9 and 2 ** len(scores) <= (len(X) - n_held) // 5:
            model = GaussianMixture(2 ** len(scores), covariance_type=covariance, random_state=0)
            scores.append(model.fit(X[n_held:]).score(X[:n_held]))
            trials.append((scores[-1], model))
            if len(scores) - np.argmax(scores) > 2:
                break
    return max(trials, key=lambda trial: trial[0])[1].fit(X)
