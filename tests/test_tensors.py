"""Every kind of tensor against dense enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_follows, dense
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skmultiview._fit.growth import split
from skmultiview._fit.tuning import swapped_log_probs
from skmultiview._model import (
    CODE,
    CP,
    Leaves,
    Mixture,
    Positions,
    Ranges,
    Tree,
    Tucker,
    normalized,
)

seeds = st.integers(0, 10**6)
kinds = pytest.mark.parametrize("kind", ["cp", "tucker", "tree", "mixture"])


def random_tensor(kind, rng, sizes=None):
    sizes = rng.integers(2, 5, rng.integers(2, 6)) if sizes is None else sizes
    d, k = len(sizes), rng.integers(1, 5)
    if kind == "mixture":
        members = tuple(random_tensor("tree", rng, sizes) for _ in range(2))
        return Mixture(np.array([0.3, 0.7]), members)
    ranks = rng.integers(1, 4, d) if kind == "tucker" else [k] * d
    factors = [rng.dirichlet(np.ones(b), r).T for b, r in zip(sizes, ranks, strict=True)]
    leaves = Leaves.stack(factors)
    if kind == "cp":
        return CP(rng.dirichlet(np.ones(k)), leaves)
    if kind == "tucker":
        return Tucker(rng.dirichlet(np.ones(np.prod(ranks))).reshape(ranks), leaves)
    order, parents = rng.permutation(d), np.full(d, -1)
    parents[order[1:]] = [rng.choice(order[:i]) for i in range(1, d)]
    transitions = rng.dirichlet(np.ones(k), (d, k)).astype(np.float32)
    transitions[order[0]] = transitions[order[0], 0]
    return Tree(order, parents, transitions, leaves)


def random_codes(shape, rng, n=12):
    return rng.integers(0, np.add(shape, 1), (n, len(shape))).astype(CODE)


def consistent(table, row):
    """Zero the cells that contradict a row of codes."""
    for j, code in enumerate(row):
        mask = np.arange(1, table.shape[j] + 1) == code if code else np.ones(table.shape[j])
        table = table * mask.reshape(-1, *[1] * (table.ndim - 1 - j))
    return table


def margin(table, keep):
    return np.einsum(table, range(table.ndim), keep)


@kinds
@given(seed=seeds)
def test_probabilities_and_posteriors(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    table = dense(tensor)
    codes = random_codes(table.shape, rng)
    log_prob, posteriors = tensor.posteriors(codes)
    assert_allclose(log_prob, tensor.log_prob(codes), atol=1e-6)
    for r, row in enumerate(codes):
        joint = consistent(table, row)
        assert_allclose(np.exp(log_prob[r]), joint.sum(), rtol=1e-5)
        for j in np.flatnonzero(row == 0):
            expected = margin(joint, [j]) / joint.sum()
            assert_allclose(tensor.leaves.factor(j) @ posteriors[j, r], expected, atol=1e-5)


@kinds
@given(seed=seeds)
def test_ranges(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    table = dense(tensor)
    ends = np.sort(rng.random((2, 6, table.ndim)) * table.shape, axis=0)
    ranges = Ranges(*(Positions((1 + end).astype(CODE), end % 1) for end in ends))
    for found, low, high in zip(np.exp(tensor.log_prob(ranges)), *ends, strict=True):
        expected = table
        for a, b in zip(low, high, strict=True):
            cells = np.arange(len(expected))
            expected = np.tensordot(
                np.clip(b - cells, 0, 1) - np.clip(a - cells, 0, 1), expected, 1
            )
        assert_allclose(found, expected, rtol=1e-4)


@kinds
@given(seed=seeds)
def test_restrict(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    table = dense(tensor)
    row = random_codes(table.shape, rng)[0]
    keep = rng.permutation(table.ndim)[: rng.integers(1, table.ndim)].tolist()
    row[keep] = 0
    expected = margin(consistent(table, row), keep)
    restricted = tensor.restrict(row, keep)
    assert_allclose(dense(restricted), expected / expected.sum(), atol=1e-6)
    codes = random_codes(expected.shape, rng)
    sums = [consistent(expected, cells).sum() / expected.sum() for cells in codes]
    assert_allclose(np.exp(restricted.log_prob(codes)), sums, rtol=1e-5)


@kinds
@pytest.mark.parametrize("n_rows", [1, 20_000])
def test_draws_follow_the_conditional(kind, n_rows):
    rng = np.random.default_rng(3)
    tensor = random_tensor(kind, rng, [3, 4, 3, 2])
    row = np.array([0, 2, 0, 0], CODE)
    states = tensor.draw_states(np.tile(row, (n_rows, 1)), 20_000, rng)
    cells = tensor.leaves.draw(states, rng).codes[:, [0, 2, 3]].astype(int) - 1
    expected = dense(tensor)[:, 1]
    counts = np.bincount(np.ravel_multi_index(cells.T, expected.shape), minlength=expected.size)
    assert_follows(counts, expected / expected.sum())


@pytest.mark.parametrize("kind", ["cp", "tucker", "tree"])
@given(seed=seeds)
def test_statistics_are_expected_counts_and_em_climbs(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    codes = random_codes(dense(tensor).shape, rng, 60)
    weights = rng.uniform(0.5, 2, 60).astype(np.float32)
    sums = tensor.statistics(codes[:25], weights[:25]) + tensor.statistics(codes[25:], weights[25:])
    expected = np.zeros(tensor.leaves.table.shape)
    for j, posteriors in enumerate(tensor.posteriors(codes)[1]):
        np.add.at(expected, tensor.leaves.offsets[j] + codes[:, j], posteriors * weights[:, None])
    assert_allclose(sums.leaf_counts, expected, atol=1e-4)
    counts = Leaves(sums.leaf_counts, tensor.leaves.offsets).factors()
    leaves = Leaves.stack([c / np.maximum(c.sum(axis=0), 1e-30) for c in counts])
    updated = tensor.updated(leaves, sums.core_counts, 0)
    assert_allclose(dense(updated).sum(), 1, atol=1e-5)
    assert weights @ updated.log_prob(codes) > sums.log_likelihood - 1e-4


@pytest.mark.parametrize("kind", ["cp", "tucker", "tree"])
@given(seed=seeds)
def test_splitting_keeps_the_marginals(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    ranks = np.broadcast_to(tensor.rank, tensor.leaves.n_features) + 1
    grown = split(tensor, ranks, rng)
    assert (ranks == grown.rank).all()
    assert_allclose(dense(grown).sum(), 1, atol=1e-5)
    if kind != "tree":  # A tree's halves are also tied to their parents'.
        assert_allclose(margin(dense(grown), [0]), margin(dense(tensor), [0]), atol=1e-5)


def test_a_component_far_behind_can_still_win(rng):
    """Half of 1,000 features favour one component by 1e-1500, and the rest favour the other."""
    factor = np.array([[0.999, 0.001], [0.001, 0.999]])
    tensor = CP(np.array([0.5, 0.5]), Leaves.stack([factor] * 1000))
    codes = np.repeat([[1, 2]], [499, 501], axis=1).astype(CODE)
    logs = np.log(factor.astype(np.float32), dtype=float)[codes[0] - 1].sum(axis=0)
    assert_allclose(tensor.log_prob(codes), logsumexp(logs, b=0.5), atol=1e-3)
    assert tensor.posteriors(codes)[1][0, 0, 1] > 0.99


@pytest.mark.parametrize("kind", ["cp", "tucker", "tree"])
@given(seed=seeds)
def test_swapping_each_leaf_at_once_matches_one_at_a_time(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    old = tensor.leaves.factors()
    new = [normalized(factor * rng.uniform(0.2, 1, factor.shape), axis=0) for factor in old]
    codes = random_codes([len(factor) for factor in old], rng)
    swapped = swapped_log_probs(tensor, [Leaves.stack(new)], codes)[:, 0]
    for j, scores in enumerate(swapped.T):
        changed = replace(tensor, leaves=Leaves.stack([*old[:j], new[j], *old[j + 1 :]]))
        assert_allclose(scores, changed.log_prob(codes), atol=1e-5)
