"""A density's draws, made into rows that the table could hold."""

from dataclasses import dataclass

import numpy as np

from .._model import Density
from .._utils.typing import Array
from .conditions import Condition
from .encoding import Encoding
from .marginals import QuantileMap

#: Draws enough to place each of a quantile map's knots, and the most cells that they may take.
_CALIBRATION_DRAWS, _CALIBRATION_CELLS = 60_000, 2**22


@dataclass(frozen=True, eq=False)
class Proposal:
    """Blanks the missing cells, restores the marginals, and enforces the rules."""

    encoding: Encoding
    maps: dict[int, QuantileMap]
    limits: Array  #: Each of the table's columns' least and greatest value.

    @classmethod
    def of(
        cls, density: Density, encoding: Encoding, values: Array, rng: np.random.Generator
    ) -> "Proposal":
        size = min(_CALIBRATION_DRAWS, _CALIBRATION_CELLS // density.n_features, 100 * len(values))
        drawn, real = encoding.blank(density.sample(size, rng)), encoding.with_gaps(values)
        nothing = np.full(density.n_features, np.nan)
        maps = {
            j: QuantileMap.of(domain, density.restrict(nothing, [j]), drawn[:, j], real[:, j])
            for j, domain in enumerate(encoding.domains)
            if domain.is_quantity and not np.isnan(real[:, j]).all()
        }
        lattices = [axis.lattice for axis in density.grid.axes[: values.shape[1]]]
        lows = np.fmin([lattice.low for lattice in lattices], np.fmin.reduce(values))
        highs = np.fmax([lattice.high for lattice in lattices], np.fmax.reduce(values))
        return cls(encoding, maps, np.array([lows, highs]))

    def draw(
        self, condition: Condition, n_rows: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return rows, and a mask of those that keep the rules, the limits and the condition."""
        cells, fixed = condition.expanded(n_rows)
        values = self.encoding.blank(condition.draw(cells, rng))
        for j, quantile_map in self.maps.items():
            mapped = quantile_map(values[:, j], rng)
            if j in condition.sets:  # The map may move a narrow range off itself altogether.
                mapped = np.where(condition.admits(j, mapped), mapped, values[:, j])
            values[:, j] = mapped
        for j in np.flatnonzero(condition.fixed.any(axis=0)).tolist():
            np.copyto(values[:, j], cells[:, j], where=fixed[:, j])
        self.encoding.rules.enforce(values, fixed, rng)
        valid = self.encoding.rules.verified(values, fixed)
        for j, (low, high) in enumerate(self.limits.T):
            if self.encoding.domains[j].column.ignored:
                values[:, j] = np.nan
            valid &= ~((values[:, j] < low) | (values[:, j] > high)) | fixed[:, j]
        for j in condition.sets:
            valid &= condition.admits(j, values[:, j])
        return values[:, : self.limits.shape[1]], valid
