"""Quantile mapping, which gives draws the ties and the range that smoothing took from them."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from .._model import Density
from .._rules import Domain
from .._utils.parallel import kernel
from .._utils.typing import Array

_KNOTS = 2048


@dataclass(frozen=True, eq=False)
class QuantileMap:
    """A monotone map from a column's draws to a mixture of them with the tied real values.

    The empirical distribution itself would bring its sampling noise, which gives rows away as
    surely as a missing tie does.
    """

    domain: Domain
    drawn: Array  #: The draws' quantiles, at even levels.
    within: Array  #: The same of those within the real range.
    ties: Array
    starts: Array  #: The level at which each tie begins, and then infinity.
    masses: Array  #: The ties' cumulative mass, from 0.

    @classmethod
    def of(cls, domain: Domain, marginal: Density, drawn: Array, real: Array) -> "QuantileMap":
        real = real[~np.isnan(real)]
        drawn = np.sort(drawn[~np.isnan(drawn)])
        within = drawn[(real.min() <= drawn) & (drawn <= real.max())]
        drawn, within = (
            _knots(cells if len(cells) else np.sort(real)) for cells in (drawn, within)
        )
        ties, masses = _ties(marginal, real)
        masses = np.append(0, np.cumsum(masses))
        below = (np.searchsorted(within, ties) + np.searchsorted(within, ties, "right")) / 2
        starts = masses[:-1] + (1 - masses[-1]) * below / len(within)
        return cls(domain, drawn, within, ties, np.append(starts, np.inf), masses)

    def __call__(self, cells: Array, rng: np.random.Generator) -> Array:
        levels = _levels(cells, rng.random(len(cells)), self.drawn)
        mapped = _quantiles(levels, self.within, self.ties, self.starts, self.masses)
        return self.domain.nearest(mapped)


def _knots(ordered: Array) -> Array:
    return ordered[np.linspace(0, len(ordered) - 1, _KNOTS + 1).round().astype(int)]


def _ties(marginal: Density, real: Array) -> tuple[Array, Array]:
    """Return the repeated values, and the mass that each needs besides the density's.

    A row comes from the density or repeats another row. The shares maximise the
    leave-one-out likelihood.
    """
    distinct, counts = np.unique(real, return_counts=True)
    ties, counts = distinct[counts > 1], counts[counts > 1]
    if not len(ties):
        return ties, np.empty(0)
    smooth, repeated = marginal.probability(ties[:, None], ties[:, None]), (counts - 1) / len(real)

    def likelihoods(share: float) -> Array:
        return share * repeated + (1 - share) * smooth

    def loss(share: float) -> float:
        return -counts @ np.log(likelihoods(share)) - (len(real) - counts.sum()) * np.log1p(-share)

    share = minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-4}).x
    return ties, counts / len(real) * share * repeated / likelihoods(share)


@kernel
def count_below(ordered: Array, value: float) -> int:
    """Search without branches, which random values would mispredict."""
    start, size = 0, len(ordered)
    while size > 1:
        half = size // 2
        start += half * (ordered[np.uintp(start + half - 1)] < value)
        size -= half
    return start + (ordered[start] < value)


@kernel
def _levels(cells: Array, uniforms: Array, knots: Array) -> Array:
    """Return the CDF at each cell. Equal cells are spread over the levels that they share."""
    levels = np.full(len(cells), np.nan)
    for i in range(len(cells)):
        if np.isnan(cells[i]):
            continue
        cell = min(max(cells[i], knots[0]), knots[-1])
        k = count_below(knots, cell)
        if knots[k] > cell:
            levels[i] = k - (knots[k] - cell) / (knots[k] - knots[k - 1])
        else:
            start = max(k - 0.5, 0)
            stop = min(count_below(knots, np.nextafter(cell, np.inf)) - 0.5, _KNOTS)
            levels[i] = start + uniforms[i] * (stop - start)
    return levels / _KNOTS


@kernel
def _quantiles(levels: Array, knots: Array, ties: Array, starts: Array, masses: Array) -> Array:
    cells = np.full(len(levels), np.nan)
    for i in range(len(levels)):
        if np.isnan(levels[i]):
            continue
        begun = count_below(starts, levels[i])
        if begun and levels[i] <= starts[begun - 1] + masses[begun] - masses[begun - 1]:
            cells[i] = ties[begun - 1]
        else:
            place = min(max((levels[i] - masses[begun]) / (1 - masses[-1] + 1e-15), 0), 1) * _KNOTS
            k = min(int(place), _KNOTS - 1)
            cells[i] = knots[k] + (place - k) * (knots[k + 1] - knots[k])
    return cells
