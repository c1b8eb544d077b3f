"""A monotone warp of each column toward a normal shape, which straightens curved relations."""

from dataclasses import dataclass

import numpy as np

from .._grid import Warp
from .._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Warps:
    """``(arcsinh((x - centers) / scales) - means) / deviations``, for all columns at once.

    Centred on a column's end it acts as a logarithm, and with a large scale as a straight line.
    """

    centers: Array
    scales: Array
    means: Array
    deviations: Array

    @classmethod
    def learn(cls, values: Array, weights: Array) -> "Warps":
        """Give each column the candidate under which a normal law is likeliest."""
        return cls(*np.array([_best_warp(column, weights) for column in values.T]).T)

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """Return the warped values as float32, and the log of the warp's slope at each."""
        with np.errstate(over="ignore"):
            stretched = np.arcsinh(np.clip((values - self.centers) / self.scales, -1e308, 1e308))
        size = np.abs(stretched)
        log_cosh = size + np.log1p(np.exp(-2 * size))
        log_slopes = -log_cosh - np.log(self.scales * self.deviations / 2)
        warped = (stretched - self.means) / self.deviations
        return np.ascontiguousarray(warped, np.float32), log_slopes

    def inverse(self, warped: Array) -> Array:
        return self.centers + self.scales * np.sinh(warped * self.deviations + self.means)


def _best_warp(column: Array, weights: Array) -> tuple[float, float, float, float]:
    column, weights = column[:4000], weights[:4000] / weights[:4000].sum()
    order = np.argsort(column)
    bulk = Warp.of(column[order], weights[order])
    # The extreme of few rows is no true end, so a warp may not bend too sharply there.
    sharpest = max(0.003, 3 / len(column))
    multiples = np.geomspace(sharpest, 3, 7)
    centers = np.repeat([bulk.center, column.min(), column.max()], [5, 7, 7])
    scales = bulk.scale * np.concatenate([[0.07, 0.2, 0.7, 2, 20], multiples, multiples])
    shifted = (column[:, None] - centers) / scales
    stretched = np.arcsinh(shifted)
    means = np.average(stretched, axis=0, weights=weights)
    variances = np.average((stretched - means) ** 2, axis=0, weights=weights) + 1e-12
    log_slopes = np.average(np.log(np.hypot(1, shifted)), axis=0, weights=weights)
    best = np.argmin(np.round(np.log(variances) / 2 + np.log(scales) + log_slopes, 9))
    return centers[best], scales[best], means[best], np.sqrt(variances[best])
