"""The fitted rotated density."""

from dataclasses import dataclass, field

import numpy as np

from .._model import Model
from .._parallel import blocks, seeded_map
from .._typing import Array
from .atlas import Atlas
from .warps import Warps


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of one axis-aligned model, which has the tails, and some atlases."""

    aligned: Model
    atlases: tuple[Atlas, ...] = ()
    weights: Array = field(default_factory=lambda: np.ones(1))  #: The aligned model's first.
    warps: Warps | None = None
    rotated: Array = field(default_factory=lambda: np.zeros(0, bool))  #: Which columns turn.

    @property
    def block_size(self) -> int:
        """Long blocks let each member's tables stay in the cache while it has its turn."""
        if not self.atlases:
            return self.aligned.block_size
        return min(max(2**14 // self.aligned.n_features, 128), 2048)

    def log_density(self, values: Array) -> Array:
        scores = self.aligned.log_density(values)
        if self.warps is None:
            return scores
        warped, log_jacobian = self.warps(values[:, self.rotated])
        upright, within_cells = self._upright(values)
        parts = [atlas.log_density(warped, upright) for atlas in self.atlases]
        stacked = np.vstack([scores, np.array(parts) + log_jacobian + within_cells])
        top = stacked.max(axis=0)
        return np.log(np.einsum("m,mr->r", self.weights, np.exp(stacked - top))) + top

    def sample(self, n: int, rng: np.random.Generator, threads: int) -> Array:
        values = np.empty((n, self.aligned.n_features))

        def run(rows: slice, rng: np.random.Generator) -> None:
            block = values[rows]
            chosen = rng.choice(len(self.weights), len(block), p=self.weights)
            block[chosen == 0] = self.aligned.sample(int(np.sum(chosen == 0)), rng)
            for i, atlas in enumerate(self.atlases, 1):
                if len(mine := np.flatnonzero(chosen == i)):
                    block[mine] = self._draw(atlas, len(mine), rng)

        seeded_map(run, blocks(n, 2**18 // self.aligned.n_features + 1), rng, threads)
        return values

    def _upright(self, values: Array) -> tuple[Array, Array]:
        """Return the codes of the columns that are not rotated, and the density in their cells."""
        codes, within_cells = self.aligned.grid.encode(np.where(self.rotated, np.nan, values))
        return codes.compress(~self.rotated, axis=1), within_cells

    def _draw(self, atlas: Atlas, n: int, rng: np.random.Generator) -> Array:
        assert self.warps is not None
        values = np.empty((n, len(self.rotated)))
        warped, values[:, ~self.rotated] = atlas.sample(n, rng)
        values[:, self.rotated] = self.warps.inverse(warped)
        whole = [axis.whole for axis in self.aligned.grid.axes]
        values[:, whole] = np.rint(values[:, whole])
        return values
