"""Which features share a hidden state, and how the states are joined: the rank-1 starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import xlogy

from .._grid import Grid
from .._model import BlockTree, Copula, Leaves, Tucker
from .._utils.parallel import kernel
from .._utils.typing import Array
from . import constants as C
from .m_step import squared_score_step
from .rows import LocalRows


@dataclass(frozen=True, eq=False)
class Structures:
    """Makes products of the marginals, shaped by the dependence between the rows' features."""

    grid: Grid
    rows: LocalRows

    def tucker(self) -> Tucker:
        return Tucker(np.ones((1,) * len(self.grid.axes)), self._marginals)

    def block_tree(
        self, n_blocks: int, coupled: bool, rng: np.random.Generator | None
    ) -> BlockTree:
        """Cluster the features into blocks, and join those by Chow and Liu's method.

        Given a generator, noise on the mutual information gives a structure nearly as good.
        """
        d = len(self.grid.axes)
        blocks, parents = np.zeros(d, int), np.array([-1])
        if n_blocks > 1:
            noise = 1 if rng is None else rng.lognormal(0, C.INFORMATION_NOISE, (d, d))
            blocks, parents = _blocks_on_a_tree(self.information * noise, n_blocks)
        groups = [
            np.flatnonzero((blocks == b) & self.continuous) for b in range(n_blocks * coupled)
        ]
        most = int(min(self.rows.weights.sum() / C.ROWS_PER_COUPLED, C.MAX_COUPLED))
        groups = [self._most_dependent(group, most) for group in groups]
        copulas = tuple(
            Copula(group, np.eye(len(group))[None]) for group in groups if len(group) > 1
        )
        log_weights, transitions = [np.zeros(1)] * n_blocks, [np.ones((1, 1))] * (n_blocks - 1)
        tree = blocks, parents, log_weights, transitions
        return BlockTree.of(self._marginals, *tree, copulas, self.grid.is_spread)

    def by_label(self, coupled: bool) -> BlockTree:
        """Return one block with a state for each label of the first feature: naive Bayes."""
        product, shares = self.block_tree(1, coupled, None), self.grid.axes[0].reference[1:-1]
        k = len(shares)
        factors = [np.eye(k + 2, k, -1), *(f.repeat(k, 1) for f in self._marginals.factors()[1:])]
        copulas = tuple(Copula(c.features, c.covariances.repeat(k, 0)) for c in product.copulas)
        naive = BlockTree.cp(shares, Leaves.stack(factors))
        return replace(naive, copulas=copulas, is_spread=self.grid.is_spread)

    @cached_property
    def continuous(self) -> Array:
        """Whether each feature has values fine enough for a copula, beside its point masses."""
        grid = self.grid
        parts = (
            np.split(a, grid.offsets[1:-1])
            for a in (grid.reference, grid.is_spread, grid.step_shares)
        )
        return np.array(
            [
                axis.ordered
                and is_spread[2:-1].sum() > 2
                and squared_score_step(masses[:, None].astype("f4"), is_spread, steps)[0]
                < C.COUPLED_STEP
                for axis, masses, is_spread, steps in zip(grid.axes, *parts, strict=True)
            ]
        )

    def _most_dependent(self, features: Array, count: int) -> Array:
        if len(features) <= count:
            return features
        information = self.information[np.ix_(features, features)]
        return np.sort(features[np.argsort(-(information + information.T).sum(axis=0))[:count]])

    @cached_property
    def _marginals(self) -> Leaves:
        return Leaves.stack([axis.reference[:, None] for axis in self.grid.axes])

    @cached_property
    def information(self) -> Array:
        """Each pair's mutual information beyond chance, above the diagonal, on a coarse grid."""
        d = len(self.grid.axes)
        rows = self.rows.take(slice(max(10**9 // d**2, 2000)))
        size = int(np.clip(np.sqrt(rows.weights.sum() / 20), 2, 16 if d < 300 else 4))
        groups = zip(coarse_groups(self.grid, size), rows.codes.T, strict=True)
        coarse = np.array([np.append(size, group)[codes] for group, codes in groups], np.uint8)
        information = np.zeros((d, d))
        for j in range(d - 1):
            joint = np.zeros((d - 1 - j, size + 1, size + 1))
            _count_pairs(coarse[j], coarse[j + 1 :], rows.weights, joint)
            joint = joint[:, :size, :size]
            first, second, total = joint.sum(2), joint.sum(1), joint.sum((1, 2))
            nats = xlogy(joint, joint).sum((1, 2)) + xlogy(total, total)
            nats -= xlogy(first, first).sum(1) + xlogy(second, second).sum(1)
            chance = ((first > 0).sum(1) - 1) * ((second > 0).sum(1) - 1) / 2
            information[j, j + 1 :] = np.maximum(nats - chance, 1)
        return information


def _blocks_on_a_tree(information: Array, n_blocks: int) -> tuple[Array, Array]:
    """Return each feature's block and each block's parent, with parents numbered first."""
    d = len(information)
    pairs, blocks = np.triu_indices(d, 1), np.arange(d)
    if n_blocks < d:
        distances = np.log(information.max() / information[pairs])
        blocks = cut_tree(linkage(distances, "average"), n_blocks)[:, 0]
    strongest = np.zeros((n_blocks, n_blocks))
    np.maximum.at(strongest, (blocks[pairs[0]], blocks[pairs[1]]), information[pairs])
    spanning = minimum_spanning_tree(-np.triu(np.maximum(strongest, strongest.T), 1))
    order, parents = breadth_first_order(spanning, np.bincount(blocks).argmax(), directed=False)
    numbers = order.argsort()
    return numbers[blocks], np.append(-1, numbers[parents[order[1:]]])


def coarse_groups(grid: Grid, count: int) -> list[Array]:
    """Assign each feature's cells to at most ``count`` runs of about equal mass."""
    groups = []
    for axis in grid.axes:
        bins, runs = axis.reference[1:-1], np.arange(axis.n_bins)
        if len(bins) > count:
            levels = np.minimum((np.cumsum(bins) - bins / 2) * count, count - 1).astype(int)
            runs = np.unique(levels, return_inverse=True)[1]
        groups.append(np.concatenate([runs[:1], runs, runs[-1:]]))
    return groups


@kernel
def _count_pairs(column: Array, others: Array, weights: Array, counts: Array) -> None:
    for j in range(len(others)):
        for r in range(len(column)):
            counts[j, column[r], others[j, r]] += weights[r]
