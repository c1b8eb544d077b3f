"""Numeric inputs that trip density estimators."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_follows, clusters, of_kind
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV

from skmultiview import LowRankHistogramDensity, RotatedHistogramDensity


@pytest.fixture(params=[LowRankHistogramDensity, RotatedHistogramDensity])
def Density(request):
    return request.param


def mean_score(model, X):
    return model.score_samples(X).mean()


def test_far_points_score_finite_and_falling(Density, curve):
    far = np.outer([10, 1e3, 1e6, 1e300], [1, -1, 1])
    scores = Density().fit(curve[:400]).score_samples(far)
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


@pytest.mark.parametrize("decimals", [1, 15])
def test_units_move_scores_by_the_jacobian_only(Density, curve, decimals):
    X, scales = curve[:600].round(decimals), np.array([1e-9, 1e9, 3])
    moved = (X + np.array([5, -2, 1000])) * scales
    expected = Density().fit(X).score_samples(X) - np.log(scales).sum()
    assert_allclose(Density().fit(moved).score_samples(moved), expected, atol=1e-3)


def test_float32_is_its_float64_cast(Density, rng):
    X = (1e4 + 0.01 * rng.normal(size=(500, 2))).astype(np.float32)
    wide = X.astype(float)
    assert_array_equal(Density().fit(X).score_samples(X), Density().fit(wide).score_samples(wide))


def test_one_huge_outlier(Density, rng):
    model = Density().fit(np.append(rng.random(5000), 1e15)[:, None])
    assert abs(mean_score(model, rng.random((1000, 1)))) < 0.03


@pytest.mark.parametrize("constant", [0, 2.5, 1e20])
def test_constant_and_copied_columns(Density, rng, constant):
    x = rng.normal(size=(400, 1))
    X = np.hstack([x, x, np.full_like(x, constant)])
    model = Density().fit(X)
    assert np.isfinite(model.score_samples(np.vstack([X, X + 1]))).all()
    assert np.mean(model.sample(500, 0)[:, 2] == constant) > 0.99


def test_a_constant_has_width_one():
    assert abs(LowRankHistogramDensity().fit([[2.5]] * 100).score_samples([[2.5]])) < 0.2


@pytest.mark.parametrize("shape", [(1, 10), (3, 10), (12, 100), (10, 1)])
def test_tiny_tables_fit_in_little_memory(Density, rng, shape):
    X = rng.normal(size=shape)
    Density().fit(X)  # Compiling takes memory too.
    tracemalloc.start()
    model = Density().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert np.isfinite(model.score_samples(rng.normal(size=shape))).all()


def test_rank_above_the_row_count(rng, decomposition):
    X = rng.normal(size=(5, 3))
    model = of_kind(decomposition, 12).fit(X)
    assert np.isfinite(model.score_samples(X + 1)).all()


def test_a_thousand_columns(rng):
    X = rng.normal(size=(200, 1000))
    assert np.isfinite(LowRankHistogramDensity().fit(X).score_samples(X + 1)).all()
    fixed = LowRankHistogramDensity(1, 8, smoothing=1)
    total = fixed.fit(X).score_samples(X)
    assert_allclose(total, sum(fixed.fit(x).score_samples(x) for x in X.T[:, :, None]), atol=1e-3)


def test_rounding_error_makes_no_spike(Density, rng):
    X = np.concatenate([[0.3] * 400, [0.1 + 0.2] * 400, rng.random(200)])[:, None]
    scores = Density().fit(X).score_samples([[0.3], [0.1 + 0.2]])
    assert scores[0] == pytest.approx(scores[1])
    assert scores[0] < 8


@pytest.mark.parametrize("step", [1, 0.1, 5])
def test_rounded_values_make_no_comb(Density, rng, step):
    X = np.rint(rng.normal(size=(3000, 1)) * 8) * step
    scores = Density().fit(X).score_samples(np.linspace(-8, 8, 200)[:, None] * step)
    assert np.ptp(scores) < 0.8


@pytest.mark.parametrize("step", [1, 0.1])
def test_no_bin_is_narrower_than_the_step(rng, step):
    X = np.rint(rng.normal(size=(1500, 1)) * 3) * step
    search = GridSearchCV(LowRankHistogramDensity(), {"n_bins": [4, 32, 128, 1024]}).fit(X)
    assert search.best_params_["n_bins"] <= 32
    assert np.diff(LowRankHistogramDensity(n_bins=1024).fit(X).bin_edges_[0]).min() > 0.999 * step


@pytest.mark.parametrize("values", [range(9), [0, 101, 250], range(-40, 400)])
def test_whole_numbers_have_probabilities(rng, values):
    model = LowRankHistogramDensity().fit(rng.choice(values, (300, 1)).astype(float))
    assert (model.bin_edges_[0] % 1 == 0.5).all()
    support = np.arange(-20_000.0, 20_000)[:, None]
    masses = np.exp(model.score_samples(support))
    assert masses.sum() == pytest.approx(1, abs=1e-5)
    assert_allclose(model.cdf(support), masses.cumsum(), atol=1e-5)
    assert_allclose(model.probability(support, support), masses, atol=1e-5)
    draws = model.sample(30_000, 0)[:, 0]
    assert_follows(np.bincount((draws + 20_000).astype(int), minlength=40_000), masses)
    levels = np.linspace(0.013, 0.99, 20)
    expected = support[np.searchsorted(masses.cumsum(), levels), 0]
    assert_array_equal(model.quantiles([[0]], 0, levels)[0], expected)


def test_samples_fit_the_dtype(rng):
    model = LowRankHistogramDensity().fit(rng.integers(0, 256, (30, 2)).astype(np.uint8))
    draws = model.sample(5000, 0)
    assert (draws.min(), draws.max()) == (0, 255)


def test_exact_zeros(Density, rng):
    X = np.column_stack([rng.gamma(3, size=4000) * (rng.random(4000) < 0.1), rng.normal(size=4000)])
    draws = Density().fit(X).sample(20_000, 0)[:, 0]
    assert np.mean(draws == 0) == pytest.approx(0.9, abs=0.015)
    assert stats.kstest(draws[draws != 0], "gamma", (3,)).statistic < 0.07


def test_the_cdf_jumps_at_a_point_mass(rng):
    X = (rng.normal(size=2000) * (rng.random(2000) < 0.1))[:, None]
    model = LowRankHistogramDensity().fit(X)
    assert np.diff(model.cdf([[-1e-12], [0]])) == pytest.approx(0.9, abs=0.02)
    assert model.probability([0], [0]) == pytest.approx(0.9, abs=0.02)
    assert model.quantiles([[1]], 0, 0.3) == 0


@pytest.mark.parametrize("binning", ["adaptive", "uniform"])
def test_fit_and_score_agree_on_edges(binning):
    X = np.concatenate([np.linspace(0.5, 1.5, 11), np.random.default_rng(0).uniform(0.5, 1.5, 30)])
    model = LowRankHistogramDensity(n_bins=10, binning=binning, smoothing=0).fit(X[:, None])
    expected = np.histogram(X, model.bin_edges_[0], density=True)[0]
    found = np.exp(model.score_samples(model.bin_edges_[0][:, None]))
    assert_allclose(found, np.append(expected, expected[-1]), rtol=1e-6)


@pytest.mark.parametrize(("law", "bounds"), [(stats.uniform, (0, 1)), (stats.expon, (0, None))])
def test_bounds(law, bounds):
    X = np.append(law.rvs(size=5000, random_state=0), 0)[:, None]
    model = LowRankHistogramDensity(bounds=bounds).fit(X)
    assert np.exp(model.score_samples([[0]])) == pytest.approx(1, abs=0.15)
    assert model.score_samples([[-1e-12]]) == -np.inf
    assert 0 <= model.sample(50_000, 0).min() < 0.001


def test_row_order_changes_nothing(Density, curve):
    X = curve[:600]
    sorted_fit = Density().fit(X[np.argsort(X[:, 0])])
    assert_allclose(
        sorted_fit.score_samples(curve), Density().fit(X).score_samples(curve), atol=1e-6
    )


@pytest.mark.parametrize("repeated", [200, 1000])
@pytest.mark.parametrize("decimals", [2, 15])
def test_copies_do_not_leak(Density, curve, repeated, decimals):
    train, test = np.split(curve.round(decimals), [1000])
    copied = Density().fit(np.vstack([train, train[:repeated]]))
    assert mean_score(copied, test) > mean_score(Density().fit(train), test) - 0.05


def binary_rows(rng, n):
    return (
        rng.random((n, 10))
        < np.random.default_rng(5).beta(0.4, 0.8, (4, 10))[rng.integers(4, size=n)]
    )


def test_chance_repeats_are_evidence(rng):
    train, test = binary_rows(rng, 20_000).astype(int), binary_rows(rng, 20_000).astype(int)
    counts = np.bincount(train @ 2 ** np.arange(10), minlength=1024) + 0.05
    table = np.log(counts / counts.sum())[test @ 2 ** np.arange(10)].mean()
    assert mean_score(LowRankHistogramDensity().fit(train), test) > table


def test_counts_as_weights_are_repeated_rows(Density, rng):
    X = rng.poisson(np.exp(rng.normal(size=(2000, 1)) / 2), (2000, 3))
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    weighted = Density().fit(distinct, sample_weight=counts)
    assert_allclose(weighted.score_samples(X), Density().fit(X).score_samples(X), atol=1e-5)


@pytest.mark.parametrize("factor", [1e-12, 1 / 7, 1e12])
@pytest.mark.parametrize("whole", [False, True])
def test_the_scale_of_weights_changes_nothing(Density, curve, rng, factor, whole):
    X = curve[:400]
    weights = rng.integers(1, 4, 400) if whole else rng.uniform(0.2, 2, 400)
    fits = [Density().fit(X, sample_weight=w) for w in (weights, weights * factor)]
    assert_allclose(fits[0].score_samples(X), fits[1].score_samples(X), atol=1e-4)


def test_weights_shift_mass(Density, rng):
    X = rng.normal(size=(2000, 2))
    model = Density().fit(X, sample_weight=np.where(X[:, 0] > 0, 3, 1))
    assert np.mean(model.sample(20_000, 0)[:, 0] > 0) == pytest.approx(0.75, abs=0.03)


def test_one_tiny_weight_does_not_inflate_the_others(rng):
    X, test = clusters(rng, 300), clusters(rng, 1000)
    weighted = LowRankHistogramDensity().fit(X, sample_weight=np.append(1e-6, np.ones(299)))
    assert mean_score(weighted, test) > mean_score(LowRankHistogramDensity().fit(X), test) - 0.1


def test_a_zero_weight_drops_the_row(Density, curve):
    X = curve[:400]
    weighted = Density().fit(np.vstack([X, [1e9] * 3]), sample_weight=np.append(np.ones(400), 0))
    assert_array_equal(weighted.score_samples(X), Density().fit(X).score_samples(X))


def test_weights_over_hundreds_of_orders_of_magnitude(Density, rng):
    X = rng.uniform(-37, 37, (4000, 2))
    draws = Density().fit(X, sample_weight=np.exp(-(X[:, 0] ** 2) / 2)).sample(5000, 0)
    assert stats.kstest(draws[:, 0], "norm").statistic < 0.1
