"""The cost of each query as a multiple of score_samples, and of frames as a multiple of arrays."""

import numpy as np
import pandas as pd
import polars as pl
from common import blobs, race, show

from skmultiview import LowRankHistogramDensity


def costs(model, n):
    X = blobs(n, model.n_features_in_, seed=1)
    low = X - 1
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    pandas = pd.DataFrame(X, columns=model.feature_names_in_)
    polars = pl.from_pandas(pandas)
    calls = {
        "score": lambda: model.score_samples(X),
        "cdf": lambda: model.cdf(X),
        "probability": lambda: model.probability(low, X),
        "impute": lambda: model.impute(gaps),
        "impute draws": lambda: model.impute(gaps, "sample", 0),
        "3 quantiles": lambda: model.quantiles(X, 0, [0.05, 0.5, 0.95]),
        "pandas": lambda: model.score_samples(pandas),
        "polars": lambda: model.score_samples(polars),
    }
    score, *others = race(*calls.values(), rounds=3, budget=0.03)
    ratios = np.round(others / score, 1)
    return {"score, µs a row": score / n * 1e6, **dict(zip(list(calls)[1:], ratios, strict=True))}


if __name__ == "__main__":
    models = {
        "cp, k=64": (LowRankHistogramDensity(64, 64), 10),
        "cp": (LowRankHistogramDensity(), 10),
        "cp, d=2": (LowRankHistogramDensity(), 2),
        "tucker, d=4": (LowRankHistogramDensity(decomposition="tucker"), 4),
        "tree": (LowRankHistogramDensity(decomposition="tree"), 10),
    }
    rows = []
    for name, (model, d) in models.items():
        model.fit(pd.DataFrame(blobs(10_000, d)).add_prefix("x"))
        rows += [{"model": name, "rows": n, **costs(model, n)} for n in (1, 100, 50_000)]
    show("Cost as a multiple of score_samples on an array", rows)
