"""The probability of a box under a copula, by Genz's method on seeded Sobol points."""

from functools import cache

import numpy as np

from .._grid import Positions, Ranges
from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, aligned, load, store
from .._utils.special import ndtr, ndtri
from .._utils.typing import Array
from .copula import Copula, ScoreTables
from .leaves import Leaves

#: The points that a block's states share, in proportion to their probabilities.
_POINTS = 2**13


def box_probabilities(
    copula: Copula,
    leaves: Leaves,
    tables: ScoreTables,
    atoms: Leaves,
    boxes: Ranges,
    state_probabilities: Array,
) -> Array:
    """Return the (boxes, states) probabilities that the copula's features are within the boxes.

    ``atoms`` holds the point masses of the leaves alone.
    """
    features, (k, m) = copula.features, copula.covariances.shape[:2]

    def scores(end: Positions, j: int) -> Array:
        codes, fractions = end.codes[:, j], end.fractions[:, j]
        found, places = tables.scores(leaves, j, codes, fractions)[:, :k], codes + fractions
        found[places == 1], found[places == len(leaves.factor(j)) + 1] = -np.inf, np.inf
        return found

    means = 0 if copula.means is None else copula.means.T.astype(np.float32)
    low, high = (np.stack([scores(end, j) for j in features], axis=1) - means for end in boxes)
    shares = 1 / tables.inverse_shares[features, :k]
    on_atoms = (atoms.below(boxes.high, features) - atoms.below(boxes.low, features))[:, :, :k]
    counts = 2 ** np.ceil(np.log2(np.clip(_POINTS * state_probabilities * (m > 1), LANES, _POINTS)))
    limits = np.ascontiguousarray([low, high, np.maximum(on_atoms, 0)], np.float32)
    out, cholesky = np.zeros((len(low), k), np.float32), copula.cholesky.astype(np.float32)
    white = aligned(m, LANES)
    _genz(*limits, shares, cholesky, _sobol(m), counts.astype(int), white, out)
    return out


@cache
def _sobol(dimensions: int) -> Array:
    from scipy.stats import qmc

    return np.ascontiguousarray(qmc.Sobol(dimensions, seed=0).random(_POINTS).T, np.float32)


@kernel
def _genz(
    low: Array,
    high: Array,
    atoms: Array,
    shares: Array,
    cholesky: Array,
    points: Array,
    counts: Array,
    white: Array,
    out: Array,
) -> None:
    """Integrate the scores one after another, each drawn from where it keeps the row in the box.

    A row is within a feature's range by its score or, whatever the score, by a point mass.
    """
    n, m, k = low.shape
    for r in range(n):
        for s in range(k):
            total, first = simd.splat(0), s * counts[s] % points.shape[1]
            for point in range(first, first + counts[s], LANES):
                product = simd.splat(1)
                for a in range(m):
                    mean, inverse = simd.splat(0), 1 / simd.splat(cholesky[s, a, a])
                    for b in range(a):
                        mean += load(white, (b, 0)) * cholesky[s, a, b]
                    start = ndtr((low[r, a, s] - mean) * inverse)
                    stop = simd.maximum(ndtr((high[r, a, s] - mean) * inverse), start)
                    atom, share = atoms[r, a, s], shares[a, s]
                    within = (stop - start) * share
                    product *= within + atom
                    if a + 1 == m or not simd.any_less(1e-15, product):
                        break
                    mass = load(points, (a, point)) * (within + atom)
                    level = start + (mass - start * atom) / simd.maximum(atom + share, 1e-30)
                    level = simd.if_less(mass, start * atom, mass / atom, level)
                    level = simd.if_less(stop * atom + within, mass, (mass - within) / atom, level)
                    store(white, (a, 0), ndtri(simd.minimum(level, 1)))
                total += product
            out[r, s] = simd.sum_lanes(total) / counts[s]
