"""EM's M-step: smoothed histograms, shrunk correlations and the core, from expected counts."""

from typing import NamedTuple, cast

import numpy as np

from .._grid import LEAST_MASS, Grid, smooth
from .._model import BlockTree, Copula, Leaves, ScoreTables, Statistics, Tensor
from .._model.copula import normal_score
from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, load, store
from .._utils.special import LOG2_E, exp2
from .._utils.typing import Array
from . import constants as C


class Smoothing(NamedTuple):
    """Multiples of the rule-of-thumb kernel width and pseudo-count."""

    width: float = 1.0
    prior: float = 1.0
    #: A further multiple of each feature's width. Above 1 it raises the prior too, by its square.
    by_feature: Array | float = 1.0


class Fit(NamedTuple):
    """A tensor, with the statistics and the smoothing that it was estimated from."""

    tensor: Tensor
    statistics: Statistics
    smoothing: Smoothing


def m_step(grid: Grid, tensor: Tensor, statistics: Statistics, smoothing: Smoothing) -> Fit:
    """Return a tensor of the same structure, estimated from the statistics."""
    leaves = smoothed_leaves(grid, tensor, statistics.leaf_counts, smoothing)
    copulas, start = [], 0
    for copula in tensor.copulas:
        k, m = copula.covariances.shape[:2]
        moments = statistics.moments[start : (start := start + m * (m + 1) // 2), :k]
        counts = cast(BlockTree, tensor).state_counts(statistics, copula.features[0])
        floors = _rounding_variances(grid, leaves, copula.features)
        copulas.append(Copula(copula.features, _correlations(moments, counts, floors)))
    prior = C.CORE_PRIOR * smoothing.prior
    return Fit(tensor.updated(leaves, tuple(copulas), statistics, prior), statistics, smoothing)


def smoothed_leaves(grid: Grid, tensor: Tensor, counts: Array, smoothing: Smoothing) -> Leaves:
    """Return histograms that are each column's marginal times a smooth ratio.

    So spikes, gaps and bounds are learned once from all rows, and a state pays only for its ratio.
    """
    coupled = np.concatenate([np.empty(0, int), *(copula.features for copula in tensor.copulas)])
    widths = np.full(len(grid.axes), C.RULE_OF_THUMB * smoothing.width) * smoothing.by_feature
    widths[coupled] *= C.COUPLED_WIDTH
    priors = (
        np.where(grid.labelled | (grid.n_bins <= 2), C.LABEL_PRIOR, C.SMOOTHED_PRIOR)
        * smoothing.prior
    )
    priors *= np.maximum(smoothing.by_feature, 1) ** 2
    layout = grid.offsets, tensor.leaves.ranks
    discounts = (
        C.LABEL_DISCOUNT
        * grid.labelled
        * np.maximum(1 - 2 / grid.n_bins, 0)
        * np.minimum(priors, 1)
    )
    leaves = Leaves(
        smooth(counts, *layout, grid.smoothing_cells, widths, priors, discounts),
        *layout,
    )
    if len(coupled):
        tables = ScoreTables.of(leaves, coupled, grid.is_spread)
        scratch = simd.aligned(2, np.diff(grid.offsets).max(), LANES, allocate=np.empty)
        _match_moments(leaves.table, counts, *layout, coupled, *tables, C.SCALE_PRIOR, scratch)
    return leaves


def _correlations(moments: Array, counts: Array, floors: Array) -> Array:
    """Return each state's correlation matrix, from the lower triangles of its scores' moments.

    It is shrunk toward the pooled one, and no score's variance given the others is below its floor.
    """
    k, m = floors.shape
    rows, columns = np.nonzero(np.tri(m))
    sums = np.empty((k, m, m))
    sums[:, rows, columns] = sums[:, columns, rows] = moments.T
    pooled = (sums.sum(axis=0) + np.eye(m)) / (counts.sum() + 1)
    correlations = _standardized(sums + C.CORRELATION_PRIOR * m * pooled)
    diagonal = np.einsum("kii->ki", correlations)
    diagonal += C.LEAST_VARIANCE
    diagonal += np.maximum(floors - 1 / np.einsum("kii->ki", np.linalg.inv(correlations)), 0)
    return _standardized(correlations)


def _standardized(covariances: Array) -> Array:
    scales = np.einsum("kii->ki", covariances) ** -0.5
    return covariances * scales[:, :, None] * scales[:, None, :]


def _rounding_variances(grid: Grid, leaves: Leaves, features: Array) -> Array:
    """Return the (states, features) least variances at which rounded values still sum to 1.

    A rounded value is scored at the middle of its step, and that rule needs a normal law that is
    wide beside the step.
    """
    squared_steps = np.zeros((leaves.ranks[features[0]], len(features)))
    for i, j in enumerate(features):
        own, factor = slice(grid.offsets[j] + 1, grid.offsets[j + 1]), leaves.factor(j)
        if grid.step_shares[own].any():
            squared_steps[:, i] = squared_score_step(
                factor, grid.is_spread[own], grid.step_shares[own]
            )
    variances = np.minimum(C.ROUNDING_VARIANCE * squared_steps, 0.999)
    return variances / (1 - variances)  # Standardising takes it back down.


def squared_score_step(masses: Array, is_spread: Array, step_shares: Array) -> Array:
    """Return the square of a rounding step in normal scores, for each column of masses.

    Under a normal law with step h, the values' cubed probabilities sum to ``h**2 / (2 pi 3**0.5)``.
    """
    squares = (is_spread * step_shares**2).astype(np.float32)
    cubes = np.einsum("c,cs,cs,cs->s", squares, masses, masses, masses, dtype=np.float32)
    shares = np.einsum("c,cs->s", is_spread.astype(np.float32), masses).astype(float)
    return 2 * np.pi * 3**0.5 * cubes / np.maximum(shares, 1e-9) ** 3


@kernel
def _match_moments(
    table: Array,
    counts: Array,
    offsets: Array,
    ranks: Array,
    features: Array,
    is_spread: Array,
    outside: Array,
    inverse_shares: Array,
    prior: float,
    scores: Array,
) -> None:
    """Tilt each histogram so that its own rows' normal scores have mean 0 and variance 1.

    That undoes the bias of wide smoothing, which would blur a tight relation between features.
    """
    nodes = 0.5 - 12**-0.5, 0.5 + 12**-0.5  # Gauss-Legendre, within a cell.
    for j in features:
        cells = range(offsets[j] + 1, offsets[j + 1])
        for s in range(0, ranks[j], LANES):
            total, first, second = simd.splat(1e-6), simd.splat(0), simd.splat(0)
            inverse_share = load(inverse_shares, (j, s))
            for b, cell in enumerate(cells):
                count = load(counts, (cell, s)) * is_spread[cell]
                mass = load(table, (cell, s)) * inverse_share * is_spread[cell]
                for i in range(2):
                    score = normal_score(load(outside, (cell, s)), mass, nodes[i])
                    store(scores, (i, b, 0), simd.maximum(simd.minimum(score, 4), -4))
                    total, first = total + count / 2, first + count / 2 * score
                    second += count / 2 * score * score
            mean = first / (total + prior)
            precision = simd.maximum((total + prior) / (second - first * mean + prior), 0.7)
            total = simd.splat(1e-30)
            for b, cell in enumerate(cells):
                if is_spread[cell]:
                    tilt = simd.splat(1e-3)
                    for i in range(2):
                        score = load(scores, (i, b, 0))
                        gap = score - mean
                        tilt += exp2((score * score - precision * gap * gap) * (LOG2_E / 2))
                    store(table, (cell, s), load(table, (cell, s)) * tilt)
                    total += load(table, (cell, s))
            scale = 1 / (total * inverse_share)
            for cell in cells:
                if is_spread[cell]:
                    mass = load(table, (cell, s)) * scale
                    store(
                        table, (cell, s), simd.if_less(0, mass, simd.maximum(mass, LEAST_MASS), 0)
                    )
