"""Every kind of tensor without copulas, against dense enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_follows, dense, random_tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skmultiview._fit.growth import split
from skmultiview._fit.tuning import swapped_log_probs
from skmultiview._grid import CODE, Positions, Ranges
from skmultiview._model import BlockTree, Leaves, Mixture, Tucker, normalized

seeds = st.integers(0, 10**6)
MEMBERS = ["cp", "tucker", "tree", "blocks"]
members = pytest.mark.parametrize("kind", MEMBERS)
kinds = pytest.mark.parametrize("kind", [*MEMBERS, "mixture"])


def random_tensor(kind, rng, sizes=None):
    sizes = rng.integers(2, 5, rng.integers(2, 6)) if sizes is None else sizes
    d = len(sizes)
    if kind == "mixture":
        return Mixture.of(
            [random_tensor(k, rng, sizes) for k in ("cp", "blocks")], np.array([3, 7])
        )
    if kind == "tucker":
        ranks = rng.integers(1, 4, d)
        factors = [rng.dirichlet(np.ones(b), r).T for b, r in zip(sizes, ranks, strict=True)]
        return Tucker(rng.dirichlet(np.ones(np.prod(ranks))).reshape(ranks), Leaves.stack(factors))
    return random_tree(rng, sizes, {"cp": 1, "tree": d, "blocks": rng.integers(2, d + 1)}[kind])


def at(codes):
    return Positions(np.array(codes, CODE, ndmin=2), np.zeros(np.atleast_2d(codes).shape))


def random_codes(shape, rng, n=12):
    return rng.integers(0, np.add(shape, 1), (n, len(shape)))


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
def test_probabilities_and_predictions(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    table = dense(tensor)
    codes = random_codes(table.shape, rng, 40)
    log_prob, predict = (tensor if kind == "mixture" else Mixture.of([tensor])).predictor(at(codes))
    assert_allclose(log_prob, tensor.log_prob(at(codes)), atol=1e-6)
    for r, row in enumerate(codes):
        joint = consistent(table, row)
        assert_allclose(np.exp(log_prob[r]), joint.sum(), rtol=1e-5)
        for j in np.flatnonzero(row == 0):
            expected = margin(joint, [j]) / joint.sum()
            assert_allclose(predict(j, [r]).masses()[0], expected, atol=1e-5)


@kinds
@given(seed=seeds)
def test_ranges(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    table = dense(tensor)
    ends = np.sort(rng.random((2, 6, table.ndim)) * table.shape, axis=0)
    ranges = Ranges(*(Positions((1 + end).astype(CODE), end % 1) for end in ends))
    for found, low, high in zip(np.exp(tensor.log_mass(ranges)), *ends, strict=True):
        expected = table
        for a, b in zip(low, high, strict=True):
            cells = np.arange(len(expected))
            shares = np.clip(b - cells, 0, 1) - np.clip(a - cells, 0, 1)
            expected = np.tensordot(shares, expected, 1)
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
    restricted = tensor.restrict(at(row), keep)
    assert_allclose(dense(restricted), expected / expected.sum(), atol=2e-6)
    codes = random_codes(expected.shape, rng)
    sums = [consistent(expected, cells).sum() / expected.sum() for cells in codes]
    assert_allclose(np.exp(restricted.log_prob(at(codes))), sums, rtol=1e-5)


@kinds
@pytest.mark.parametrize("restricted", [False, True])
def test_draws_follow_the_conditional(kind, restricted):
    rng = np.random.default_rng(3)
    tensor, row, free = random_tensor(kind, rng, [3, 4, 3, 2]), [0, 2, 0, 0], [0, 2, 3]
    if restricted:
        cells = tensor.restrict(at(row), free).draw(Positions.unknown(3), 20_000, rng, 0).codes
    else:
        cells = tensor.draw(at(np.tile(row, (20_000, 1))), 20_000, rng, 0).codes[:, free]
    expected = dense(tensor)[:, 1]
    flat = np.ravel_multi_index(cells.T.astype(int) - 1, expected.shape)
    assert_follows(np.bincount(flat, minlength=expected.size), expected / expected.sum())


@members
@given(seed=seeds)
def test_statistics_are_expected_counts_and_em_climbs(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    codes = random_codes(dense(tensor).shape, rng, 60)
    weights = rng.uniform(0.5, 2, 60).astype(np.float32)
    sums = tensor.statistics(at(codes[:25]), weights[:25])
    sums += tensor.statistics(at(codes[25:]), weights[25:])
    counts = replace(tensor.leaves, table=sums.leaf_counts).factors()
    for j, found in enumerate(counts):
        expected = np.zeros((len(found) + 1, found.shape[1]))
        states = tensor.posterior(at(codes)).states(j)[:, : found.shape[1]]
        np.add.at(expected, codes[:, j], states * weights[:, None])
        assert_allclose(found, expected[1:], atol=1e-3)
    leaves = Leaves.stack([c / np.maximum(c.sum(axis=0), 1e-30) for c in counts])
    updated = tensor.updated(leaves, (), sums, 0)
    assert_allclose(dense(updated).sum(), 1, atol=1e-5)
    assert weights @ updated.log_prob(at(codes)) > sums.log_likelihood - 1e-4


@members
@given(seed=seeds)
def test_splitting_keeps_the_total(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    grown = split(tensor, tensor.leaves, tensor.leaves.ranks + 1, rng)
    assert (grown.leaves.ranks == tensor.leaves.ranks + 1).all()
    assert_allclose(dense(grown).sum(), 1, atol=1e-5)
    if kind in ("cp", "tucker"):  # A tree's halves are also tied to their parents'.
        assert_allclose(margin(dense(grown), [0]), margin(dense(tensor), [0]), atol=1e-5)


def test_a_component_far_behind_can_still_win():
    """Half of 1,000 features favour one component by 1e-1500, and the rest favour the other."""
    factor = np.array([[0.999, 0.001], [0.001, 0.999]])
    tensor = BlockTree.cp(np.array([0.5, 0.5]), Leaves.stack([factor] * 1000))
    codes = np.repeat([[1, 2]], [499, 501], axis=1)
    logs = np.log(factor.astype(np.float32), dtype=float)[codes[0] - 1].sum(axis=0)
    assert_allclose(tensor.log_prob(at(codes)), logsumexp(logs, b=0.5), atol=1e-3)
    assert tensor.posterior(at(codes)).states(0)[0, 1] > 0.99
    first = at(np.where(codes == 1, 1, 0))
    rest = tensor.restrict(first, range(499, 1000)).log_prob(at(codes[:, 499:]))
    assert_allclose(tensor.log_prob(first) + rest, tensor.log_prob(at(codes)), atol=2e-3)


@members
@given(seed=seeds)
def test_swapping_each_leaf_at_once_matches_one_at_a_time(kind, seed):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(kind, rng)
    old = tensor.leaves.factors()
    new = [normalized(factor * rng.uniform(0.2, 1, factor.shape), axis=0) for factor in old]
    rows = at(random_codes([len(factor) for factor in old], rng))
    swapped = swapped_log_probs(tensor, [Leaves.stack(new)], None, rows)[:, 0]
    for j, scores in enumerate(swapped.T):
        changed = replace(tensor, leaves=Leaves.stack([*old[:j], new[j], *old[j + 1 :]]))
        assert_allclose(scores, changed.log_prob(rows), atol=1e-5)
