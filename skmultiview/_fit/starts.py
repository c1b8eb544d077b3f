"""Rank-one tensors of each kind, from which the solvers grow the rest."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import xlogy

from .._grid import Smoother
from .._model import CP, Leaves, Trainable, Tree, Tucker
from .._utils.parallel import kernel
from .._utils.typing import Array
from .em import CodedRows


def independent(
    decomposition: str, rows: CodedRows, smoother: Smoother, count: int, rng: np.random.Generator
) -> list[Trainable]:
    """Return ``count`` products of the marginals. Trees differ in their shape."""
    leaves = Leaves.stack([reference[:, None] for reference in smoother.references()])
    d = leaves.n_features
    if decomposition == "cp":
        return [CP(np.ones(1), leaves)] * count
    if decomposition == "tucker":
        return [Tucker(np.ones((1,) * d), leaves)] * count
    information = _mutual_information(rows, smoother)
    trees: list[Trainable] = []
    for i in range(count):
        # Chow and Liu's tree first; then, for variety, trees that are nearly as good.
        strengths = information * rng.lognormal(0, 0.2 * (i > 0), (d, d))
        order, parents = breadth_first_order(
            minimum_spanning_tree(-np.triu(strengths, 1)), 0, directed=False
        )
        transitions = np.ones((d, 1, 1), np.float32)
        trees.append(
            Tree(order.astype(int), np.maximum(parents, -1).astype(int), transitions, leaves)
        )
    return trees


def coarse_groups(smoother: Smoother, count: int) -> list[Array]:
    """Assign each feature's cells to at most ``count`` runs of about equal mass."""
    groups = []
    for masses in smoother.references():
        bins = masses[1:-1]
        runs = np.arange(len(bins))
        if len(bins) > count:
            levels = np.minimum((np.cumsum(bins) - bins / 2) * count, count - 1).astype(int)
            runs = np.unique(levels, return_inverse=True)[1]
        groups.append(np.concatenate([runs[:1], runs, runs[-1:]]))
    return groups


def _mutual_information(rows: CodedRows, smoother: Smoother) -> Array:
    """Estimate it for each pair of features, on the rows where both are known."""
    d = rows.codes.shape[1]
    kept = slice(max(10**9 // d**2, 2000))
    codes, weights = rows.codes[kept], rows.weights[kept]
    size = int(np.clip(np.sqrt(weights.sum() / 20), 2, 16 if d < 300 else 4))
    groups = coarse_groups(smoother, size)
    coarse = np.array([np.append(size, g)[c] for g, c in zip(groups, codes.T, strict=True)], "u1")
    information = np.zeros((d, d))
    for j in range(d - 1):
        joint = _pair_counts(coarse[j], coarse[j + 1 :], weights, size + 1)[:, :size, :size]
        first, second, total = joint.sum(2), joint.sum(1), joint.sum((1, 2))
        nats = xlogy(joint, joint).sum((1, 2)) + xlogy(total, total)
        nats -= xlogy(first, first).sum(1) + xlogy(second, second).sum(1)
        chance = ((first > 0).sum(1) - 1) * ((second > 0).sum(1) - 1) / 2
        information[j, j + 1 :] = np.maximum(nats - chance, 1e-3)
    return information


@kernel
def _pair_counts(column: Array, others: Array, weights: Array, size: int) -> Array:
    counts = np.zeros((len(others), size, size))
    for j in range(len(others)):
        for r in range(len(column)):
            counts[j, column[r], others[j, r]] += weights[r]
    return counts
