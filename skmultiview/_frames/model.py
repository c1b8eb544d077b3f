"""The fitted rotated density."""

from dataclasses import dataclass, field

import numpy as np

from .._grid import Grid
from .._model.density import Model
from .._utils.parallel import blocks, seeded_map
from .._utils.typing import Array
from .atlas import Atlas
from .shears import Shears
from .warps import Warps


def encode_upright(grid: Grid, rotated: Array, values: Array) -> tuple[Array, Array]:
    """Return the codes of the columns that are not rotated, and the log-density in their cells."""
    codes, within_cells = grid.encode(np.where(rotated, np.nan, values))
    return codes.compress(~rotated, axis=1), within_cells


@dataclass(frozen=True, eq=False)
class Flattened:
    """An axis-aligned model of the table with its sheared columns replaced by their residuals."""

    model: Model
    shears: Shears
    sheared: Array  #: Those columns' positions in the table.

    def log_density(self, values: Array, warped: Array, log_slopes: Array) -> Array:
        flat = values.copy()
        flat[:, self.sheared] = self.shears.residuals(warped)
        return self.model.log_density(flat) + self.shears.log_jacobian(log_slopes)

    def sample(self, n: int, rng: np.random.Generator, warps: Warps, rotated: Array) -> Array:
        values = self.model.sample(n, rng)
        warped = self.shears.restore(warps(values[:, rotated])[0], values[:, self.sheared])
        values[:, self.sheared] = warps.inverse(warped)[:, self.shears.columns]
        return values


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of an axis-aligned model, which has the tails, and models in other frames."""

    aligned: Model
    flattened: Flattened | None = None
    atlases: tuple[Atlas, ...] = ()
    weights: Array = field(default_factory=lambda: np.ones(1))  #: In the order of the above.
    warps: Warps | None = None
    rotated: Array = field(default_factory=lambda: np.zeros(0, bool))  #: Which columns turn.

    @property
    def block_size(self) -> int:
        """Long blocks let each member's tables stay in the cache while it has its turn."""
        if self.warps is None:
            return self.aligned.block_size
        return min(max(2**14 // self.aligned.n_features, 128), 2048)

    def log_density(self, values: Array) -> Array:
        scores = self.aligned.log_density(values)
        if self.warps is None:
            return scores
        warped, log_slopes = self.warps(values[:, self.rotated])
        upright, log_scale = encode_upright(self.aligned.grid, self.rotated, values)
        parts = [scores]
        if self.flattened:
            parts.append(self.flattened.log_density(values, warped, log_slopes))
        log_scale += log_slopes.sum(axis=1)
        parts += [atlas.log_density(warped, upright) + log_scale for atlas in self.atlases]
        stacked = np.array(parts)
        top = stacked.max(axis=0)
        return np.log(np.einsum("m,mr->r", self.weights, np.exp(stacked - top))) + top

    def sample(self, n: int, rng: np.random.Generator, threads: int) -> Array:
        values = np.empty((n, self.aligned.n_features))

        def run(rows: slice, rng: np.random.Generator) -> None:
            block = values[rows]
            chosen = rng.choice(len(self.weights), len(block), p=self.weights)
            block[chosen == 0] = self.aligned.sample(int(np.sum(chosen == 0)), rng)
            for i, member in enumerate(filter(None, [self.flattened, *self.atlases]), 1):
                if len(mine := np.flatnonzero(chosen == i)):
                    block[mine] = self._draw(member, len(mine), rng)

        seeded_map(run, blocks(n, 2**18 // self.aligned.n_features + 1), rng, threads)
        return values

    def _draw(self, member: Flattened | Atlas, n: int, rng: np.random.Generator) -> Array:
        assert self.warps is not None
        if isinstance(member, Flattened):
            values = member.sample(n, rng, self.warps, self.rotated)
        else:
            values = np.empty((n, len(self.rotated)))
            warped, values[:, ~self.rotated] = member.sample(n, rng)
            values[:, self.rotated] = self.warps.inverse(warped)
        whole = [axis.whole for axis in self.aligned.grid.axes]
        values[:, whole] = np.rint(values[:, whole])
        return values
