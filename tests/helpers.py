"""Slow, plain references that the fast paths are checked against."""

import numpy as np
from scipy import stats

from skmultiview import LowRankHistogramDensity
from skmultiview._model import BlockTree, Leaves, Mixture, Tucker


def of_kind(decomposition, rank, *arguments, **options):
    """Return a density of a given rank, but leave the default its own choice."""
    rank = "auto" if decomposition == "auto" else rank
    return LowRankHistogramDensity(rank, *arguments, decomposition=decomposition, **options)


def random_tree(rng, sizes, n_blocks):
    """Draw a tree of blocks. Some ranks pass one SIMD vector."""
    blocks = rng.permutation(len(sizes)) % n_blocks
    parents = np.array([-1, *(rng.integers(node) for node in range(1, n_blocks))])
    ranks = rng.choice([1, 2, 3, 5, 35], n_blocks)
    factors = [rng.dirichlet(np.ones(b), k).T for b, k in zip(sizes, ranks[blocks], strict=True)]
    weights = [np.log(rng.dirichlet(np.ones(ranks[0]))), *map(np.zeros, ranks[1:])]
    steps = [rng.dirichlet(np.ones(ranks[i]), ranks[parents[i]]) for i in range(1, n_blocks)]
    return BlockTree.of(Leaves.stack(factors), blocks, parents, weights, steps)


def with_states(tree, first):
    """Return einsum's operands for a tree's core, with the nodes' axes numbered from `first`."""
    operands = []
    for node, parent in enumerate(tree.parents):
        operands += [np.exp(tree.log_weights[node]), [first + node]]
        operands += [tree.transition(node), [first + parent, first + node]] if node else []
    return operands


def dense(tensor):
    """Enumerate P(cells) with one einsum."""
    if isinstance(tensor, Mixture):
        return sum(w * dense(m) for w, m in zip(tensor.weights, tensor.members, strict=True))
    d = tensor.leaves.n_features
    if isinstance(tensor, Tucker):
        states, operands = range(d), [tensor.core, list(range(d, 2 * d))]
    else:
        states, operands = tensor.blocks, with_states(tensor, d)
    for j, factor in enumerate(tensor.leaves.factors()):
        operands += [factor.astype(float), [j, d + states[j]]]
    return np.einsum(*operands, list(range(d)), optimize=("greedy", 10**7))


def nodes(edges, order=2):
    """Return quadrature nodes and weights over the bins and both tails."""
    reach = np.ptp(edges) * np.geomspace(1e-5, 1e3, 40)
    cuts = np.concatenate([edges[0] - reach[::-1], edges, edges[-1] + reach])
    x, w = np.polynomial.legendre.leggauss(order)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + x)).ravel(), (half * w).ravel()


def total_mass(model, order=3):
    """Integrate a model of one or two continuous features numerically."""
    points, weights = zip(*(nodes(edges, order) for edges in model.bin_edges_), strict=True)
    mesh = np.column_stack([axis.ravel() for axis in np.meshgrid(*points)])
    return np.exp(model.score_samples(mesh)) @ np.prod(np.meshgrid(*weights), axis=0).ravel()


def assert_follows(counts, probabilities):
    """Apply a chi-square test, pooling the cells that expect few draws."""
    counts, expected = np.ravel(counts), np.ravel(probabilities) * np.sum(counts)
    big = expected > 5
    counts = np.append(counts[big], counts[~big].sum())
    expected = np.append(expected[big], max(expected[~big].sum(), 0.5))
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), big.sum()) > 1e-4


def clusters(rng, n, d=3):
    """Draw rows of three fixed, well-separated Gaussian clusters."""
    centers = np.random.default_rng(7).normal(size=(3, d)) * 3
    return centers[rng.integers(3, size=n)] + rng.normal(size=(n, d))


def curved(rng, n):
    """Draw three dependent continuous columns."""
    x = rng.normal(size=n)
    y = np.sin(2 * x) + 0.3 * rng.normal(size=n)
    return np.column_stack([x, y, np.exp(0.5 * y + 0.3 * rng.normal(size=n))])
