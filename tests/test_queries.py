"""The queries against one another, and against numerical integration."""

import numpy as np
import pytest
from helpers import assert_follows, curved, nodes
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

from skmultiview import LowRankHistogramDensity as Density

points = arrays(float, 3, elements=st.floats(-5, 5))
orders = st.permutations([0, 1, 2])


def tolerance(model):
    """Boxes over several coupled features come from quadrature."""
    return 1e-3 if model.decomposition_ == "blocks" else 1e-6


@given(x=points, order=orders, count=st.integers(1, 2))
def test_chain_rule_and_marginals(curve_model, x, order, count):
    known, rest = order[:count], sorted(order[count:])
    marginal = curve_model.marginal(known).score_samples([x[known]])
    conditional = curve_model.conditional({j: x[j] for j in known}).score_samples([x[rest]])
    assert_allclose(marginal + conditional, curve_model.score_samples([x]), atol=2e-5)
    hidden = np.where(np.isin(range(3), rest), np.nan, x)
    assert_allclose(marginal, curve_model.score_samples([hidden]), atol=1e-5)


@given(x=points, j=st.integers(0, 2))
def test_cdf_rises_from_zero_to_one(curve_model, x, j):
    path = np.tile(x, (40, 1))
    path[:, j] = [-np.inf, *np.linspace(-6, 6, 38), np.inf]
    values = curve_model.cdf(path)
    assert values[0] < 1e-15
    assert (np.diff(values) > -tolerance(curve_model)).all()
    others = [i for i in range(3) if i != j]
    assert_allclose(
        values[-1], curve_model.marginal(others).cdf([x[others]]), atol=tolerance(curve_model)
    )
    assert_allclose(curve_model.cdf([[np.inf] * 3]), 1, atol=1e-6)


@given(x=points, j=st.integers(0, 2))
def test_quantiles_invert_the_conditional_cdf(curve_model, x, j):
    # Normal scores stop short of infinity, which shows given all but impossible values.
    assume(curve_model.score_samples([np.where(np.arange(3) == j, np.nan, x)])[0] > -35)
    levels = [0.0001, 0.05, 0.5, 0.9, 0.9999]
    conditional = curve_model.conditional({i: x[i] for i in range(3) if i != j})
    found = curve_model.quantiles([x], j, levels)
    assert_allclose(conditional.cdf(found.T), levels, atol=2e-5)


@given(x=points, j=st.integers(0, 2))
def test_imputed_mean_and_cdf_match_integration(curve_model, x, j):
    grid, weights = nodes(curve_model.bin_edges_[j], 32)
    path = np.tile(x, (len(grid), 1))
    path[:, j] = grid
    x[j] = np.nan
    masses = np.exp(curve_model.score_samples(path) - curve_model.score_samples([x])) * weights
    # The scores keep a little mass below zero, which is the limit of the last feature.
    assert_allclose(curve_model.impute([x])[0, j], masses @ grid, atol=1e-2 if j == 2 else 2e-3)
    edge = curve_model.bin_edges_[j][9]
    conditional = curve_model.conditional(dict(filter(lambda item: item[0] != j, enumerate(x))))
    assert_allclose(conditional.cdf([[edge]]), masses[grid < edge].sum(), atol=1e-3)


def test_boxes_add_up_from_the_cdf(curve_model, rng):
    model = curve_model.marginal([2, 0])
    low, high = np.sort(rng.normal(size=(2, 50, 2)) * 2, axis=0)
    mixed = [np.column_stack([a[:, 0], b[:, 1]]) for a, b in ((low, high), (high, low))]
    expected = model.cdf(high) + model.cdf(low) - model.cdf(mixed[0]) - model.cdf(mixed[1])
    assert_allclose(model.probability(low, high), expected, atol=tolerance(curve_model))
    assert not model.probability(high, low).any()


def test_far_tails_keep_their_relative_accuracy(curve_model):
    model = curve_model.marginal(0)
    grid, weights = nodes(model.bin_edges_[0])
    start = model.bin_edges_[0][-3]
    expected = (np.exp(model.score_samples(grid[:, None])) * weights)[grid > start].sum()
    assert_allclose(curve_model.probability({0: start}, {}), expected, rtol=1e-3)


def test_sampled_fills_and_conditional_samples_are_joint_draws(curve_model):
    conditional = curve_model.conditional({1: 0.6})
    cuts = np.array([-np.inf, -1, 0, 0.6, 1, 1.5, 2, np.inf])
    corners = np.stack(np.meshgrid(cuts, cuts, indexing="ij"), axis=-1)
    masses = conditional.probability(
        corners[:-1, :-1].reshape(-1, 2), corners[1:, 1:].reshape(-1, 2)
    )
    filled = curve_model.impute(np.tile([np.nan, 0.6, np.nan], (20_000, 1)), "sample", 0)
    assert (filled[:, 1] == 0.6).all()
    for draws in (filled[:, [0, 2]], conditional.sample(20_000, 0)):
        assert_follows(np.histogramdd(draws, [cuts, cuts])[0], masses)


def test_queries_chain(curve_model):
    direct = curve_model.conditional({0: 0.5, 1: 0.2})
    stepwise = curve_model.marginal([2, 1, 0]).conditional({-1: 0.5}).conditional({1: 0.2})
    assert_allclose(direct.score_samples([[1.0]]), stepwise.score_samples([[1.0]]), atol=1e-5)
    assert (
        stats.kstest(stepwise.sample(2000, 0)[:, 0], lambda x: direct.cdf(x[:, None])).pvalue > 1e-3
    )


def test_a_marginal_can_be_refitted(curve):
    model = Density(2, [5, 6, 7], bounds=[None, None, (0, None)]).fit(curve)
    refitted = clone(model.marginal([2, 0])).fit(curve[:, [2, 0]])
    assert_array_equal(refitted.n_bins_, [7, 5])
    assert refitted.bin_edges_[0][0] == 0


def test_hdr_level(curve_model):
    levels = curve_model.hdr_level([0.5, 0.9])
    scores = curve_model.score_samples(curve_model.sample(20_000, 1))
    assert_allclose((scores[:, None] >= levels).mean(axis=0), [0.5, 0.9], atol=0.015)
    assert curve_model.hdr_level(0.9) == levels[1]


def test_intervals_cover(curve, decomposition, rng):
    model, new = Density(decomposition=decomposition).fit(curve[:1000]), curved(rng, 10_000)
    low, high = model.quantiles(new, 1, [0.05, 0.95]).T
    assert 0.88 < np.mean((low <= new[:, 1]) & (new[:, 1] <= high)) < 0.96
    assert np.mean(high - low) < 1.2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda m: m.conditional({2: -1}), "probability zero"),
        (lambda m: m.impute([[np.nan, 0, -1]]), "row 0 have probability zero"),
        (lambda m: m.impute([[np.nan, 0, -1]], "sample"), "probability zero"),
        (lambda m: m.quantiles([[0, 0, -1]], 0, 0.5), "probability zero"),
        (lambda m: m.conditional({0: 0, 1: 0, 2: 1}), "none remains"),
        (lambda m: m.conditional({0: np.inf}), "infinity"),
        (lambda m: m.conditional({0: [1, 2]}), "one value"),
        (lambda m: m.marginal([0, 0]), "each once"),
        (lambda m: m.marginal("price"), "no feature 'price'"),
        (lambda m: m.quantiles([[0, 0, 1]], 0, 1.5), "q must"),
        (lambda m: m.impute([[0, 0, 1]], "median"), "method"),
        (lambda m: m.hdr_level(2), "mass"),
        (lambda m: m.probability(np.zeros((2, 3)), np.ones((3, 3))), "rows"),
        (lambda m: m.sample(-1), "n_samples"),
    ],
)
def test_refused_queries(curve, query, message):
    model = Density(2, 8, bounds={2: (0, None)}).fit(curve)
    with pytest.raises(ValueError, match=message):
        query(model)
