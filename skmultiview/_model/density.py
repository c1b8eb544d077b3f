"""A fitted density over matrices of floats. Each query is written once, for every tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._grid import Axis, Grid, Positions
from .._grid.subsets import split_axis
from .._table.value_sets import ValueSet
from .._utils.parallel import blocks, map_rows, seeded_map
from .._utils.typing import Array
from .block_tree import BlockTree
from .leaves import Leaves, normalized
from .mixture import Mixture
from .predictive import CellValues, Predictive
from .truncated import Truncated

IMPOSSIBLE_CONDITION = "The condition has probability zero under the model."
#: A truncated copula holds thousands of points for each row.
_TRUNCATED_ROWS = 64


@dataclass(frozen=True, eq=False)
class Density:
    """A mixture's probabilities, spread over a grid's cells. NaN is a missing value."""

    grid: Grid
    mixture: Mixture

    def __reduce__(self) -> tuple[Any, ...]:
        return Density, (self.grid, self.mixture)  # Leave the cached tables behind.

    @property
    def n_features(self) -> int:
        return len(self.grid.axes)

    def log_density(self, values: Array) -> Array:
        rows, scores = self.grid.encode(values)
        unknown = scores == 0  # A cheap first sieve for the rows with no value, which score 0.
        scores += self.mixture.log_prob(rows)
        if unknown.any():
            scores[unknown & ~rows.codes.any(axis=1)] = 0
        return scores

    def probability(self, low: Array, high: Array, threads: int = 1) -> Array:
        """Return the mass of closed boxes."""

        def run(rows: slice) -> Array:
            masses = np.exp(self.mixture.log_mass(self.grid.ranges(low[rows], high[rows])))
            return np.minimum(masses, 1) * ~(low[rows] > high[rows]).any(axis=1)

        return map_rows(run, len(low), self._rows_in_cache, threads)

    def sample(self, n: int, rng: np.random.Generator, threads: int = 1) -> Array:
        nothing, values = Positions.unknown(self.n_features), np.empty((n, self.n_features))

        def run(rows: slice, rng: np.random.Generator) -> None:
            values[rows] = self._draw(nothing, rows.stop - rows.start, rng)

        seeded_map(run, blocks(n, max(2**17 // self.n_features, 1024)), rng, threads)
        return values

    def quantiles(self, values: Array, target: int, levels: Array, threads: int = 1) -> Array:
        """Return one feature's quantiles, given each row's other values."""

        def run(rows: slice) -> Array:
            return self.grid.decode(self._predict(values, rows, target).quantiles(levels), target)

        return map_rows(run, len(values), self._rows_in_cache, threads)

    def fill_means(self, values: Array, threads: int = 1) -> Array:
        """Fill NaN with conditional means, and labels with the conditional mode."""

        def run(rows: slice) -> Array:
            filled = values[rows].astype(float)
            missing, predict = np.isnan(filled), self._predictor(filled, rows.start)
            for j in np.flatnonzero(missing.any(axis=0)).tolist():
                predictive, axis = predict(j, missing[:, j]), self.grid.axes[j]
                if axis.has_labels:
                    modes = (predictive.masses()[:, 1:-1] / np.diff(axis.edges)).argmax(axis=1)
                    filled[missing[:, j], j] = axis.edges[modes] + 0.5
                else:
                    filled[missing[:, j], j] = predictive.mean(self._cell_values[j])
            return filled

        return map_rows(run, len(values), self._rows_in_cache, threads)

    def fill_draws(self, values: Array, rng: np.random.Generator, threads: int = 1) -> Array:
        """Fill each row's NaN with one joint draw, given its known values."""
        filled = np.array(values, float)

        def run(rows: slice, rng: np.random.Generator) -> None:
            block = filled[rows]
            missing, (given, within_cells) = np.isnan(block), self.grid.encode(block)
            log_density = within_cells + self.mixture.log_prob(given)
            _require_possible(log_density, rows.start, missing.any(axis=1))
            np.copyto(block, self._draw(given, len(block), rng), where=missing)

        seeded_map(run, blocks(len(values), self._rows_in_cache), rng, threads)
        return filled

    def restrict(self, given: Array, keep: Sequence[int]) -> "Density":
        """Return the density of the features in ``keep``, given one row's known values."""
        if self.log_density(given[None])[0] == -np.inf:
            raise ValueError(IMPOSSIBLE_CONDITION)
        mixture = self.mixture.restrict(self.grid.encode(given[None])[0], keep)
        if len(keep) == 1 and not any(member.copulas for member in mixture.members):
            masses = mixture.predictor(Positions.unknown(1))[1](0, slice(None)).masses()
            mixture = Mixture.of([BlockTree.cp(np.ones(1), Leaves.stack([masses.T]))])
        return Density(self.grid.select(keep), mixture)

    def truncate(self, sets: Mapping[int, ValueSet]) -> "Density":
        """Return the density given that some features lie in sets. Their ends become edges."""
        if not sets:
            return self
        axes, mixture, log_mass = self._split(sets)
        if log_mass == -np.inf:
            raise ValueError(IMPOSSIBLE_CONDITION)
        return Density(Grid(axes), mixture)

    def mass(self, sets: Mapping[int, ValueSet]) -> float:
        """Return the probability that some features lie in sets."""
        return min(float(np.exp(self._split(sets)[2])), 1.0) if sets else 1.0

    def label_probabilities(self, values: Array, target: int, threads: int = 1) -> Array:
        """Return the probabilities of one feature's known labels, given each row's other values."""
        widths = np.diff(self.grid.axes[target].edges).astype(int)

        def run(rows: slice) -> Array:
            masses = self._predict(values, rows, target).masses()[:, 1:-1]
            return (normalized(masses.astype(float), axis=1) / widths).repeat(widths, axis=1)

        return map_rows(run, len(values), self._rows_in_cache, threads)

    @cached_property
    def block_size(self) -> int:
        """Rows enough for a few milliseconds' work, so that each member's tables get reused."""
        cost = self.mixture.cost // len(self.mixture.members)
        return max(2**24 // (cost + 200 * self.n_features), 64)

    @cached_property
    def _rows_in_cache(self) -> int:
        """Rows few enough for a query that holds a value for each of their features and states."""
        if any(isinstance(member, Truncated) for member in self.mixture.members):
            return _TRUNCATED_ROWS
        states = sum(member.leaves.table.shape[1] for member in self.mixture.members)
        return int(np.clip(2**21 // (self.n_features * states), 16, 4096))

    @cached_property
    def _cell_values(self) -> list[CellValues]:
        return [CellValues.of(self.grid, j) for j in range(self.n_features)]

    def _split(self, sets: Mapping[int, ValueSet]) -> tuple[list[Axis], Mixture, float]:
        axes, subsets = list(self.grid.axes), {}
        for j, values in sets.items():
            axes[j], subsets[j] = split_axis(axes[j], values)
            if axes[j].has_labels and not subsets[j].allowed[1:-1].any():
                subsets[j].allowed[:] = False  # A new label alone could not be drawn.
        return axes, *self.mixture.truncate(subsets)

    def _predict(self, values: Array, rows: slice, target: int) -> Predictive:
        block = values[rows].astype(float)
        block[:, target] = np.nan
        return self._predictor(block, rows.start)(target, slice(None))

    def _predictor(self, block: Array, first_row: int) -> Callable[[int, Any], Predictive]:
        rows, within_cells = self.grid.encode(block)
        log_prob, predict = self.mixture.predictor(rows)
        _require_possible(log_prob + within_cells, first_row, ~rows.codes.all(axis=1))
        return predict

    def _draw(self, given: Positions, n: int, rng: np.random.Generator) -> Array:
        return self.grid.decode(self.mixture.draw(given, n, rng, spare=self.grid.labelled))


def _require_possible(log_prob: Array, first_row: int, needed: Any) -> None:
    if (impossible := (log_prob == -np.inf) & needed).any():
        raise ValueError(
            f"The known values of row {first_row + impossible.argmax()} have probability zero "
            "under the model, so nothing can be conditioned on them."
        )
