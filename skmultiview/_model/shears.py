"""Shears, which flatten each column that is nearly a function of the others.

Such rows lie on a thin, curved sheet, which a density could only follow in many small pieces.
Subtracting the function keeps volumes, and leaves the other columns' sharp details as they are.
"""

from dataclasses import dataclass

import numpy as np

from .._utils.parallel import kernel, summing_kernel
from .._utils.typing import Array
from .density import Density
from .leaves import log_masses
from .mixture import log_mixture
from .warps import Warps


@dataclass(frozen=True, eq=False)
class Shears:
    """Each takes from a warped column a polynomial in the columns that no earlier one changed."""

    features: Array  #: The columns that are warped.
    warps: Warps
    columns: Array  #: The sheared ones, as indices into ``features``.
    steps: Array  #: Each term after the constant is an earlier term times a column.
    coefficients: Array  #: Shape (shears, terms).
    limits: Array  #: Shape (shears, 2): the range that each polynomial is held to.

    @property
    def sheared(self) -> Array:
        """The sheared columns' positions in the table."""
        return self.features[self.columns]

    def flatten(self, values: Array) -> tuple[Array, Array]:
        """Return the rows with residuals in the sheared columns, and the log of the Jacobian."""
        flat, (warped, log_slopes) = values.copy(), self.warps(values[:, self.features])
        flat[:, self.sheared] = warped[:, self.columns] - self._predict(warped, slice(None))
        return flat, log_slopes[:, self.columns].sum(axis=1)

    def restore(self, flat: Array) -> Array:
        """Undo `flatten`, last shear first, since each may depend on the later ones."""
        values, warped = flat.copy(), self.warps(flat[:, self.features])[0]
        for s in reversed(range(len(self.columns))):
            warped[:, self.columns[s]] = flat[:, self.sheared[s]] + self._predict(warped, [s])[:, 0]
        values[:, self.sheared] = self.warps.inverse(warped)[:, self.columns]
        return values

    def _predict(self, warped: Array, which: slice | list[int]) -> Array:
        predictions = _evaluate(warped, self.steps, self.coefficients[which])
        return np.clip(predictions, *self.limits[which].T)


@dataclass(frozen=True, eq=False)
class ShearedDensity:
    """A weighted mean of the table's own density, which has the tails, and the flattened one's."""

    plain: Density
    flattened: Density
    shears: Shears
    weights: Array

    @property
    def block_size(self) -> int:
        return self.flattened.block_size

    def log_density(self, values: Array) -> Array:
        flat, log_jacobian = self.shears.flatten(values)
        parts = self.plain.log_density(values), self.flattened.log_density(flat) + log_jacobian
        return log_mixture(log_masses(self.weights), parts)

    def sample(self, n: int, rng: np.random.Generator, threads: int = 1) -> Array:
        values, flat = np.empty((n, self.plain.n_features)), rng.random(n) < self.weights[1]
        values[~flat] = self.plain.sample(int(n - flat.sum()), rng, threads)
        values[flat] = self.shears.restore(self.flattened.sample(int(flat.sum()), rng, threads))
        for j in self.shears.sheared:
            values[:, j] = self.plain.grid.axes[j].lattice.nearest(values[:, j])
        return values


@kernel
def fill_terms(values: Array, r: int, steps: Array, out: Array) -> None:
    """Write one row's terms."""
    out[0] = 1
    for t in range(len(steps)):
        out[t + 1] = out[steps[t, 0]] * values[r, steps[t, 1]]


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
