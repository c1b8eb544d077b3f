"""Bad input is refused by name, and the fitted model stays as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmultiview import LowRankHistogramDensity as Density

X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", "b", "c"])
WIDE = np.random.default_rng(0).random((60, 70))


@pytest.mark.parametrize(
    ("parameters", "data", "weights", "message"),
    [
        ({}, X.assign(b=X["b"].where(X["b"] > 0.5, np.inf)), None, "'b' contains infinity"),
        ({}, X.assign(c=-np.inf), None, "'c' contains infinity"),
        ({}, X.assign(c=np.inf), None, "'c' contains infinity"),
        ({}, X.assign(b=[{}] * 60), None, "'b' holds a dict"),
        ({}, X.assign(b=1j), None, "'b' has dtype complex"),
        ({}, X[:0], None, "no rows"),
        ({}, X["a"].to_numpy(), None, r"reshape\(-1, 1\)"),
        ({}, pl.from_pandas(X).lazy(), None, "collect"),
        ({}, [WIDE[:, :2], WIDE[:, :5]], None, r"each column is a view"),
        ({}, [[1, 2], [3]], None, "differ in length"),
        ({}, sparse.csr_array(WIDE), None, "toarray"),
        ({}, X, [-1] + [1] * 59, "sample_weight"),
        ({}, X, [np.nan] * 60, "sample_weight"),
        ({}, X, [0] * 60, "sample_weight is zero"),
        ({}, X, [1] * 59, "sample_weight"),
        ({"bounds": {"c": (0, 0.5)}}, X, None, "'c' .* outside its bounds"),
        ({"bounds": (1, 0)}, X, None, "bounds"),
        ({"bounds": [(0, 1)] * 2}, X, None, "bounds"),
        ({"bounds": {"z": (0, 1)}}, X, None, "bounds.*'z'"),
        ({"n_bins": 10.5}, X, None, "n_bins"),
        ({"n_bins": [4, 4]}, X, None, "n_bins has 2 entries"),
        ({"n_bins": 10**9}, X, None, "n_bins"),
        ({"n_components": 0}, X, None, "n_components"),
        ({"n_components": [2, 2, 2]}, X, None, "n_components"),
        ({"n_components": 10**8}, X, None, "factor table.*fewer n_components"),
        ({"n_components": 10**4, "decomposition": "tree"}, X, None, "tree's core"),
        ({"n_components": 16, "decomposition": "tucker"}, WIDE[:, :16], None, "core.*'tree'"),
        ({"decomposition": "tucker"}, WIDE, None, "64 features.*'tree'"),
        ({"n_bins": 16, "solver": "tensorly"}, WIDE[:, :16], None, "dense tensor.*'em'"),
        ({"solver": "tensorly"}, X.mask(X > 0.9), None, "'a' has missing.*tensorly"),
        ({"solver": "tensorly", "decomposition": "tree"}, X, None, "tensorly has no tree"),
        ({"kernel": "tophat"}, X, None, "kernel='tophat' needs a bandwidth"),
        ({"metric": "haversine"}, X, None, "metric='haversine' needs a bandwidth"),
        ({"bandwidth": 0}, X, None, "bandwidth must be"),
        ({"bandwidth": 1, "smoothing": 2}, X, None, "bandwidth=1 .* smoothing=2"),
        ({"bandwidth": 1, "decomposition": "tree"}, X, None, "bandwidth=1 .* decomposition"),
        ({"bandwidth": 1, "n_bins": "schedule"}, X, None, "bandwidth=1 .* n_bins"),
        ({"bandwidth": 1}, X.assign(c=np.inf), None, "'c' contains infinity"),
        ({"bandwidth": 1}, X, [0] * 60, "sample_weight is zero"),
        ({"bandwidth": 1}, X[:0], None, "no rows"),
        ({"bandwidth": 1}, X.assign(c=1e30), None, "below the precision"),
        ({"bandwidth": 1, "bounds": (0, 0.5)}, X, None, "outside its bounds"),
        ({"bandwidth": 1, "metric": "haversine"}, X, None, "two numeric columns"),
        ({"bandwidth": 1, "metric": "haversine"}, 90 * X[["a", "b"]], None, "'a' .*np.radians"),
        ({"bandwidth": 1, "metric": "haversine", "bounds": (0, 1)}, X, None, "takes no bounds"),
        ({"categorical_features": ["z"]}, X, None, "categorical_features.*'z'"),
        ({"categorical_features": "a"}, X, None, "categorical_features"),
        *[
            ({name: "wrong"}, X, None, name)
            for name in Density().get_params()
            if name != "categorical_features"
        ],
        *[({name: -1}, X, None, name) for name in ("smoothing", "alpha", "tol", "n_init")],
    ],
)
def test_fit_refuses(parameters, data, weights, message):
    model = Density(2, 4).fit(X)
    before, original = model.score_samples(X), model.get_params()
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**parameters).fit(data, sample_weight=weights)
    assert_array_equal(model.set_params(**original).score_samples(X), before)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X.assign(b=np.inf), "'b' contains infinity"),
        (X.assign(b="text"), "'b' held numbers"),
        (X.assign(b=pd.Timestamp("2024-01-01")), "'b' held numbers"),
        (X[["c", "b", "a"]], "same order"),
        (X.rename(columns={"a": "z"}), "unseen at fit time:\n- z"),
        (X.to_numpy()[:, :2], "2 features"),
    ],
)
def test_scoring_refuses(data, message):
    with pytest.raises(ValueError, match=message):
        Density(2, 4).fit(X).score_samples(data)
