"""The regressor, and what it shares with the classifier: the supervised search and the pool."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmultiview import DensityClassifier, DensityRegressor, RotatedHistogramDensity
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._fit.experts import _least_needed
from skmultiview._fit.pooling import pooling_weights

LEVELS = np.array([0.05, 0.5, 0.95])


def shops(rng, n):
    """Return a mixed table, and the mean and deviation of a normal target in each row."""
    X = pd.DataFrame({"size": rng.normal(size=n), "town": rng.choice(["Oslo", "Rome"], n)})
    X["noise"] = rng.normal(size=n)
    return (
        X,
        (X["size"] + 2 * (X["town"] == "Oslo")).to_numpy(),
        np.where(X["town"] == "Oslo", 0.3, 1),
    )


@pytest.fixture(scope="module")
def regressor():
    rng = np.random.default_rng(1)
    X, mean, deviation = shops(rng, 2000)
    return DensityRegressor().fit(X, rng.normal(mean, deviation))


@parametrize_with_checks([DensityRegressor()])
def test_common_checks(estimator, check):
    check(estimator)


def test_column_names_check():
    check_dataframe_column_names_consistency("DensityRegressor", DensityRegressor(Density(2)))


def test_means_and_quantiles_are_near_the_truth(regressor, rng):
    X, mean, deviation = shops(rng, 2000)
    assert np.abs(regressor.predict(X) - mean).mean() < 0.1
    found = regressor.predict(X, quantiles=LEVELS)
    assert np.abs(found - norm.ppf(LEVELS[:, None], mean, deviation).T).mean() < 0.13
    assert_array_equal(regressor.predict(X, quantiles=0.5), found[:, 1])
    y = rng.normal(mean, deviation)
    assert np.mean((found[:, 0] <= y) & (y <= found[:, 2])) == pytest.approx(0.9, abs=0.025)


def test_quantiles_never_cross_even_on_strange_rows(regressor):
    X = pd.DataFrame({"size": [1e9, None, 0], "town": ["Oslo", None, "Bern"], "noise": -1e9})
    found = regressor.predict(X, np.linspace(0, 1, 21))
    assert (np.diff(found) >= 0).all()
    assert np.isfinite(found[:, 1:-1]).all()
    assert np.isfinite(regressor.predict(X)).all()


def test_intervals_widen_where_a_feature_is_missing(regressor, rng):
    X, mean, deviation = shops(rng, 2000)
    low, high = regressor.predict(X.assign(size=np.nan), [0.05, 0.95]).T
    y = rng.normal(mean, deviation)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


def test_intervals_are_calibrated_where_the_noise_is_finer_than_the_bins(rng):
    X = rng.normal(size=(5000, 1))
    y = rng.normal(X[:, 0], 0.01)
    low, high = DensityRegressor().fit(X[:2000], y[:2000]).predict(X[2000:], [0.05, 0.95]).T
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) == pytest.approx(0.9, abs=0.035)


def test_bad_input_is_refused(regressor, rng):
    X = shops(rng, 20)[0]
    with pytest.raises(ValueError, match="quantiles must be"):
        regressor.predict(X, quantiles=[5, 95])
    with pytest.raises(ValueError, match="'size' contains infinity"):
        regressor.predict(X.assign(size=np.inf))
    with pytest.raises(ValueError, match="y contains NaN"):
        DensityRegressor().fit(X, np.full(20, np.nan))
    with pytest.raises(ValueError, match="n_bins has 2 entries, but X has 3"):
        DensityRegressor(Density(n_bins=[8, 8])).fit(X, X["size"])
    with pytest.raises(TypeError, match="LowRankHistogramDensity"):
        DensityRegressor(RotatedHistogramDensity()).fit(X, X["size"])
    with pytest.raises(ValueError, match="takes no groups"):
        DensityClassifier(RotatedHistogramDensity()).fit(X[["size"]], X["town"], groups=X.index)


def test_a_given_rank_is_fitted_as_it_is(rng):
    X, mean, _ = shops(rng, 300)
    pipeline = make_pipeline(DensityRegressor())
    search = GridSearchCV(pipeline, {"densityregressor__estimator__n_components": [1, 8]}, cv=2)
    independent, mixed = search.fit(X, mean).cv_results_["mean_test_score"]
    assert independent < 0.01 < 0.8 < mixed


def test_dependence_that_is_irrelevant_to_the_class_does_no_harm(rng):
    signal = rng.uniform(-2, 2, (9000, 2))
    distractors = np.sin(rng.normal(size=(9000, 3)).repeat(2, axis=1) * [1, 3, 1, 3, 1, 3])
    X = np.hstack([distractors + 0.05 * rng.normal(size=(9000, 6)), signal])
    chance = expit(4 * signal.prod(axis=1))  # Neither column tells anything alone.
    y = rng.random(9000) < chance
    model = DensityClassifier(Density(n_bins=32)).fit(X[:6000], y[:6000])
    found = model.predict_proba(X[6000:])
    assert log_loss(y[6000:], found) < log_loss(y[6000:], chance[6000:]) + 0.03


@pytest.mark.parametrize("job", [DensityClassifier, DensityRegressor])
def test_that_a_cell_is_missing_tells_the_target(rng, job):
    y = rng.integers(2, size=400)
    X = np.where(
        rng.random((400, 2)) < np.column_stack([0.02 + 0.96 * y, y * 0 + 0.3]),
        np.nan,
        rng.normal(size=(400, 2)),
    )
    model = job(Density(bounds=(-9, 9))).fit(X, y)
    assert_allclose(model.predict([[np.nan, 0], [0, 0], [0, np.nan]]), [1, 0, 0], atol=0.1)
    assert model._joint.n_features_in_ == 4  # The gaps that are random get no indicator.
    for density in getattr(model, "estimators_", []):
        assert density.sample(3).shape == (3, 2)


def test_the_classifier_keeps_a_density_for_each_class(rng):
    X = shops(rng, 300)[0]
    y = np.where(X["size"] > 0.5, "big", "small")
    model = DensityClassifier().fit(X, y)
    big, small = (own.sample(500, 0, as_frame=True) for own in model.estimators_)
    assert list(big) == list(X)
    assert big["size"].quantile(0.2) > 0.5 > small["size"].quantile(0.8)
    assert_allclose(model.class_prior_, [np.mean(y == "big"), np.mean(y == "small")])
    assert_allclose(model.predict_proba(X[:1].mask(X[:1].notna())), [model.class_prior_], atol=0.02)


def test_groups_keep_a_subjects_rows_from_vouching_for_each_other(rng):
    groups = np.arange(800) // 10
    X = rng.normal(size=(80, 2))[groups] + 0.01 * rng.normal(size=(800, 2))
    model = DensityClassifier().fit(X, rng.integers(2, size=80)[groups], groups=groups)
    assert np.abs(model.predict_proba(rng.normal(size=(300, 2))) - 0.5).mean() < 0.15


def test_results_do_not_depend_on_the_threads(rng):
    X = rng.normal(size=(9000, 1))
    y = rng.normal(X[:, 0])
    one, two = (DensityRegressor(Density(n_bins=16, n_jobs=n)).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict(X), two.predict(X))


def test_pooling_recovers_the_exponents(rng):
    log_ratios, marginal = rng.normal(size=(3, 5000, 3)).astype("f4"), np.array([0.2, 0.3, 0.5])
    chances = softmax(np.log(marginal) + np.tensordot([1.2, 0, -0.5], log_ratios, 1), axis=1)
    cells = rng.multinomial(1, chances.astype(float)).argmax(axis=1)
    found = pooling_weights(log_ratios, marginal, cells, np.ones(5000))
    assert_allclose(found, [1.2, 0, -0.5], atol=0.07)


def test_one_of_two_redundant_predictors_stays():
    def total_without(hidden):
        return -10 * ({0, 1} <= set(hidden)) - 1 * (2 in hidden) - 2 * (3 in hidden)

    assert _least_needed(total_without, 4, 2) == [0, 2]
