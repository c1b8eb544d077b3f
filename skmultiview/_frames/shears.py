"""Shears, which flatten each column that is nearly a function of the others.

Such rows lie on a thin, curved sheet, which histograms could only follow in many small pieces.
Subtracting the function keeps volumes, and leaves the other columns' sharp details as they are.
"""

from dataclasses import dataclass

import numpy as np

from .._utils.parallel import summing_kernel
from .._utils.typing import Array
from .polynomials import Regression, fill_terms
from .regions import LEAST_WIDTH

#: A shear must take this many nats from its column's entropy.
_LEAST_GAIN = 1.0


@dataclass(frozen=True, eq=False)
class Shears:
    """Each takes from a warped column a polynomial in the columns that no earlier one changed."""

    columns: Array
    steps: Array  #: How the polynomials' terms are built.
    coefficients: Array  #: Shape (shears, terms).
    limits: Array  #: Shape (shears, 2): the range that each polynomial is held to.

    @classmethod
    def learn(
        cls, warped: Array, weights: Array, entropies: Array, rng: np.random.Generator
    ) -> tuple["Shears", Array]:
        """Shear the columns that gain most, in turn. Also return residuals to fit a density to.

        A row's own pull on the polynomial is undone, so that it lies as far off as a new row
        would. A trace of noise gives an exact function a width.
        """
        regression = Regression(warped, weights)
        columns = _choose(regression, entropies)
        coefficients = np.zeros((len(columns), len(regression.steps) + 1))
        leverages = np.zeros((len(columns), len(warped)))
        for i, own in enumerate(leverages[:, : len(regression.weights)]):
            coefficients[i], own[:] = regression.robust_fit(columns[: i + 1])
        limits = np.column_stack([warped.min(axis=0), warped.max(axis=0)])[columns]
        shears = cls(np.array(columns, int), regression.steps, coefficients, limits)
        residuals = shears.residuals(warped) / np.maximum(1 - leverages.T, 0.1)
        return shears, rng.normal(residuals, LEAST_WIDTH)

    def residuals(self, warped: Array) -> Array:
        return warped[:, self.columns] - self._predict(warped, slice(None))

    def restore(self, warped: Array, residuals: Array) -> Array:
        """Fill in the sheared columns, last first, since each may depend on the later ones."""
        for s in reversed(range(len(self.columns))):
            warped[:, self.columns[s]] = residuals[:, s] + self._predict(warped, [s])[:, 0]
        return warped

    def log_jacobian(self, log_slopes: Array) -> Array:
        """Sum the warps' slopes over the sheared columns. The shears themselves add nothing."""
        return log_slopes[:, self.columns].sum(axis=1)

    def _predict(self, warped: Array, which: slice | list[int]) -> Array:
        return np.clip(
            _evaluate(warped, self.steps, self.coefficients[which]), *self.limits[which].T
        )


def _choose(regression: Regression, entropies: Array) -> list[int]:
    """Pick columns greedily. Gains only fall, so only the leader's is brought up to date."""
    chosen: list[int] = []
    fresh: set[int] = set()
    gains = np.full(len(entropies), np.inf)
    while gains[j := int(gains.argmax())] > _LEAST_GAIN:
        if j in fresh:
            chosen.append(j)
            gains[j], fresh = -np.inf, set()
        else:
            # Rounding lets position, not floating-point noise, break ties.
            gains[j] = round(entropies[j] - regression.entropy([*chosen, j]), 2)
            fresh.add(j)
    return chosen


@summing_kernel
def _evaluate(warped: Array, steps: Array, coefficients: Array) -> Array:
    out, terms = np.empty((len(warped), len(coefficients))), np.empty(len(steps) + 1)
    for r in range(len(warped)):
        fill_terms(warped, r, steps, terms)
        for s in range(len(coefficients)):
            total = 0.0
            for t in range(len(terms)):
                total += coefficients[s, t] * terms[t]
            out[r, s] = total
    return out
