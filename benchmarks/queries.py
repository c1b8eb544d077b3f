"""The cost of each query: as a multiple of score_samples, or beside that of the fit.

With a folder of tables as its argument, it times events and summaries on each of them.
"""

import sys

import numpy as np
import pandas as pd
import polars as pl
from common import blobs, race, read_tables, show, timed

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
    score, *others = race(*calls.values(), rounds=2, budget=0.02)
    ratios = np.round(others / score, 1)
    return {"score, µs a row": score / n * 1e6, **dict(zip(list(calls)[1:], ratios, strict=True))}


def summaries(table):
    """Fit up to 20,000 rows, and ask about the first three numeric columns that are not codes."""
    table = table.drop_duplicates().sample(frac=1, random_state=0)[:40_000]
    train, test = table[: len(table) // 2], table[len(table) // 2 :]
    model, fit = timed(LowRankHistogramDensity().fit, train)
    numbers = train.select_dtypes("number")
    medians = numbers.loc[:, numbers.nunique() > 20].median()[:3]
    parts = [f"`{name}` >= {median}" for name, median in medians.items()]
    event, draws = " and ".join(parts), model.sample(400_000, 0, as_frame=True)
    p = model.probability(event)
    calls = {
        "mean": model.mean,
        "describe": model.describe,
        "correlation": model.correlation,
        "information": model.mutual_information,
        "compare": lambda: model.compare(test),
    }
    *seconds, asking = race(*calls.values(), lambda: model.probability(event), rounds=2)
    report = model.compare(test)
    return {
        "shape": train.shape,
        "fit, s": fit,
        "event, ms": asking * 1e3,
        "event less draws, SE": (p - draws.eval(event).mean()) / np.sqrt(p * (1 - p) / len(draws)),
        **{f"{name} / fit": own / fit for name, own in zip(calls, seconds, strict=True)},
        "flagged columns": len(report.flagged),
        "flagged pairs": f"{report.pairs['flagged'].sum()} of {len(report.pairs)}",
    }


def main():
    if len(sys.argv) > 1:
        summaries(pd.DataFrame(blobs(1000, 3)).add_prefix("x"))  # Load the kernels.
        rows = [{"table": name, **summaries(table)} for name, table in read_tables(sys.argv[1])]
        return show("Events and summaries on a default fit, and held-out rows compared", rows)
    models = {
        "default": (LowRankHistogramDensity(), 10),
        "default, d=2": (LowRankHistogramDensity(), 2),
        "cp, k=64": (LowRankHistogramDensity(64, 64), 10),
        "tucker, d=4": (LowRankHistogramDensity(decomposition="tucker"), 4),
        "tree": (LowRankHistogramDensity(decomposition="tree"), 10),
    }
    rows = []
    for name, (model, d) in models.items():
        model.fit(pd.DataFrame(blobs(10_000, d)).add_prefix("x"))
        rows += [{"model": name, "rows": n, **costs(model, n)} for n in (1, 2000)]
    return show("Cost as a multiple of score_samples on an array", rows)


if __name__ == "__main__":
    main()
