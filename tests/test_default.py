"""The default keeps every dependence, and works however the rows arrive."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import total_mass
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skmultiview import LowRankHistogramDensity as Density

COVARIANCE = np.array([[1, 0.98, 0.5], [0.98, 1, 0.4], [0.5, 0.4, 1]])
TRUTH = stats.multivariate_normal(cov=COVARIANCE)
TEST = TRUTH.rvs(2000, 1)


def shortfall(model):
    assert any(member.copulas for member in model._model.mixture.members)
    return TRUTH.logpdf(TEST).mean() - model.score_samples(TEST).mean()


@pytest.fixture(scope="module")
def trips():
    """Three unrelated groups of dependent columns: dates, delays and routes."""
    rng, n = np.random.default_rng(0), 4000
    day = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(366, size=n), "D")
    left, route = np.rint(rng.exponential(25, n)), rng.integers(20, size=n)
    frame = pd.DataFrame({"day": day, "month": day.month, "left": left})
    frame["arrived"] = np.rint(left + rng.normal(0, 6, n))
    frame.loc[rng.random(n) < 0.1, "arrived"] = np.nan
    return frame.assign(route=route.astype(str), miles=100 + 37 * (route * 7 % 20))


def test_several_groups_of_columns_all_keep_their_dependence(trips):
    model = Density().fit(trips)
    drawn = model.sample(4000, 0, as_frame=True)
    assert np.mean(drawn["day"].dt.month == drawn["month"]) > 0.9
    assert np.mean(drawn["miles"] == 100 + 37 * (drawn["route"].astype(int) * 7 % 20)) > 0.9
    late = model.probability({"left": 60, "arrived": 30}, {}) / model.probability({"left": 60}, {})
    assert late > 0.97


def test_gaps_leave_columns_coupled(rng):
    X = TRUTH.rvs(2000, 0)
    assert shortfall(Density().fit(np.where(rng.random(X.shape) < 0.3, np.nan, X))) < 0.1


def test_a_stream_keeps_its_copula():
    model = Density().fit(TRUTH.rvs(300, 0))
    first = shortfall(model)
    for seed in range(2, 12):
        model.partial_fit(TRUTH.rvs(1000, seed))
    assert shortfall(model) < min(first, 0.05)
    assert total_mass(model.marginal([0, 2])) == pytest.approx(1, abs=2e-3)


def test_mapped_files_and_dask_pass_over_all_rows(tmp_path):
    X = TRUTH.rvs(80_000, 0)
    np.save(tmp_path / "rows.npy", X)
    mapped = Density(n_bins=48).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    lazy = Density(n_bins=48).fit(da.from_array(X, (30_000, 3)))
    assert shortfall(mapped) < 0.05
    assert_allclose(lazy.score(TEST), mapped.score(TEST), atol=0.005 * len(TEST))


@pytest.mark.parametrize("options", [{}, {"smoothing": 0}, {"binning": "uniform"}])
def test_bounds_hold_under_a_copula(options):
    X = stats.norm.cdf(TRUTH.rvs(1500, 0)[:, 1:] @ [[1, 0.9], [0, 0.3]])
    model = Density(bounds=(0, 1), **options).fit(X)
    assert model.decomposition_ == "blocks"
    drawn = model.sample(20_000, 0)
    assert 0 <= drawn.min() <= drawn.max() <= 1
    assert total_mass(model, order=8) == pytest.approx(1, abs=5e-3)
    assert_array_equal(np.isfinite(model.score_samples([[0, 0], [1, 1], [-0.1, 0]])), [1, 1, 0])


def test_a_row_that_breaks_a_tight_relation_scores_low_but_not_absurdly(rng):
    x = rng.normal(size=1000)
    model = Density().fit(np.column_stack([x, x + 0.001 * rng.normal(size=1000)]))
    usual, broken = model.score_samples([[1, 1], [1, -1]])
    assert usual - 40 < broken < usual - 8


def test_results_ignore_threads_and_pickling(trips):
    rows = pd.concat([trips] * 3).assign(noise=np.random.default_rng(0).normal(size=12_000))
    rows = rows[["left", "arrived", "month", "noise"]]  # Enough rows for threads to run the race.
    first, second = (Density(n_bins=32, n_jobs=n).fit(rows) for n in (1, 3))
    second = pickle.loads(pickle.dumps(second))
    assert_array_equal(first.score_samples(rows), second.score_samples(rows))
    assert_array_equal(first.sample(1000, 0), second.sample(1000, 0))
