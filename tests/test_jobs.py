"""The classifier, the outlier detector and the imputer."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import clusters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmultiview import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    LowRankHistogramDensity,
    RotatedHistogramDensity,
)

JOBS = [DensityClassifier(), DensityImputer(), DensityOutlierDetector()]


@pytest.fixture
def mixed(rng):
    y = rng.integers(2, size=600)
    town = np.where(rng.random(600) < 0.1 + 0.8 * y, "Oslo", "Rome")
    frame = pd.DataFrame({"x": rng.normal(3 * y), "town": town, "count": rng.poisson(2 + 3 * y)})
    return frame.mask(rng.random(frame.shape) < 0.1), y


@parametrize_with_checks(JOBS)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("job", JOBS)
def test_column_names_check(job):
    check_dataframe_column_names_consistency(type(job).__name__, job)


@pytest.mark.parametrize("job", [DensityClassifier, DensityImputer, DensityOutlierDetector])
def test_foreign_densities_are_refused(job):
    with pytest.raises(TypeError, match="LowRankHistogramDensity"):
        job(KernelDensity()).fit([[0.0], [1.0]], [0, 1])


def test_classifier_applies_bayes_rule_to_a_given_density(mixed):
    X, y = mixed
    model = DensityClassifier(LowRankHistogramDensity(2)).fit(X, y)
    joint = np.exp([e.score_samples(X) for e in model.estimators_]).T * [1 - y.mean(), y.mean()]
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    assert_allclose(model.predict_proba([[None] * 3]), [model.class_prior_])
    assert_array_equal(*(e.bin_edges_[0] for e in model.estimators_))


def test_classifier_in_a_grid_search(mixed):
    grid = {"densityclassifier__estimator__n_components": [1, 2]}
    assert (
        GridSearchCV(make_pipeline(DensityClassifier()), grid, cv=2).fit(*mixed).best_score_ > 0.9
    )


@pytest.mark.parametrize("filler", [np.nan, 1.5])
def test_a_column_missing_or_constant_within_a_class(mixed, rng, filler):
    X, y = mixed
    X = X.assign(extra=np.where(y, filler, rng.normal(size=len(y))))
    model = DensityClassifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9
    assert np.isfinite(model.predict_log_proba(X.assign(extra=0.3))).all()


@pytest.mark.parametrize("job", [DensityClassifier, DensityOutlierDetector])
def test_rotated_densities_serve_too(job, rng):
    y = np.arange(400) % 2
    X = rng.normal(size=(400, 1)) * np.column_stack([np.ones(400), 1 - 2 * y]) + 0.05 * rng.normal(
        size=(400, 2)
    )
    model = job(RotatedHistogramDensity()).fit(X, y)
    expected = [1, 1, -1] if job is DensityOutlierDetector else [0, 1, 0]
    assert_array_equal(model.predict([[1, 1], [1, -1], [9, 8]]), expected)


def test_detector_does_not_memorise_its_outliers(rng):
    X = np.vstack([clusters(rng, 2000, 6), rng.uniform(-9, 9, (60, 6))])
    detector = DensityOutlierDetector(contamination=0.03).fit(X)
    assert roc_auc_score(np.arange(2060) < 2000, detector.score_samples(X)) > 0.99
    assert np.mean(detector.predict(X) == -1) == pytest.approx(0.03, abs=0.001)
    assert np.mean(DensityOutlierDetector().fit(X).predict(clusters(rng, 2000, 6)) == -1) < 0.07


def test_a_clump_of_outliers_does_not_vouch_for_itself(rng):
    X = np.vstack([rng.normal(size=(2000, 8)), rng.normal(2.5, 0.4, (220, 8))])
    detector = DensityOutlierDetector().fit(X)
    assert roc_auc_score(np.arange(2220) < 2000, detector.score_samples(X)) > 0.9


def test_detector_ignores_units(rng):
    X = np.column_stack([clusters(rng, 1000), rng.integers(25, size=1000), rng.random(1000) < 0.02])
    X[rng.random(X.shape) < 0.1] = np.nan
    moved = X * [1e-6, 1e6, 1, 0.1, 1e-3] + [0, 0, 50, 0, 0]
    first, second = (DensityOutlierDetector().fit(rows) for rows in (X, moved))
    assert_allclose(first.score_samples(X), second.score_samples(moved), atol=1e-3)
    assert_array_equal(first.predict(X), second.predict(moved))


def test_detector_is_fair_to_missing_cells(rng):
    scales = np.array([1e-3, 1e-3, 1, 1, 1e3, 1e3])
    detector = DensityOutlierDetector(contamination=0.1).fit(clusters(rng, 4000, 6) * scales)
    test = clusters(rng, 4000, 6) * scales
    for hidden in ([], [0, 1], [4, 5], [0, 1, 2, 3]):
        flagged = detector.predict(np.where(np.isin(range(6), hidden), np.nan, test)) == -1
        assert flagged.mean() == pytest.approx(0.11, abs=0.05)


def test_feature_shares_point_at_the_odd_cell(mixed):
    detector = DensityOutlierDetector().fit(mixed[0])
    shares = detector.feature_shares([[40, "Oslo", 5], [3, "Bern", None], [0, "Rome", 60]])
    assert_array_equal(shares.argmax(axis=1), [0, 1, 2])
    assert_allclose(shares.sum(axis=1), 1)
    assert shares[1, 2] == 0


def test_imputer_beats_the_column_means_in_a_pipeline(curve, rng):
    gaps = np.where(rng.random(curve.shape) < 0.2, np.nan, curve)
    error = np.square(DensityImputer().fit_transform(gaps) - curve)[:, 1:].mean()
    assert (
        error
        < 0.4 * np.square(np.where(np.isnan(gaps), curve.mean(0), curve) - curve)[:, 1:].mean()
    )
    pipeline = make_pipeline(DensityImputer(LowRankHistogramDensity(8)), LinearRegression())
    search = GridSearchCV(pipeline, {"densityimputer__method": ["sample", "mean"]}, cv=2)
    assert search.fit(gaps, curve[:, 1]).best_index_ == 1


def test_imputer_output_containers(mixed):
    X = mixed[0]
    imputer = DensityImputer(method="sample", random_state=0).set_output(transform="pandas")
    filled = imputer.fit_transform(X)
    assert filled.dtypes.equals(X.dtypes)
    assert filled.equals(imputer.transform(X))
    assert not filled.isna().any(axis=None)
    numbers = imputer.set_output(transform="polars").fit_transform(X[["x", "count"]].to_numpy())
    assert isinstance(numbers, pl.DataFrame)
    assert numbers.columns == ["x0", "x1"]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_imputer_appends_indicators_to_a_frame(mixed, container):
    X = mixed[0].assign(count=1).set_axis(np.arange(600)[::-1])
    given = X if container is pd.DataFrame else container(X.reset_index(drop=True))
    imputer = DensityImputer(LowRankHistogramDensity(2), add_indicator=True)
    filled = imputer.fit_transform(given)
    assert type(filled) is type(given)
    filled = filled if container is pd.DataFrame else filled.to_pandas()
    names = [*X, "missingindicator_x", "missingindicator_town"]
    assert list(filled) == list(imputer.get_feature_names_out()) == names
    assert_array_equal(filled[names[3:]], X[["x", "town"]].isna())
    assert not filled.isna().any(axis=None)


@pytest.mark.parametrize("frozen", [False, True])
def test_imputer_indicators_match_simple_imputers(rng, frozen):
    X = rng.normal(size=(60, 3)).astype("f4")
    density = LowRankHistogramDensity(2)
    density = FrozenEstimator(density.fit(X)) if frozen else density
    X[::7, 2] = np.nan
    later = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    ours = DensityImputer(density, add_indicator=True).fit(X)
    theirs = SimpleImputer(add_indicator=True).fit(X)
    assert ours.transform(later).dtype == np.float32
    assert_array_equal(ours.transform(later)[:, 3:], theirs.transform(later)[:, 3:])
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    with pytest.raises(ValueError, match="add_indicator must be True or False"):
        ours.set_params(add_indicator="no").fit(X)


def test_a_class_without_weight_stays_a_class(rng):
    X, y = rng.normal(size=(90, 2)), np.arange(90) % 3
    model = DensityClassifier().fit(X, y, sample_weight=y != 1)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert not model.predict_proba(X)[:, 1].any()
    assert [own is None for own in model.estimators_] == [False, True, False]


def test_the_detector_reuses_a_frozen_density(mixed):
    density = LowRankHistogramDensity(2).fit(mixed[0])
    before = density.score_samples(mixed[0])
    detector = DensityOutlierDetector(FrozenEstimator(density)).fit(mixed[0][:200])
    assert detector.estimator_ is density
    assert_array_equal(density.score_samples(mixed[0]), before)


@pytest.mark.parametrize("estimator", [*JOBS, LowRankHistogramDensity()])
def test_tags_declare_categories_and_strings(estimator):
    assert get_tags(estimator).input_tags.categorical
    assert get_tags(estimator).input_tags.string
