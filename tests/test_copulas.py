"""Blocks with copulas, against a float64 reference and against numerical integration."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_follows, random_tree, with_states
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose
from scipy import special, stats

from skmultiview._fit.tuning import swapped_log_probs
from skmultiview._grid import CODE, Positions, Ranges
from skmultiview._model import Copula, Leaves, Mixture, normalized
from skmultiview._utils import simd
from skmultiview._utils import special as vectorized

seeds = st.integers(0, 10**6)
CELLS = 4


def coupled_tree(rng, d, n_blocks=1):
    """Give every block a copula, and every other feature a point mass in its second cell."""
    tree, copulas = random_tree(rng, [CELLS] * d, n_blocks), []
    for node, k in enumerate(tree.ranks):
        if (m := len(features := np.flatnonzero(tree.blocks == node))) > 1:
            roots = rng.normal(size=(k, m, m + 3))
            roots /= np.linalg.norm(roots, axis=2, keepdims=True)
            copulas.append(Copula(features, 0.9 * roots @ roots.mT + 0.1 * np.eye(m)))
    is_spread = np.tile(np.arange(CELLS + 1) > 0, (d, 1))
    is_spread[::2, 2] = False
    return replace(tree, copulas=tuple(copulas), is_spread=is_spread.ravel())


def at(places):
    """Turn places from 0 to CELLS, or NaN, into positions."""
    places = np.array(places, float, ndmin=2)
    cells = np.minimum(np.floor(places), CELLS - 1)
    return Positions(np.nan_to_num(cells + 1).astype(CODE), np.nan_to_num(places - cells))


def random_places(rng, n, d):
    return np.where(rng.random((n, d)) < 0.3, np.nan, rng.uniform(0, CELLS, (n, d)))


def reference(tree, place):
    """Return one row's density, straight from the definition."""
    likelihoods, scores = [np.ones(k) for k in tree.ranks], {}
    for j in np.flatnonzero(~np.isnan(place)):
        factor, cell = tree.leaves.factor(j).astype(float), int(place[j])
        is_spread = tree.is_spread.reshape(-1, CELLS + 1)[j, 1:]
        likelihoods[tree.blocks[j]] *= factor[cell]
        if is_spread[cell]:
            shares = np.clip(place[j] - np.arange(CELLS), 0, 1) * is_spread
            scores[j] = special.ndtri(shares @ factor / (is_spread @ factor))
    for copula in tree.copulas:
        known = np.isin(copula.features, list(scores))
        for s, covariance in enumerate(copula.covariances if known.any() else ()):
            z = [scores[j][s] for j in copula.features[known]]
            joint = stats.multivariate_normal(cov=covariance[np.ix_(known, known)]).pdf(z)
            likelihoods[tree.blocks[copula.features[0]]][s] *= joint / stats.norm.pdf(z).prod()
    operands = [part for node, own in enumerate(likelihoods) for part in (own, [node])]
    return np.einsum(*with_states(tree, 0), *operands, [], optimize=True)


def quadrature(tensor, row, free, count):
    """Return nodes over some features of a row, dense toward each cell's ends, and their masses."""
    x, w = np.polynomial.legendre.leggauss(count)
    places = np.add.outer(np.arange(CELLS), (1 + np.sin(np.pi / 2 * x)) / 2).ravel()
    weights = np.tile(w * np.pi / 4 * np.cos(np.pi / 2 * x), CELLS)
    mesh = np.tile(row, (len(places) ** len(free), 1))
    mesh[:, free] = np.stack(np.meshgrid(*[places] * len(free)), -1).reshape(-1, len(free))
    volumes = np.prod(np.meshgrid(*[weights] * len(free)), axis=0).ravel()
    return mesh[:, free], np.exp(tensor.log_prob(at(mesh))) * volumes


@given(seed=seeds, n_blocks=st.integers(1, 3))
def test_scores_match_the_definition(seed, n_blocks):
    rng = np.random.default_rng(seed)
    tree, places = coupled_tree(rng, 7, n_blocks), random_places(rng, 5, 7)
    expected = np.log([reference(tree, place) for place in places])
    assert_allclose(tree.log_prob(at(places)), expected, atol=5e-4)
    assert_allclose(tree.posterior(at(places)).log_prob, expected, atol=5e-4)


@given(seed=seeds, n_blocks=st.integers(1, 2))
def test_a_missing_value_is_integrated_out_and_predicted(seed, n_blocks):
    rng = np.random.default_rng(seed)
    mixture = Mixture.of([coupled_tree(rng, 5, n_blocks), coupled_tree(rng, 5)])
    row, j = random_places(rng, 1, 5)[0], rng.integers(5)
    row[j] = np.nan
    places, masses = quadrature(mixture, row, [j], 60)
    log_prob, predict = mixture.predictor(at(row))
    assert_allclose(np.log(masses.sum()), log_prob, atol=1e-3)
    below = [masses[places[:, 0] < edge].sum() / masses.sum() for edge in range(1, CELLS + 1)]
    predictive, levels = predict(j, slice(None)), np.array([0.01, 0.3, 0.8])
    assert_allclose(predictive.cdf(at(np.arange(1, CELLS + 1)))[0], below, atol=1e-3)
    assert_allclose(predictive.cdf(predictive.quantiles(levels))[0], levels, atol=1e-5)


@given(seed=seeds, n_blocks=st.integers(1, 3))
def test_conditionals_follow_the_chain_rule(seed, n_blocks):
    rng = np.random.default_rng(seed)
    tree, row, keep = coupled_tree(rng, 6, n_blocks), random_places(rng, 1, 6)[0], [4, 0, 3]
    given = np.where(np.isin(range(6), keep), np.nan, row)
    once = tree.restrict(at(given), keep)
    expected = tree.log_prob(at(row)) - tree.log_prob(at(given))
    assert_allclose(once.log_prob(at(row[keep])), expected, atol=1e-4)
    first = at([row[4], np.nan, np.nan])
    twice = once.restrict(first, [1, 2]).log_prob(at(row[[0, 3]]))
    assert_allclose(once.log_prob(first) + twice, expected, atol=1e-4)


@pytest.mark.parametrize("conditioned", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_boxes_and_draws_match_integration(seed, conditioned):
    rng = np.random.default_rng(seed)
    whole, row = coupled_tree(rng, 5, 1 + seed % 2), np.array([np.nan] * 4 + [0.3])
    row[-1] = row[-1] if conditioned else np.nan
    tree = whole.restrict(at(row), [0, 1, 2])
    places, masses = quadrature(tree, np.zeros(3), [0, 1, 2], 16)
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    low, high = np.sort(rng.integers(0, CELLS + 1, (2, 30, 3)), axis=0)
    inside = ((places > low[:, None]) & (places < high[:, None])).all(axis=2)
    assert_allclose(np.exp(tree.log_mass(Ranges(at(low), at(high)))), inside @ masses, atol=1e-3)
    cells = np.histogramdd(places, [range(CELLS + 1)] * 3, weights=masses)[0]
    for drawn in (
        tree.draw(Positions.unknown(3), 20_000, rng, 0),
        whole.draw(at(np.tile(row, (20_000, 1))), 20_000, rng, 0),
    ):
        assert_follows(np.histogramdd(drawn.codes[:, :3] - 0.5, [range(CELLS + 1)] * 3)[0], cells)


def test_a_box_over_ten_coupled_features_is_within_a_thousandth(rng):
    tree = coupled_tree(rng, 10)
    drawn = tree.draw(Positions.unknown(10), 10**6, rng, 0)
    high = rng.uniform(3.3, 4, (8, 10))
    expected = [(drawn.codes - 1 + drawn.fractions < corner).all(axis=1).mean() for corner in high]
    found = np.exp(tree.log_mass(Ranges(at(np.zeros((8, 10))), at(high))))
    assert_allclose(found, expected, atol=1.5e-3)  # The draws' own error is 0.0005.


def test_moments_recover_the_correlations_through_gaps(rng):
    tree, n = coupled_tree(rng, 3), 60_000
    drawn = tree.draw(Positions.unknown(3), n, rng, 0)
    drawn.codes[rng.random((n, 3)) < 0.3] = 0
    sums = tree.statistics(drawn, np.ones(n, np.float32))
    counts, heaviest = tree.state_counts(sums, 0), tree.weights.argmax()
    expected = tree.copulas[0].covariances[heaviest][np.tril_indices(3)]
    assert_allclose(sums.moments[:, heaviest] / counts[heaviest], expected, atol=0.03)


@given(seed=seeds)
def test_swapping_a_coupled_leaf(seed):
    rng = np.random.default_rng(seed)
    tree, rows = coupled_tree(rng, 4, 2), at(rng.uniform(2, CELLS, (6, 4)))
    old = tree.leaves.factors()
    new = [normalized(factor * rng.uniform(0.7, 1, factor.shape), axis=0) for factor in old]
    swapped = swapped_log_probs(tree, [Leaves.stack(new)], tree.is_spread, rows)[:, 0]
    for j, scores in enumerate(swapped.T):
        changed = replace(tree, leaves=Leaves.stack([*old[:j], new[j], *old[j + 1 :]]))
        assert_allclose(scores, changed.log_prob(rows), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "exact", "x", "rtol"),
    [
        ("exp2", np.exp2, np.linspace(-60, 60, 640), 1e-6),
        ("log2", np.log2, np.geomspace(1e-30, 1e30, 640), 1e-5),
        ("ndtr", special.ndtr, np.linspace(-8, 8, 640), 1e-5),
        ("ndtri", special.ndtri, np.geomspace(1e-12, 0.99, 640), 3e-5),
    ],
)
def test_special_functions(name, exact, x, rtol):
    function, x = getattr(vectorized, name), x.astype(np.float32)

    @njit
    def apply(values):
        for i in range(0, len(values), simd.LANES):
            simd.store(values, (i,), function(simd.load(values, (i,))))

    expected = exact(x.astype(float))
    apply(x)
    assert_allclose(x, expected, rtol=rtol)
