"""How far rows are from a density's draws, in total variation, column by column and in pairs."""

from typing import NamedTuple

import numpy as np

from .._utils.typing import Array
from .crosstabs import Classes
from .leaves import normalized

_COLUMN_CLASSES, _PAIR_CLASSES = 16, 8
#: A distance is flagged this many standard deviations above chance, ...
_DEVIATIONS = 4
#: ... and this much further, since with enough rows every model is detectably wrong.
_COLUMN_TOLERANCE, _PAIR_TOLERANCE = 0.02, 0.05
#: A pair is also flagged if it has surely lost this share of its dependence, however weak.
_LOST_SHARE = 0.5
_RAKING_PASSES = 30


class Distances(NamedTuple):
    distance: Array
    chance: Array  #: The mean distance of as many rows from the density itself.
    limit: Array  #: The distance past which the rows are flagged.

    @classmethod
    def of(
        cls, seen: Array, expected: Array, variances: Array, rows: Array, tolerance: float
    ) -> "Distances":
        """Compare (tables, cells) shares, whose variances are those at these counts of rows."""
        # The mean absolute error of a rare cell is at most twice its share.
        errors = np.minimum(np.sqrt(2 / np.pi * variances), 2 * expected)
        chance, distance = errors.sum(axis=1) / 2, np.abs(seen - expected).sum(axis=1) / 2
        deviation = np.sqrt((1 - 2 / np.pi) * variances.sum(axis=1) + 1 / np.maximum(rows, 1) ** 2)
        found = distance, chance, chance + _DEVIATIONS * deviation / 2 + tolerance
        return cls(*np.where(rows > 0, found, np.nan))

    @property
    def excess(self) -> Array:
        """How far each distance is past its limit, or 0."""
        return np.fmax(self.distance - self.limit, 0)


def column_distances(
    values: Array, draws: Array, labelled: Array, rare: Array, usual: Array, n_fitted: float
) -> Distances:
    """Compare each column, with its missing cells and its new values as two more classes.

    ``rare`` and ``usual`` have the (features, 2) shares of those, in the rows and in the model.
    """
    binning = Classes.of(draws, labelled, _COLUMN_CLASSES)

    def shares(rows: Array, others: Array) -> Array:
        known = normalized(binning.one_way(binning(rows)), axis=1)
        return np.hstack([known * (1 - others.sum(axis=1, keepdims=True)), others])

    expected = shares(draws, usual)
    variances = expected * (1 - expected) * (1 / len(values) + 1 / len(draws) + 1 / n_fitted)
    rows = np.full(len(expected), len(values))
    return Distances.of(shares(values, rare), expected, variances, rows, _COLUMN_TOLERANCE)


def pair_distances(
    values: Array, draws: Array, labelled: Array, n_fitted: float
) -> tuple[Distances, Array]:
    """Compare each pair's dependence, in the order of ``numpy.triu_indices``.

    The model's table is raked to the rows' margins, so that a column's own change stays out.
    Also return the excess of each pair's loss of dependence, or 0.
    """
    binning = Classes.of(draws, labelled, _PAIR_CLASSES)
    counts, expected = (
        np.concatenate([binning.two_way(own, classes[j + 1 :]) for j, own in enumerate(classes)])
        for classes in (binning(values), binning(draws))
    )
    rows = counts.sum(axis=(1, 2))
    seen, expected = counts / np.maximum(rows, 1)[:, None, None], expected + 0.01
    first, second = seen.sum(axis=2, keepdims=True), seen.sum(axis=1, keepdims=True)
    for _ in range(_RAKING_PASSES):
        expected = normalized(normalized(expected, axis=2) * first, axis=1) * second
    noise = (1 / len(draws) + 1 / n_fitted) * len(values) + 1
    variances = expected * np.maximum((1 - first) * (1 - second), 0)
    variances *= noise / np.maximum(rows, 1)[:, None, None]
    tables = np.reshape([seen, expected, variances, first * second], (4, -1, _PAIR_CLASSES**2))
    seen, expected, variances, independent = tables
    distances = Distances.of(seen, expected, variances, rows, _PAIR_TOLERANCE)
    return distances, _lost_dependence(seen, expected, variances, independent, n_fitted)


def _lost_dependence(
    seen: Array, expected: Array, variances: Array, independent: Array, n_fitted: float
) -> Array:
    """Measure how far each table has moved toward independence, less what is allowed.

    Noise has no such direction, so this sees a change that is far too small for the distance.
    """
    direction = (expected - independent) / np.maximum(expected + independent, 1e-300)
    moved, whole = (np.sum(direction * (expected - own), axis=1) for own in (seen, independent))
    deviation = np.sqrt(np.sum(direction**2 * variances, axis=1))
    spurious = np.count_nonzero(independent, axis=1) / n_fitted  # What a fit can learn of noise.
    return np.maximum(moved - _LOST_SHARE * whole - _DEVIATIONS * deviation - spurious, 0)


def culprits(changed: Array, pairs: Array) -> Array:
    """Add to the changed columns, greedily, those that account for the flagged pairs.

    ``pairs`` is a symmetric matrix of excesses. A lone pair does not tell which column it is.
    """
    changed = changed.copy()
    while True:
        rest = pairs * np.outer(~changed, ~changed)
        totals = rest.sum(axis=1) * (np.count_nonzero(rest, axis=1) > 1)
        if not totals.any():
            return changed
        changed[totals.argmax()] = True
