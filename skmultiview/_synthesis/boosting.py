"""The ratio of the real rows' density to the draws', as a product of small trees.

Each tree is fitted to the draws as the earlier trees would thin them, so it sees only what is
still wrong. A classifier's odds would spend their capacity on draws that are never kept.
"""

from dataclasses import dataclass

import numpy as np

from .._utils.parallel import kernel
from .._utils.typing import Array

N_BINS = 256
_DEPTH = 6
_LEARNING_RATE = 0.4
#: The rows that each leaf is shrunk by, on both sides.
_PRIOR_ROWS = 10.0
#: A leaf's step is halved where its excess is this many variances, so that noise is fitted last.
_NOISE = 3.0
#: The real rows and the features that one tree's splits are chosen from. Counts take 16 bits.
_ROWS_A_TREE, _FEATURES_A_TREE = 8000, 12
#: The rows that descend a tree together, and so stay in the cache.
_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class BoostedRatio:
    """Complete binary trees over binned features, which are held as (feature, row)."""

    splits: Array  #: For each tree and node, a feature, and the first and last bin that go right.
    leaves: Array  #: For each tree and leaf, the log of its factor.

    @classmethod
    def fit(
        cls,
        real: Array,
        drawn: Array,
        labelled: Array,
        n_trees: int,
        kept_share: float,
        rng: np.random.Generator,
    ) -> "BoostedRatio":
        """Boost until the draws that a thinning to ``kept_share`` would keep match the rows."""
        (n_features, n_real), n_drawn = real.shape, drawn.shape[1]
        splits = np.empty((n_trees, 2**_DEPTH - 1, 3), np.int32)
        leaves = np.empty((n_trees, 2**_DEPTH), np.float32)
        weights = np.full(n_drawn, kept_share, np.float32)  # Capped at 1, the chance to be kept.
        size, by_row = min(n_real, _ROWS_A_TREE), np.hstack([real, drawn]).T.copy()
        for tree, steps in zip(splits, leaves, strict=True):
            features = rng.permutation(n_features)[:_FEATURES_A_TREE]
            total = float(np.minimum(weights, 1).sum())
            kept = _systematic(weights, total, 2 * size, rng.random())
            chosen = rng.permutation(n_real)[:size], n_real + kept
            _grow(by_row.take(np.concatenate(chosen), axis=0), size, features, labelled, tree)
            reached = _leaves_of(drawn, tree)
            masses = _masses(reached, weights, len(steps))
            observed = np.bincount(_leaves_of(real, tree), minlength=len(steps))
            steps[:] = _steps(observed, masses * n_real / masses.sum())
            factors = np.exp(steps) * kept_share * n_drawn / (masses @ np.exp(steps))
            _scale(weights, reached, factors.astype(np.float32))
        return cls(splits, leaves)

    def log_ratio(self, bins: Array) -> Array:
        """Return each row's log-ratio, up to a constant."""
        return _sum_trees(bins, self.splits, self.leaves)


def _steps(observed: Array, expected: Array) -> Array:
    """Return each leaf's shrunken log-ratio."""
    excess, variance = (observed - expected) ** 2, (observed + expected) / 2 + 1e-9
    log_ratios = np.log((observed + _PRIOR_ROWS) / (expected + _PRIOR_ROWS))
    return _LEARNING_RATE * log_ratios * excess / (excess + _NOISE * variance)


@kernel
def _systematic(weights: Array, total: float, size: int, offset: float) -> Array:
    """Choose rows by their probabilities of being kept."""
    chosen, count, reached, rate = np.zeros(size, np.intp), 0, offset, size / total
    for i in range(len(weights)):
        reached += min(weights[i], 1) * rate
        while count + 1 <= reached and count < size:
            chosen[count] = i
            count += 1
    return chosen


@kernel
def _masses(reached: Array, weights: Array, n_leaves: int) -> Array:
    masses = np.zeros(n_leaves)
    for i in range(len(weights)):
        masses[reached[i]] += min(weights[i], 1)
    return masses


@kernel
def _scale(weights: Array, reached: Array, factors: Array) -> None:
    for i in range(len(weights)):
        weights[i] *= factors[reached[i]]


@kernel
def _grow(rows: Array, n_real: int, features: Array, labelled: Array, tree: Array) -> None:
    """Split level by level, by chi-squared. The first rows are real, and the rest drawn."""
    nodes, scale = np.zeros(len(rows), np.uintp), n_real / (len(rows) - n_real)
    for depth in range(_DEPTH):
        first = 2**depth - 1
        counts = np.zeros((first + 1, len(features), N_BINS, 2), np.uint16)
        for i in range(len(rows)):
            own, side = counts[nodes[i]], np.uintp(i >= n_real)
            for k in range(len(features)):
                own[k, rows[i, np.uintp(features[k])], side] += 1
        for node in range(first + 1):
            tree[first + node] = _best_split(counts[node], scale, features, labelled)
        for i in range(len(rows)):
            split = tree[first + np.intp(nodes[i])]
            cell = rows[i, split[0]]
            nodes[i] = 2 * nodes[i] + ((split[1] <= cell) & (cell <= split[2]))


@kernel
def _best_split(
    counts: Array, scale: float, features: Array, labelled: Array
) -> tuple[int, int, int]:
    """Try each label against the others, and each threshold. Missing cells are in bin 0."""
    all_real, all_drawn = counts[0, :, 0].sum() * 1.0, counts[0, :, 1].sum() * scale
    best, split = 0.0, (0, 0, 0)
    for k in range(len(features)):
        real, drawn, alone = 0.0, 0.0, labelled[features[k]]
        for b in range(N_BINS):
            if counts[k, b, 0] + counts[k, b, 1] == 0:
                continue
            real = counts[k, b, 0] + (0 if alone else real)
            drawn = counts[k, b, 1] * scale + (0 if alone else drawn)
            inside = real + drawn + 2 * _PRIOR_ROWS
            outside = all_real + all_drawn - real - drawn + 2 * _PRIOR_ROWS
            rest = all_real - real - all_drawn + drawn
            gain = ((real - drawn) ** 2 * outside + rest**2 * inside) / (inside * outside)
            if gain > best:
                best, split = gain, (features[k], b if alone else 0, b)
    return split


@kernel
def _descend(bins: Array, start: int, tree: Array, nodes: Array, children: Array) -> None:
    """Set the leaf of each row of a block.

    Every node tests every row. That is ten times the comparisons, but 32 or more go at once.
    """
    nodes[:] = 0
    for depth in range(_DEPTH):
        first = 2**depth - 1
        children[:] = 0
        for node in range(first + 1):
            feature, low, high = tree[first + node]
            cells = bins[feature, start : start + len(nodes)]
            here, least, most = np.uint8(node), np.uint8(low), np.uint8(high)
            for i in range(len(nodes)):
                children[i] |= np.uint8(
                    (nodes[i] == here) & (least <= cells[i]) & (cells[i] <= most)
                )
        for i in range(len(nodes)):
            nodes[i] = nodes[i] + nodes[i] + children[i]


@kernel
def _leaves_of(bins: Array, tree: Array) -> Array:
    reached, children = np.empty(bins.shape[1], np.uint8), np.empty(_BLOCK, np.uint8)
    for start in range(0, len(reached), _BLOCK):
        _descend(bins, start, tree, reached[start : start + _BLOCK], children)
    return reached


@kernel
def _sum_trees(bins: Array, splits: Array, leaves: Array) -> Array:
    sums = np.zeros(bins.shape[1], np.float32)
    for t in range(len(splits)):
        reached, factors = _leaves_of(bins, splits[t]), leaves[t]
        for i in range(len(sums)):
            sums[i] += factors[reached[i]]
    return sums
