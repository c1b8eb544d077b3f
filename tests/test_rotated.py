"""The rotated estimator: a true density, and better than the aligned one where it should be."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_follows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmultiview import LowRankHistogramDensity, RotatedHistogramDensity


def ridges(rng, n):
    """Two thin, crossing ridges."""
    x = rng.normal(size=n)
    return np.column_stack([x, rng.choice([-0.6, 1], n) * x + 0.08 * rng.normal(size=n)])


def band(rng, n):
    """A thin, curved band with sharp edges."""
    x = rng.uniform(-2, 2, n)
    return np.column_stack([x, np.sinh(x) + rng.uniform(-0.15, 0.15, n)])


@pytest.fixture(scope="module")
def model():
    return RotatedHistogramDensity().fit(ridges(np.random.default_rng(0), 1500))


@pytest.fixture(scope="module")
def sheared():
    fitted = RotatedHistogramDensity().fit(band(np.random.default_rng(0), 1500))
    assert fitted.aligned_weight_ < 0.7
    return fitted


@parametrize_with_checks([RotatedHistogramDensity()])
def test_common_checks(estimator, check):
    check(estimator)


def test_column_names_check():
    check_dataframe_column_names_consistency("RotatedHistogramDensity", RotatedHistogramDensity())


@pytest.mark.parametrize("fixture", ["model", "sheared"])
def test_integrates_to_one_and_samples_follow(fixture, request):
    model = request.getfixturevalue(fixture)
    axis = (np.arange(1200) + 0.5) / 100 - 6
    mesh = np.dstack(np.meshgrid(axis, axis, indexing="ij")).reshape(-1, 2)
    masses = np.exp(model.score_samples(mesh)).reshape(24, 50, 24, 50).sum(axis=(1, 3)) / 100**2
    assert masses.sum() == pytest.approx(1, abs=2e-3)
    assert_follows(np.histogramdd(model.sample(20_000, 0), 24, [(-6, 6)] * 2)[0], masses)


def test_other_columns_keep_the_total_at_one(rng):
    X = np.column_stack([band(rng, 1500), np.zeros(1500)])
    X[:, 2] = rng.random(1500) < np.where(X[:, 0] > 0, 0.9, 0.2)
    fitted = RotatedHistogramDensity().fit(X)
    axis = (np.arange(500) + 0.5) / 50 - 5
    mesh = np.stack(np.meshgrid(axis, axis, [0, 1]), axis=-1).reshape(-1, 3)
    draws = fitted.sample(5000, 0)
    assert fitted.n_frames_
    assert np.exp(fitted.score_samples(mesh)).sum() / 50**2 == pytest.approx(1, abs=5e-3)
    assert draws[draws[:, 0] > 0.5, 2].mean() == pytest.approx(0.9, abs=0.06)


def test_shears_are_undone_in_order(rng):
    a, b = rng.normal(size=(2, 1000))
    X = np.column_stack([a * b, a, a**2 + b, b]) + 0.01 * rng.normal(size=(1000, 4))
    shears = RotatedHistogramDensity().fit(X)._model.shears
    flat = shears.flatten(X)[0]
    assert len(shears.sheared) == 2
    assert np.median(np.abs(flat[:, shears.sheared])) < 0.1
    assert_allclose(shears.restore(flat), X, atol=1e-3)


@pytest.mark.parametrize("Density", [LowRankHistogramDensity, RotatedHistogramDensity])
@pytest.mark.parametrize(
    ("mean", "noise"), [(2, 1), (6, 0.3), (25, 0), (25, 3), (150, 0.2), (150, 9)]
)
def test_correlated_counts_sum_to_one(Density, rng, mean, noise):
    def draw():
        first = rng.poisson(rng.gamma(4, mean / 4, 3000))
        return np.column_stack([first, first + rng.poisson(noise, 3000)])

    fitted, test = Density().fit(train := draw()), draw()
    support = np.indices((6 * mean + 30,) * 2).reshape(2, -1).T - 3
    assert np.exp(fitted.score_samples(support)).sum() == pytest.approx(1, abs=0.01)
    plain = LowRankHistogramDensity(decomposition="cp").fit(train)
    assert fitted.score(test) > plain.score(test) - 0.02 * len(test)


def test_a_computed_column_is_followed_closely(rng):
    def draw(n):
        price, area = rng.lognormal(0, 0.4, (2, n))
        return np.column_stack([price, area, price / area * rng.normal(1, 0.002, n)])

    fitted = RotatedHistogramDensity().fit(draw(2000))
    price, area, ratio = fitted.sample(2000, 0).T
    assert np.median(np.abs(ratio * area / price - 1)) < 0.003
    assert np.isfinite(fitted.score_samples([[1e200, -1e200, 1], [1, 1, 5]])).all()


def test_dates_can_be_sheared(rng):
    start = pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 400, 1000), "D")
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(rng.random(1000), "D")})
    fitted = RotatedHistogramDensity().fit(frame)
    drawn = fitted.sample(500, 0, as_frame=True)
    assert fitted.n_frames_
    assert (drawn.end - drawn.start).between(pd.Timedelta(0), pd.Timedelta("1D")).mean() > 0.9


def test_nears_the_truth_on_correlated_columns(rng):
    mixing = rng.normal(size=(8, 8))
    truth = stats.multivariate_normal(cov=mixing @ mixing.T)
    train, test = truth.rvs(1500, 0), truth.rvs(2000, 1)
    score = RotatedHistogramDensity().fit(train).score_samples(test).mean()
    assert score > truth.logpdf(test).mean() - 0.2
    assert (
        score
        > LowRankHistogramDensity(decomposition="cp").fit(train).score_samples(test).mean() + 1
    )


def test_keeps_up_where_rotation_cannot_help(rng):
    train, test = rng.random((2, 1000, 5)) ** 3
    aligned = LowRankHistogramDensity().fit(train).score(test)
    assert RotatedHistogramDensity().fit(train).score(test) > aligned - 0.05 * 1000


def test_results_ignore_threads_and_pickling(sheared):
    model, X = sheared, band(np.random.default_rng(0), 1500)
    other = pickle.loads(pickle.dumps(RotatedHistogramDensity(n_jobs=1).fit(X)))
    assert_array_equal(other.score_samples(X), model.score_samples(X))
    assert_array_equal(other.sample(100, 0), model.sample(100, 0))


def test_hdr_level(sheared):
    model = sheared
    scores = model.score_samples(model.sample(20_000, 1))
    assert np.mean(scores >= model.hdr_level(0.8)) == pytest.approx(0.8, abs=0.015)


def test_frames(rng, capsys):
    frame = pd.DataFrame(band(rng, 600) * 300, columns=["a", "b"]).astype({"a": "int16", "b": "f4"})
    drawn = RotatedHistogramDensity(verbose=1).fit(frame).sample(50, 0, as_frame=True)
    assert drawn.dtypes.equals(frame.dtypes)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize("cells", [[1.0, np.nan], ["x", "y"], [True, False]])
def test_points_to_the_other_estimator(cells):
    with pytest.raises(ValueError, match=r"'b' has .* Use LowRankHistogramDensity"):
        RotatedHistogramDensity().fit(pd.DataFrame({"a": [0.5, 2], "b": cells}))


def test_scoring_refuses_missing_values(model):
    with pytest.raises(ValueError, match="Use LowRankHistogramDensity"):
        model.score_samples([[np.nan, 0]])
