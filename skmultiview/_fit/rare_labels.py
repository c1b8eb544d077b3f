"""States of their own for rare labels whose rows are plainly unlike the model's.

Validation holds out too few of those rows to judge, so a significance test on all of them does.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from .._grid import CODE, Grid, Positions, Ranges
from .._model import BlockTree, Copula, Leaves, Mixture
from .._utils.typing import Array
from . import constants as C
from .m_step import Fit, Smoothing, m_step
from .rows import LocalRows


def misfitted_labels(grid: Grid, rows: LocalRows, mixture: Mixture) -> list[LocalRows]:
    """Return the rows of each rare label that crowd, in some feature, where the model has few."""
    below, d = np.cumsum(grid.reference), len(grid.axes)
    tests = []
    for j in np.flatnonzero(grid.labelled):
        counts = np.bincount(rows.codes[:, j])
        rare = np.flatnonzero((C.RARE_ROWS[0] <= counts) & (counts <= C.RARE_ROWS[1]))
        codes = rows.codes[np.isin(rows.codes[:, j], rare[rare > 0])].astype(int)
        if len(codes := codes[codes[:, j].argsort()]):
            starts = np.flatnonzero(np.diff(codes[:, j], prepend=0))
            lows = np.minimum.reduceat(np.where(codes, codes, codes.max()), starts)
            highs, known = np.maximum.reduceat(codes, starts), np.add.reduceat(codes > 0, starts)
            columns = (
                j,
                codes[starts, j, None],
                np.arange(d),
                lows,
                highs,
                known * (np.arange(d) != j),
            )
            tests.append(np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns)))
    if not tests:
        return []
    table = np.vstack(tests)
    bar, table = np.log(len(table)) + C.RARE_SURPRISE, table[table[:, -1] >= C.RARE_ROWS[0]]

    def surprise(table: Array, log_masses: Array) -> Array:
        """Return minus the log of the chance that so many rows span so little mass."""
        return -(table[:, -1] - 1) * log_masses - np.log(table[:, -1])

    starts = grid.offsets[table[:, 2]]
    marginal = surprise(
        table, np.log(below[starts + table[:, 4]] - below[starts + table[:, 3] - 1])
    )
    table = table[np.argsort(-marginal)[: min(np.sum(marginal > bar), 16 * C.MAX_RARE_STATES)]]
    if not len(table):
        return []
    label, joint = (mixture.log_mass(_boxes(grid, table, spans)) for spans in (False, True))
    found = dict.fromkeys(map(tuple, table[surprise(table, joint - label) > bar, :2]))
    return [rows.take(rows.codes[:, j] == code) for j, code in found][: C.MAX_RARE_STATES]


def _boxes(grid: Grid, table: Array, spans: bool) -> Ranges:
    """Return a box for each test's label and, if asked, for the cells that its rows span."""
    index, (feature, code, other, low, high, _) = np.arange(len(table)), table.T
    lows, highs = np.ones((2, len(table), len(grid.axes)), CODE)
    highs[:] = grid.n_bins + 2
    lows[index, feature] = highs[index, feature] = code
    if spans:
        lows[index, other], highs[index, other] = low, high
    return Ranges(Positions(lows, np.zeros(lows.shape)), Positions(highs, np.ones(lows.shape)))


def with_states_for(groups: list[LocalRows], fit: Fit, grid: Grid) -> Fit:
    """Add a state for each group of rows to every block, and link a group's new states."""
    tree, sums, extra = fit.tensor, fit.statistics, len(groups)
    if not (groups and isinstance(tree, BlockTree)):
        return fit
    own = np.zeros((grid.offsets[-1], extra), np.float32)
    for s, rows in enumerate(groups):
        np.add.at(own[:, s], grid.offsets[:-1] + rows.codes, rows.weights[:, None])
    totals, ranks = own[: grid.offsets[1]].sum(axis=0), tree.leaves.ranks
    pairs = zip(
        *(np.split(a, grid.offsets[1:-1]) for a in (sums.leaf_counts, own)), ranks, strict=True
    )
    parts = [np.hstack([old[:, :k], new]) for old, new, k in pairs]
    counts = Leaves.stack([part[1:] for part in parts])
    counts.table[grid.offsets[:-1]] = Leaves.stack([part[:1] for part in parts]).table[1::2]
    pair_counts = replace(tree, transitions=sums.core_counts).transition
    steps = [block_diag(pair_counts(node), np.diag(totals)) for node in range(1, len(tree.ranks))]
    copulas = tuple(
        Copula(c.features, c.covariances[np.r_[: len(c.covariances), [0] * extra]])
        for c in tree.copulas
    )
    log_weights = [np.zeros(k + extra) for k in tree.ranks]
    grown = BlockTree.of(
        counts, tree.blocks, tree.parents, log_weights, steps, copulas, tree.is_spread
    )
    moments = np.pad(sums.moments, ((0, 0), (0, extra)))
    sums = replace(sums, leaf_counts=counts.table, core_counts=grown.transitions, moments=moments)
    smoothing = fit.smoothing
    if ranks.max() < C.BY_FEATURE_RANK:  # It was tuned for large states, and would swamp these.
        smoothing = Smoothing(min(smoothing.width, 1), min(smoothing.prior, C.RARE_PRIOR))
    return m_step(grid, grown, sums, smoothing)
