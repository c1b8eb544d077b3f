"""Fit, score and sample beside GaussianMixture and KernelDensity, on synthetic rows."""

import warnings

import numpy as np
from common import blobs, race, show
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity

from skmultiview import LowRankHistogramDensity


def compare(task, peer, ours, theirs, *, rows=(1, 1), rounds=5):
    mine, other = race(ours, theirs, rounds=rounds) / rows
    return {"task": task, "peer": peer, "ours, s": mine, "peer, s": other, "ratio": other / mine}


def comparisons():
    X, fresh = blobs(200_000, 10), blobs(200_000, 10, seed=1)
    fixed = LowRankHistogramDensity(64, 64, smoothing=1, max_iter=30, tol=0)
    mixture = GaussianMixture(64, covariance_type="diag", max_iter=30, tol=0, random_state=0)
    fixed.fit(X[:1000])  # Compile first.
    diagonal = "diagonal GaussianMixture"
    yield compare(
        "fit, k=b=64, 30 passes", diagonal, lambda: fixed.fit(X), lambda: mixture.fit(X), rounds=2
    )
    yield compare(
        "score_samples, k=64",
        diagonal,
        lambda: fixed.score_samples(fresh),
        lambda: mixture.score_samples(fresh),
    )
    yield compare(
        "sample a million, k=64",
        diagonal,
        lambda: fixed.sample(10**6),
        lambda: mixture.sample(10**6),
    )

    default = LowRankHistogramDensity().fit(X[:50_000])
    for task, model, n in (("k=64", fixed, 100_000), ("defaults", default, 50_000)):
        kde = KernelDensity(bandwidth="scott").fit(X[:n])
        yield compare(
            f"score_samples a row, {task}",
            f"KernelDensity on {n:,} rows",
            lambda model=model: model.score_samples(fresh),
            lambda kde=kde: kde.score_samples(fresh[:200]),
            rows=(len(fresh), 200),
            rounds=2,
        )

    small = blobs(1000, 2)
    search = GridSearchCV(KernelDensity(), {"bandwidth": np.geomspace(0.05, 2, 20)}, cv=5)
    yield compare(
        "default fit, 1,000 x 2",
        "KernelDensity, 20 bandwidths x 5 folds",
        lambda: LowRankHistogramDensity().fit(small),
        lambda: search.fit(small),
        rounds=3,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    show("Times faster than the peer", list(comparisons()))
