"""With a bandwidth: the distance from the exact kernel estimate, and speed beside its peers.

    python benchmarks/kernel_density.py [error] [sphere] [search] [speed] [tables --data FOLDER]

``speed`` needs KDEpy.
"""

import argparse

import numpy as np
from common import TunedKDE, blobs, continuous_split, race, read_tables, show, timed
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity

from skmultiview import LowRankHistogramDensity

SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "clusters": lambda rng, n, d: blobs(n, d),
    "lognormal": lambda rng, n, d: rng.lognormal(size=(n, d)),
    "t(3)": lambda rng, n, d: rng.standard_t(3, (n, d)),
    "Cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
}
#: Each kernel's height at a distance, and the distance past which it adds nothing.
KERNELS = {
    "gaussian": (lambda r: np.exp(-(r**2) / 2), 5.5),
    "tophat": (np.ones_like, 1),
    "epanechnikov": (lambda r: 1 - r**2, 1),
    "exponential": (lambda r: np.exp(-r), 16),
    "linear": (lambda r: 1 - r, 1),
    "cosine": (lambda r: np.cos(np.pi / 2 * r), 1),
}


def l1_error(model, X, kernel):
    """Return 2 E[(1 - exact / model)+] over the model's draws, with the kernels summed directly."""
    (height, reach), (n, d), h = KERNELS[kernel], X.shape, model.bandwidth_
    draws = model.sample(400 if n > 10**5 else 2000, random_state=0)
    r = (np.arange(10**4) + 0.5) / 10**4 * reach
    volume = np.mean(height(r) * (2 if d == 1 else 2 * np.pi * r)) * reach * h**d
    X = X[X[:, 0].argsort()]
    ranges = np.searchsorted(X[:, 0], draws[:, :1] + [-reach * h, reach * h])
    columns, exact = np.ascontiguousarray(X.T), np.empty(len(draws))
    for i, (first, stop) in enumerate(ranges):
        squares = sum((columns[j, first:stop] - draws[i, j]) ** 2 for j in range(d)) / h**2
        exact[i] = height(np.sqrt(squares[squares < reach**2])).sum() / (n * volume)
    return 2 * np.maximum(1 - exact / np.exp(model.score_samples(draws)), 0).mean()


def error():
    def measure(shape, n, d, kernel="gaussian"):
        X = SHAPES[shape](np.random.default_rng(0), n, d)
        return l1_error(LowRankHistogramDensity(bandwidth="scott", kernel=kernel).fit(X), X, kernel)

    sizes = [(n, d) for d in (1, 2) for n in (100, 10**4, 10**6)]
    rows = [{"rows": s} | {f"{n} x {d}": measure(s, n, d) for n, d in sizes} for s in SHAPES]
    show("L1 from the exact Gaussian estimate, at Scott's bandwidth", rows)
    sizes = [(n, d) for n, d in sizes if n < 10**6]
    rows = [
        {"kernel": k} | {f"{n} x {d}": measure("t(3)", n, d, k) for n, d in sizes} for k in KERNELS
    ]
    show("L1 from the exact radial estimate, on t(3) rows", rows)


def sphere():
    def measure(latitude, h):
        X = np.radians([latitude, 0] + np.random.default_rng(0).normal(size=(500, 2)) * [4, 20])
        model = LowRankHistogramDensity(bandwidth=h, metric="haversine").fit(X)
        draws, r = model.sample(4000, random_state=0), np.linspace(0, np.pi, 10**5)
        volume = np.trapezoid(np.exp(-((r / h) ** 2) / 2) * 2 * np.pi * np.sin(r), r)
        exact = np.exp(-((haversine_distances(draws, X) / h) ** 2) / 2).mean(axis=1) / volume
        ratios = exact * np.cos(draws[:, 0]) / np.exp(model.score_samples(draws))
        return 2 * np.maximum(1 - ratios, 0).mean()

    rows = [{"latitude": a} | {h: measure(a, h) for h in (0.01, 0.04, 0.2)} for a in (0, 45, 70)]
    show("L1 from the exact haversine estimate, by bandwidth", rows)


class DirectSum(KernelDensity):
    """KernelDensity with one leaf, so that its tree cannot overstate the tails."""

    def __init__(self, bandwidth=1.0):
        super().__init__(bandwidth=bandwidth, leaf_size=10**6)


def search():
    grid, rows = {"bandwidth": np.geomspace(0.05, 20, 20)}, []
    peers = {"ours": LowRankHistogramDensity(), "exact": DirectSum(), "as shipped": KernelDensity()}
    for shape, draw in SHAPES.items():
        for n, d in [(100, 1), (100, 2), (600, 1), (600, 2)]:
            X = draw(np.random.default_rng(1), n, d)
            picks = {
                name: GridSearchCV(model, grid, cv=3, refit=False).fit(X).best_params_["bandwidth"]
                for name, model in peers.items()
            }
            rows.append({"rows": shape, "size": f"{n} x {d}"} | picks)
    show("The bandwidth that GridSearchCV picks", rows)


def speed():
    from KDEpy import FFTKDE

    def measure(d, size, h):
        X = np.random.default_rng(0).normal(size=(10**6, d))
        mesh = np.meshgrid(*[np.linspace(-6, 6, size)] * d, indexing="ij")
        points = np.column_stack([axis.ravel() for axis in mesh])
        ours, fft = race(
            lambda: LowRankHistogramDensity(bandwidth=h).fit(X).score_samples(points),
            lambda: FFTKDE(bw=h).fit(X).evaluate(points),
        )
        row = {"columns": d, "bandwidth": h, "ms": 1e3 * ours, "x FFTKDE": fft / ours}
        # KernelDensity scores a sample of the points, and its time is scaled up.
        tree, fitting = timed(KernelDensity(bandwidth=h).fit, X)
        some = np.random.default_rng(0).permutation(points)[:32]
        scoring = timed(tree.score_samples, some)[1] * len(points) / len(some)
        row["x KernelDensity"] = (fitting + scoring) / ours
        return row

    rows = [measure(d, size, h) for d, size in [(1, 1024), (2, 256)] for h in (0.1, 0.3)]
    show("Fit a million normal rows, and score 1,024 or 256 x 256 points", rows)


def tables(folder, max_rows=12_000):
    rows = []
    for name, frame in read_tables(folder):
        train, test = continuous_split(frame, max_rows)
        test, widths = test[:500], 0.03 * 1.35 ** np.arange(12)
        exact = TunedKDE._scores(train, test, widths).mean(axis=0)
        best = exact.argmax()
        ours = max(
            LowRankHistogramDensity(bandwidth=h).fit(train).score_samples(test).mean()
            for h in widths[max(best - 2, 0) : best + 1]
        )
        rows.append({"table": name, "size": train.shape, "ours": ours, "exact": exact[best]})
    show("Mean held-out log-likelihood, at each side's best bandwidth", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["error", "sphere", "search", "speed"])
    parser.add_argument("--data", help="a folder of Parquet or CSV tables")
    arguments = parser.parse_args()
    parts = {"error": error, "sphere": sphere, "search": search, "speed": speed}
    parts["tables"] = lambda: tables(arguments.data)
    for part in arguments.parts:
        parts[part]()
