"""With a bandwidth, the density is KernelDensity's, and still answers every query."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import clusters
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmultiview import DensityClassifier, DensityOutlierDetector
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._fit.kde import PROFILES, centers
from skmultiview._table.sources import Part


def exact(X, points, h, weights=None):
    """Sum Gaussian kernels directly."""
    shares = np.ones(len(X)) if weights is None else weights
    sums = logsumexp(
        -cdist(points, X, "sqeuclidean") / (2 * h * h), b=shares / shares.sum(), axis=1
    )
    return sums - X.shape[1] / 2 * np.log(2 * np.pi * h * h)


def l1_error(model, log_density):
    draws = model.sample(1000, random_state=0)
    return 2 * np.maximum(1 - np.exp(log_density(draws) - model.score_samples(draws)), 0).mean()


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize("h", [0.01, 0.3, 5])
def test_each_kernel_in_one_column(kernel, h, rng):
    X = rng.standard_t(3, (200, 1))
    theirs = KernelDensity(bandwidth=h, kernel=kernel, leaf_size=200).fit(X)
    assert l1_error(Density(bandwidth=h, kernel=kernel).fit(X), theirs.score_samples) < 0.02


@pytest.mark.parametrize(("n", "d"), [(1, 2), (100, 2), (6000, 2), (20_000, 1), (100, 3)])
@pytest.mark.parametrize("freedom", [2, 30])
def test_weighted_gaussian_estimate(n, d, freedom, rng):
    X, weights = rng.standard_t(freedom, (n, d)).cumsum(axis=1), rng.exponential(size=n)
    model = Density(bandwidth=0.3).fit(X, sample_weight=weights)
    assert l1_error(model, lambda points: exact(X, points, 0.3, weights)) < 0.02


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov", "exponential"])
def test_marginals_are_the_radial_kernels(kernel):
    X, y = np.array([[0.0, 0], [0.5, 1]]), np.linspace(-15, 15, 6001)
    theirs, x = KernelDensity(bandwidth=0.8, kernel=kernel).fit(X), np.array([-0.5, 0.1, 0.9])
    sums = [np.exp(theirs.score_samples(np.c_[np.full_like(y, v), y])).sum() * 0.005 for v in x]
    ours = Density(bandwidth=0.8, kernel=kernel).fit(X).marginal(0)
    assert_allclose(np.exp(ours.score_samples(x[:, None])), sums, rtol=0.02)


def test_far_from_every_row():
    X, points = np.array([[0.0, 0], [100, 3]]), np.array([[-9.0, 1], [30, 0], [80, 2], [1e4, -50]])
    assert_allclose(
        Density(bandwidth=1).fit(X).score_samples(points), exact(X, points, 1), rtol=0.02
    )
    assert (Density(bandwidth=1, kernel="linear").fit(X).score_samples(points) == -np.inf).all()


@pytest.mark.parametrize("rule", ["scott", "silverman", 0.1])
def test_bandwidth_attribute(rule, rng):
    X = rng.normal(size=(100, 3)) * 7
    model = Density(bandwidth=rule).fit(X)
    assert model.bandwidth_ == pytest.approx(KernelDensity(bandwidth=rule).fit(X).bandwidth_)
    assert model.marginal(0).bandwidth_ == model.bandwidth_


@pytest.mark.parametrize("d", [1, 2])
def test_grid_search_picks_the_same(d, rng):
    X = rng.standard_t(3, (120, d))

    def search(model):
        pipeline = make_pipeline(StandardScaler(), model)
        grid = {f"{pipeline.steps[1][0]}__bandwidth": np.geomspace(0.05, 2, 7)}
        return GridSearchCV(pipeline, grid, cv=3).fit(X).best_index_

    assert search(Density()) == search(KernelDensity(leaf_size=200))


def test_whole_numbers_are_continuous(rng):
    X = rng.integers(3, size=(300, 1), dtype=np.uint8)
    model = Density(bandwidth=0.5).fit(X)
    law = stats.kstest(model.sample(3000, 0)[:, 0], lambda x: stats.norm.cdf(x, X, 0.5).mean(0))
    assert law.pvalue > 1e-3


def test_queries(rng):
    X = clusters(rng, 300, 2)
    model = pickle.loads(pickle.dumps(Density(bandwidth=0.5).fit(X)))
    corners = X[:20] + 0.3
    expected = stats.norm.cdf(corners[:, None], X, 0.5).prod(axis=2).mean(axis=1)
    assert_allclose(model.cdf(corners), expected, atol=1e-3)
    nearness = stats.norm.pdf(X[0, 0], X[:, 0], 0.5)
    regression = model.impute([[X[0, 0], np.nan]])[0, 1]
    assert regression == pytest.approx(np.average(X[:, 1], weights=nearness), abs=0.01)
    given_first = model.conditional({0: X[0, 0]})
    assert l1_error(given_first, lambda points: exact(X[:, 1:], points, 0.5, nearness)) < 0.02


def test_streams_dask_and_threads_agree(rng):
    X, weights = clusters(rng, 900, 2), rng.random(900)
    whole = Density(bandwidth="scott", n_jobs=1).fit(X, sample_weight=weights)
    stream = Density(bandwidth="scott")
    for rows in np.split(X[:, 0].argsort(), [1, 300]):
        stream.partial_fit(X[rows], sample_weight=weights[rows])
    lazy = Density(bandwidth="scott").fit(da.from_array(X, (250, 2)), sample_weight=weights)
    for model in (stream, lazy):
        assert model.bandwidth_ == whole.bandwidth_
        assert l1_error(model, whole.score_samples) < 0.005
    threaded = Density(bandwidth="scott", n_jobs=2).fit(X, sample_weight=weights)
    assert_array_equal(threaded.score_samples(X), whole.score_samples(X))
    with pytest.raises(ValueError, match="bandwidth was set or unset"):
        stream.set_params(bandwidth=None).partial_fit(X)


def test_labels_are_not_smoothed(rng):
    kind, x = rng.choice(["a", "b", "c"], 300), rng.normal(size=300)
    table = pd.DataFrame({"x": x + 2 * (kind == "b"), "kind": kind, "empty": np.nan})
    model = Density(bandwidth=0.4).fit(table)
    own = model.conditional({"kind": "b"}).marginal("x")
    points = table.loc[kind == "b", ["x"]]
    assert_allclose(own.score_samples(points), exact(points.values, points.values, 0.4), atol=0.05)
    new = table[:5].assign(kind="d")
    before = model.score_samples(new)
    assert (-np.inf < before).all()
    assert (model.partial_fit(new).score_samples(new) > before).all()


def test_missing_cells_keep_the_dependence(rng):
    X = rng.normal(size=(2000, 1)) + 0.2 * rng.normal(size=(2000, 2))
    model = Density(bandwidth=0.15).fit(np.where(rng.random(X.shape) < 0.3, np.nan, X))
    assert np.corrcoef(model.sample(4000, 0).T)[0, 1] > 0.9


def test_bounds_reflect(rng):
    X = rng.exponential(size=(200, 1))
    model = Density(bandwidth=0.3, bounds=(0, None)).fit(X)
    assert l1_error(model, lambda points: exact(np.r_[X, -X], points, 0.3) + np.log(2)) < 0.005
    assert model.score_samples([[-0.01]]) == -np.inf


@pytest.mark.parametrize("d", [2, 4])
def test_a_limited_rank_keeps_the_marginals(d, rng):
    X = clusters(rng, 600, d)
    model = Density(40, 300, bandwidth=0.5).fit(X)
    assert model.n_components_ <= 40
    assert model.n_bins_.max() <= 300
    assert l1_error(model.marginal(1), lambda points: exact(X[:, 1:2], points, 0.5)) < 0.02
    test = clusters(rng, 500, d)
    assert model.score_samples(test).mean() > exact(X, test, 0.5).mean() - 0.05


@pytest.mark.parametrize(("latitude", "longitude"), [(0, 0), (55, 180), (-40, 300)])
def test_haversine(latitude, longitude, rng):
    X = np.radians([latitude, longitude] + rng.normal(size=(200, 2)) * [4, 10])
    X[:, 1] -= 2 * np.pi * (X[:, 1] > np.pi) * (longitude == 180)
    model = Density(bandwidth=0.03, metric="haversine").fit(X)

    def on_the_map(points):
        heights = stats.norm.pdf(haversine_distances(points, X), 0, 0.03).mean(axis=1)
        return np.log(heights * stats.norm.pdf(0, 0, 0.03) * np.cos(points[:, 0]))

    assert l1_error(model, on_the_map) < 0.02


def test_wrappers_take_a_bandwidth(rng):
    X, y = rng.normal(size=(200, 2)) + np.repeat([[0], [4]], 100, 0), np.repeat([0, 1], 100)
    assert DensityClassifier(Density(bandwidth=0.5)).fit(X, y).score(X, y) > 0.95
    scores = DensityOutlierDetector(Density(bandwidth=0.5)).fit(X).score_samples([[0, 0], [-1, 6]])
    assert scores[0] > scores[1]


@given(seed=st.integers(0, 10**6), n=st.integers(1, 12_000), d=st.integers(1, 3))
def test_merging_is_a_group_by(seed, n, d):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(n, d)), rng.integers(3, size=n).astype(float)
    found = centers.merged(Part(values, weights), np.full(d, 1 / 32))
    kept = weights > 0
    cells = np.unique(np.floor(values[kept] * 32), axis=0, return_inverse=True)[1].ravel()
    totals = np.bincount(cells, weights[kept])
    means = np.bincount(cells, weights[kept] * values[kept, 0]) / totals
    assert_allclose(np.sort(found.weights), np.sort(totals))
    assert_allclose(np.sort(found.values[:, 0]), np.sort(means))


def test_the_centres_stay_bounded(monkeypatch, rng):
    monkeypatch.setattr(centers, "_MAX_VALUES", 3000)
    X, weights = rng.normal(size=(5000, 3)), np.append(5000, np.ones(4999))
    model = Density(8, bandwidth=0.01).fit(X, sample_weight=weights)
    assert len(model._stream.points.weights) <= 1000
    box = model.marginal(0).probability(X[0, :1] - 0.05, X[0, :1] + 0.05)
    assert box == pytest.approx(0.52, abs=0.02)
