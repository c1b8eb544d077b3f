"""Slow, plain references that the fast paths are checked against."""

import numpy as np
from scipy import stats

from skmultiview._model import CP, Mixture, Tree


def dense(tensor):
    """Enumerate P(cells) with one einsum."""
    if isinstance(tensor, Mixture):
        return sum(w * dense(m) for w, m in zip(tensor.weights, tensor.members, strict=True))
    factors = [factor.astype(float) for factor in tensor.leaves.factors()]
    d = len(factors)
    states = [d] * d if isinstance(tensor, CP) else list(range(d, 2 * d))
    if isinstance(tensor, CP):
        operands = [tensor.weights, [d]]
    elif isinstance(tensor, Tree):
        operands = []
        for node, (parent, step) in enumerate(zip(tensor.parents, tensor.transitions, strict=True)):
            operands += [step[0], [d + node]] if parent < 0 else [step, [d + parent, d + node]]
    else:
        operands = [tensor.core, states]
        factors = [factor[:, :k] for factor, k in zip(factors, tensor.core.shape, strict=True)]
    for j, factor in enumerate(factors):
        operands += [factor, [j, states[j]]]
    return np.einsum(*operands, list(range(d)), optimize=True)


def nodes(edges):
    """Return quadrature nodes and weights over the bins and both tails."""
    reach = np.ptp(edges) * np.geomspace(1e-5, 1e3, 40)
    cuts = np.concatenate([edges[0] - reach[::-1], edges, edges[-1] + reach])
    x, w = np.polynomial.legendre.leggauss(2)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + x)).ravel(), (half * w).ravel()


def total_mass(model):
    """Integrate a model of one or two continuous features numerically."""
    points, weights = zip(*map(nodes, model.bin_edges_), strict=True)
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
