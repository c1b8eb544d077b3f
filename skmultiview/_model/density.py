"""A fitted density over matrices of floats. Each query is written once, for every tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._grid import Grid
from .._utils.parallel import blocks, map_rows, seeded_map
from .._utils.typing import Array
from . import CODE, CP, MISSING, Leaves, Tensor


@dataclass(frozen=True, eq=False)
class Model:
    """A tensor's probabilities, spread over a grid's cells. NaN is a missing value."""

    grid: Grid
    tensor: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.grid, self.tensor)  # Leave the cached tables behind.

    @property
    def n_features(self) -> int:
        return len(self.grid.axes)

    def log_density(self, values: Array) -> Array:
        codes, scores = self.grid.encode(values)
        unknown = scores == 0  # A cheap first sieve for the rows with no value, which score 0.
        scores += self.tensor.log_prob(codes)
        if unknown.any():
            scores[unknown & ~codes.any(axis=1)] = 0
        return scores

    def probability(self, low: Array, high: Array, threads: int = 1) -> Array:
        """Return the mass of closed boxes."""
        # Each row's ranges become a table as wide as the leaves, which should stay in the cache.
        size = np.clip(2**19 // (self.n_features * self.tensor.leaves.n_states), 8, 2048)

        def run(rows: slice) -> Array:
            ranges = self.grid.ranges(low[rows], high[rows])
            parts = [
                self.tensor.log_prob(ranges.take(p)) for p in blocks(rows.stop - rows.start, size)
            ]
            return np.minimum(np.exp(np.concatenate(parts)), 1) * ~(low[rows] > high[rows]).any(
                axis=1
            )

        return map_rows(run, len(low), self.block_size // 2, threads)

    def sample(self, n: int, rng: np.random.Generator, threads: int = 1) -> Array:
        nothing = np.full((1, self.n_features), MISSING, CODE)
        values = np.empty((n, self.n_features))

        def run(rows: slice, rng: np.random.Generator) -> None:
            values[rows] = self._draw(nothing, rows.stop - rows.start, rng)

        seeded_map(run, blocks(n, max(2**17 // self.n_features, 1024)), rng, threads)
        return values

    def quantiles(self, values: Array, target: int, levels: Array, threads: int = 1) -> Array:
        """Return one feature's quantiles, given each row's other values."""

        def run(rows: slice) -> Array:
            block = values[rows].astype(float)
            block[:, target] = np.nan
            posteriors = np.array(self._posteriors(block, rows.start)[target])
            return self.grid.decode(
                self.tensor.leaves.quantiles(target, posteriors, levels), target
            )

        return map_rows(run, len(values), self.block_size, threads)

    def fill_means(self, values: Array, threads: int = 1) -> Array:
        """Fill NaN with conditional means, and labels with the conditional mode."""
        centers, scales, state_means = self._state_means

        def run(rows: slice) -> Array:
            block = values[rows]
            missing, posteriors = np.isnan(block), self._posteriors(block, rows.start)
            filled = centers + scales * np.einsum("jrs,js->rj", posteriors, state_means)
            for j in np.flatnonzero(self.grid.labelled).tolist():
                if missing[:, j].any():
                    edges = self.grid.axes[j].edges
                    masses = np.einsum(
                        "rs,bs->rb",
                        posteriors[j, missing[:, j]],
                        self.tensor.leaves.factor(j)[1:-1],
                    )
                    filled[missing[:, j], j] = edges[(masses / np.diff(edges)).argmax(axis=1)] + 0.5
            return np.where(missing, filled, block)

        return map_rows(run, len(values), self.block_size, threads)

    def fill_draws(self, values: Array, rng: np.random.Generator, threads: int = 1) -> Array:
        """Fill each row's NaN with one joint draw, given its known values."""
        filled = np.array(values, float)

        def run(rows: slice, rng: np.random.Generator) -> None:
            block = filled[rows]
            missing = np.isnan(block)
            codes, within_cells = self.grid.encode(block)
            _require_possible(
                within_cells + self.tensor.log_prob(codes), rows.start, missing.any(axis=1)
            )
            np.copyto(block, self._draw(codes, len(codes), rng), where=missing)

        seeded_map(run, blocks(len(values), self.block_size), rng, threads)
        return filled

    def restrict(self, given: Array, keep: Sequence[int]) -> "Model":
        """Return the density of the features in ``keep``, given one row's known values."""
        if self.log_density(given[None])[0] == -np.inf:
            raise ValueError("The condition has probability zero under the model.")
        tensor = self.tensor.restrict(self.grid.encode(given[None])[0][0], keep)
        if len(keep) == 1:  # Any tensor over one feature is a plain histogram.
            states = tensor.posteriors(np.full((1, 1), MISSING, CODE))[1][0].astype(float)
            tensor = CP(np.ones(1), Leaves.stack([tensor.leaves.factor(0) @ states.T]))
        return Model(self.grid.select(keep), tensor)

    @cached_property
    def block_size(self) -> int:
        """Rows enough for about a millisecond's work, beside which Python's share is small."""
        return max(2**23 // (self.tensor.cost + 100 * self.n_features), 64)

    @cached_property
    def _state_means(self) -> tuple[Array, Array, Array]:
        """Each state's mean, as float32 offsets from a centre, in units of the range."""
        means = [self.grid.means(j) for j in range(self.n_features)]
        centers = np.array([np.median(m) for m in means])
        scales = np.array([np.ptp(m) for m in means])
        parts = zip(means, centers, scales, self.tensor.leaves.factors(), strict=True)
        return centers, scales, np.array([(m - c) / s @ f for m, c, s, f in parts], np.float32)

    def _posteriors(self, block: Array, first_row: int) -> Array:
        codes, within_cells = self.grid.encode(block)
        log_prob, posteriors = self.tensor.posteriors(codes)
        _require_possible(log_prob + within_cells, first_row, ~codes.all(axis=1))
        return posteriors

    def _draw(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        states = self.tensor.draw_states(codes, n, rng)
        return self.grid.decode(self.tensor.leaves.draw(states, rng, spare=self.grid.labelled))


def _require_possible(log_prob: Array, first_row: int, needed: Any) -> None:
    if (impossible := (log_prob == -np.inf) & needed).any():
        raise ValueError(
            f"The known values of row {first_row + impossible.argmax()} have probability zero "
            "under the model, so nothing can be conditioned on them."
        )
