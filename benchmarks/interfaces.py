"""Every public method's time, through arrays and frames, from one row to a million."""

import argparse

import numpy as np
import pandas as pd
from common import blobs, race, show, timed
from sklearn.neighbors import KernelDensity

import skmultiview as skm


def calls(X, y):
    """Yield the name of each method, whether it gets gaps, and a function of the rows."""
    density, rotated = skm.LowRankHistogramDensity().fit(X), skm.RotatedHistogramDensity().fit(X)
    classifier, detector = skm.DensityClassifier().fit(X, y), skm.DensityOutlierDetector().fit(X)
    kde = KernelDensity(bandwidth="scott").fit(X[:1000])
    yield "KernelDensity on 1,000 rows", False, lambda rows: kde.score_samples(rows[:100])
    for name, model in (("low rank", density), ("rotated", rotated)):
        yield f"{name}: score_samples", False, model.score_samples
        yield (
            f"{name}: sample",
            False,
            lambda rows, model=model: model.sample(len(rows), as_frame=hasattr(rows, "columns")),
        )
    yield "low rank: cdf", False, density.cdf
    yield "low rank: quantiles", False, lambda rows: density.quantiles(rows, 0, [0.1, 0.9])
    yield "low rank: impute", True, density.impute
    yield "classifier: predict_proba", False, classifier.predict_proba
    yield "detector: predict", False, detector.predict
    yield "detector: predict, gaps", True, detector.predict
    yield "detector: feature_shares", False, detector.feature_shares
    yield "imputer: transform", True, skm.DensityImputer().fit(X).transform
    yield "low rank: marginal", False, lambda _: density.marginal([0, 1])
    yield "low rank: conditional", False, lambda _: density.conditional({0: 0.5})
    yield "low rank: hdr_level", False, lambda _: density.hdr_level(0.9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=5000)
    parser.add_argument("--features", type=int, default=7)
    parser.add_argument("--large", type=int, default=10**6)
    options = parser.parse_args()
    X, results = blobs(options.train, options.features), []
    rows = blobs(options.large, options.features, seed=1)
    gaps = np.where(np.random.default_rng(0).random(rows.shape) < 0.2, np.nan, rows)
    for name, with_gaps, call in calls(X, X[:, 0] + X[:, 1] > 0):
        results.append({"method": name})
        for n in (1, 100, options.large):
            array = (gaps if with_gaps else rows)[:n]
            for kind, table in (("array", array), ("frame", pd.DataFrame(array))):
                seconds = timed(call, table)[1]
                if seconds < 0.1 or n == 1:
                    [seconds] = race(
                        lambda call=call, table=table: call(table), rounds=2, budget=0.02
                    )
                results[-1][f"{n} {kind}"] = seconds * 1e3
    show("Milliseconds a call. KernelDensity scores at most 100 rows.", results)
