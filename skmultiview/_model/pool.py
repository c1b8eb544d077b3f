"""A logarithmic pool: several densities' predictions of one feature, raised to weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, ndtr

from .._grid import MISSING, Grid, Positions
from .._utils.parallel import map_rows
from .._utils.typing import Array
from .leaves import Leaves, log_masses
from .mixture import Mixture
from .predictive import CellValues

#: The target is the first feature of a pool's grid, and of each expert's.
TARGET = 0
#: No expert makes a cell less likely than this multiple of its marginal, so none has a veto.
_LEAST_RATIO = 1e-4
_BLOCK_ROWS = 1024
#: The levels at which a pool's quantiles are calibrated. They are finest in the tails.
KNOTS = np.concatenate([[0], ndtr(np.linspace(-4, 4, 161)), [1]])


class Expert(NamedTuple):
    """A joint distribution of the target and some other features."""

    features: list[int]
    mixture: Mixture

    def log_ratios(self, rows: Positions, marginal: Array) -> Array:
        """Return log P(cell | row) / P(cell) for each row and each of the target's cells."""
        own = Positions(*(part.take(self.features, axis=1) for part in rows))
        masses = self.mixture.predictor(without(own, [TARGET]))[1](TARGET, slice(None)).masses()
        return np.log(masses / np.maximum(marginal, 1e-30) + _LEAST_RATIO, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Pool:
    """``P(cell | row)`` is proportional to ``P(cell) * prod_i ratio_i(cell, row) ** weights[i]``.

    Unlike a mixture, it adds up the evidence of experts that see different features. A negative
    weight takes out what several of them have in common.
    """

    grid: Grid
    experts: list[Expert]
    weights: Array
    #: The share of held-out targets below the predicted quantile at each of `KNOTS`.
    coverage: Array = field(default_factory=KNOTS.copy)

    def log_probabilities(self, values: Array, threads: int = 1) -> Array:
        """Return the (rows, labels) log-probabilities of a target that holds labels."""
        return self._map(lambda logs: log_softmax(logs[:, 1:-1], axis=1), values, threads)

    def mean(self, values: Array, threads: int = 1) -> Array:
        cells = CellValues.of(self.grid, TARGET)
        means = self._map(lambda logs: np.exp(logs) @ cells.means, values, threads)
        return cells.center + cells.scale * means

    def quantiles(self, values: Array, levels: Array, threads: int = 1) -> Array:
        levels = np.interp(levels, self.coverage, KNOTS)
        bounded = int(self.grid.axes[TARGET].reference[-1] == 0)

        def invert(logs: Array) -> Array:
            rows, row_levels = np.broadcast_arrays(np.arange(len(logs))[:, None], levels)
            histograms = Leaves.stack([np.exp(logs).T])  # A state for each row.
            codes, fractions = histograms.invert(
                np.zeros(len(levels), int), rows, row_levels, bounded
            )
            # At level 1 the last cell may be too light for float32, which gives 0 / 0.
            return self.grid.decode(Positions(codes, np.fmin(fractions, 1)), TARGET)

        return self._map(invert, values, threads)

    def _map(self, function: Callable[[Array], Array], values: Array, threads: int) -> Array:
        """Apply a function to the log-masses of the target's cells, block by block."""
        marginal = self.grid.axes[TARGET].reference

        def run(block: slice) -> Array:
            rows = self.grid.encode(values[block])[0]
            pairs = zip(self.weights, self.experts, strict=True)
            evidence = sum(weight * expert.log_ratios(rows, marginal) for weight, expert in pairs)
            return function(log_softmax(log_masses(marginal) + evidence, axis=1))

        return map_rows(run, len(values), _BLOCK_ROWS, threads)


def without(rows: Positions, features: Sequence[int]) -> Positions:
    """Return the rows with some features missing."""
    codes = rows.codes.copy()
    codes[:, features] = MISSING
    return Positions(codes, rows.fractions)
