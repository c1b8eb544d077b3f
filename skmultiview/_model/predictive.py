"""The distribution of one feature in each of some rows, given the rest of the row."""

from dataclasses import dataclass, replace

import numpy as np

from .._grid import CODE, Grid, Positions
from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, load
from .._utils.special import ndtr
from .._utils.typing import Array
from .copula import ScoreTables, normal_score
from .leaves import Leaves

#: States below this probability are left out of a CDF or a mean.
NEGLIGIBLE = 1e-7
_MAX_REFINEMENTS = 24
#: A mean under a copula resolves the feature into about this many steps.
_STEPS = 512


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the mass of one feature, from the states of one tensor."""

    leaves: Leaves
    feature: int
    weights: Array  #: Shape (rows, padded states).

    def add_cdf(self, at: Positions, out: Array) -> None:
        raise NotImplementedError

    def mean(self, values: "CellValues") -> Array:
        raise NotImplementedError

    def below(self, cuts: Positions) -> Array:
        """Return each row's mass below the same positions."""
        below = np.zeros((len(self.weights), len(cuts.codes)))
        self.add_cdf(Positions(*(np.tile(own, (len(below), 1)) for own in cuts)), below)
        return below

    def masses(self) -> Array:
        cells = np.arange(1, len(self.leaves.factor(self.feature)) + 1, dtype=CODE)
        below = self.below(Positions(cells, np.ones(len(cells))))
        return np.maximum(np.diff(below, axis=1, prepend=0), 0)


@dataclass(frozen=True, eq=False)
class Histograms(Part):
    """A weighted sum of the states' histograms."""

    def masses(self) -> Array:
        factor = self.leaves.factor(self.feature)
        return np.einsum("rs,cs->rc", self.weights[:, : factor.shape[1]], factor)

    def add_cdf(self, at: Positions, out: Array) -> None:
        start = self.leaves.offsets[self.feature]
        _add_histogram_cdf(self.leaves.cumulative[start:], self.weights, *at, out)

    def mean(self, values: "CellValues") -> Array:
        means = values.means.astype(np.float32) @ self.leaves.factor(self.feature)
        return np.einsum("rs,s->r", self.weights[:, : len(means)], means)


@dataclass(frozen=True, eq=False)
class NormalScores(Part):
    """A weighted sum of normal laws, each of the feature's normal score in one state."""

    tables: ScoreTables
    means: Array
    inverse_deviations: Array

    def add_cdf(self, at: Positions, out: Array) -> None:
        own = slice(*self.leaves.offsets[self.feature : self.feature + 2])
        is_spread, outside, inverse_shares = self.tables
        histograms = self.leaves.table[own], is_spread[own], outside[own]
        laws = self.weights, self.means, self.inverse_deviations
        _add_normal_cdf(*histograms, inverse_shares[self.feature], *laws, *at, out)

    def mean(self, values: "CellValues") -> Array:
        """Sum by parts over the steps between the values, outward from the value 0."""
        scores = np.ascontiguousarray(self.tables.scores(self.leaves, self.feature, *values.cuts).T)
        means = np.zeros(len(self.weights))
        _normal_means(
            scores, values.steps, self.weights, self.means, self.inverse_deviations, means
        )
        return means


@dataclass(frozen=True, eq=False)
class CellValues:
    """A feature's values as a step function of its positions, less a center and over a scale."""

    center: float
    scale: float
    means: Array  #: The mean value in each cell.
    cuts: Positions  #: Where the function steps, several times a cell; padded to whole vectors.
    steps: Array  #: The size of each step, negative below the center.

    @classmethod
    def of(cls, grid: Grid, feature: int) -> "CellValues":
        knots = fine_knots(grid.axes[feature].n_bins)
        middles = (knots[1:] + knots[:-1])[:, None] / 2
        cells = middles.astype(CODE)
        values = grid.decode(Positions(cells, middles % 1), feature, exact=True)[:, 0]
        center, scale = values[len(values) // 2], np.ptp(grid.axes[feature].edges)
        values = (values - center) / scale
        means = np.bincount(cells[:, 0] - 1, values * np.diff(knots))
        steps = np.diff(values) * np.where(values[1:] > 0, 1, -1)
        padding = 0, simd.padded(len(steps)) - len(steps)
        cuts, steps = np.pad(knots[1:-1], padding, "edge"), np.pad(steps, padding).astype("f4")
        return cls(center, scale, means, Positions(cuts.astype(CODE), cuts % 1), steps)


@dataclass(frozen=True, eq=False)
class Predictive:
    """A sum of parts whose weights add up to 1 in each row."""

    parts: tuple[Part, ...]

    def __add__(self, other: "Predictive") -> "Predictive":
        return Predictive(self.parts + other.parts)

    def weighted(self, shares: Array) -> "Predictive":
        scale = shares.astype(np.float32)[:, None]
        return Predictive(tuple(replace(p, weights=p.weights * scale) for p in self.parts))

    def masses(self) -> Array:
        """Return the (rows, cells) probabilities."""
        return np.sum([part.masses() for part in self.parts], axis=0)

    def mean(self, values: CellValues) -> Array:
        return values.center + values.scale * np.sum([p.mean(values) for p in self.parts], 0, float)

    def cdf(self, at: Positions) -> Array:
        """Return the mass below (rows, any number) positions."""
        out = np.zeros(at.codes.shape)
        for part in self.parts:
            part.add_cdf(at, out)
        return out

    def quantiles(self, levels: Array) -> Positions:
        """Find each level's cell by bisection, and then its position by the Illinois method."""
        first = self.parts[0]
        shape = len(first.weights), len(levels)
        low, high = (
            np.zeros(shape, CODE),
            np.full(shape, len(first.leaves.factor(first.feature)), CODE),
        )
        ends, start = np.ones(shape), np.zeros(shape)
        stop = self.cdf(Positions(high, ends))
        targets = levels * stop
        while (high - low > 1).any():
            middle = high - (high - low) // 2
            mass = self.cdf(Positions(middle, ends))
            short = (mass < targets) | (mass == 0)
            low, start = np.where(short, middle, low), np.where(short, mass, start)
            high, stop = np.where(short, high, middle), np.where(short, stop, mass)
        kept, latest, kept_gap, gap = np.zeros(shape), ends, start - targets, stop - targets
        for _ in range(_MAX_REFINEMENTS):
            fractions = latest + (kept - latest) * (gap / np.where(gap, gap - kept_gap, 1))
            new_gap = self.cdf(Positions(high, fractions)) - targets
            new_gap[np.abs(new_gap) < 3e-7] = 0
            if not new_gap.any():
                break
            crossed = new_gap * gap < 0
            kept, kept_gap = np.where(crossed, latest, kept), np.where(crossed, gap, kept_gap / 2)
            latest, gap = fractions, new_gap
        # Normal scores stop short of infinity. What lies past them must not run off to it.
        return Positions(high, np.clip(fractions, 1e-6 * levels, 1 - 1e-6 * (1 - levels)))


def fine_knots(n_bins: int) -> Array:
    """Return places, as a code plus a fraction, that cut every cell into several parts."""
    bins, parts = np.arange(2.0, n_bins + 2), max(_STEPS // n_bins, 2)
    tail = 2.0 ** np.arange(-24, 0, 0.5)  # A tail's values grow ever faster toward its end.
    within = np.add.outer(bins, np.arange(parts) / parts).ravel()
    return np.concatenate([[1], 1 + tail, within, n_bins + 3 - np.r_[1, tail[::-1], 0]])


@kernel
def _add_histogram_cdf(
    cumulative: Array, weights: Array, codes: Array, fractions: Array, out: Array
) -> None:
    for r in range(len(codes)):
        for i in range(codes.shape[1]):
            code, start, stop = codes[r, i], simd.splat(0), simd.splat(0)
            for s in range(0, weights.shape[1], LANES):
                start += load(weights, (r, s)) * load(cumulative, (code - 1, s))
                stop += load(weights, (r, s)) * load(cumulative, (code, s))
            fraction = fractions[r, i]
            out[r, i] += (1 - fraction) * simd.sum_lanes(start) + fraction * simd.sum_lanes(stop)


@kernel
def _add_normal_cdf(
    table: Array,
    is_spread: Array,
    outside: Array,
    inverse_shares: Array,
    weights: Array,
    means: Array,
    inverse_deviations: Array,
    codes: Array,
    fractions: Array,
    out: Array,
) -> None:
    for r in range(len(codes)):
        for s in range(0, weights.shape[1], LANES):
            if not simd.any_less(NEGLIGIBLE, load(weights, (r, s))):
                continue
            for i in range(codes.shape[1]):
                cell = codes[r, i]
                mass = load(table, (cell, s)) * load(inverse_shares, (s,)) * is_spread[cell]
                score = normal_score(load(outside, (cell, s)), mass, fractions[r, i])
                below = ndtr((score - load(means, (r, s))) * load(inverse_deviations, (r, s)))
                # The scores stop short of infinity, but the last position has all mass below it.
                below = simd.splat(1) if cell + fractions[r, i] == len(table) else below
                out[r, i] += simd.sum_lanes(below * load(weights, (r, s)))


@kernel
def _normal_means(
    scores: Array, steps: Array, weights: Array, means: Array, inverse_deviations: Array, out: Array
) -> None:
    for s in range(weights.shape[1]):
        for r in range(len(weights)):
            if weights[r, s] > NEGLIGIBLE:
                total = simd.splat(0)
                for i in range(0, len(steps), LANES):
                    step = load(steps, (i,))
                    gap = (means[r, s] - load(scores, (s, i))) * inverse_deviations[r, s]
                    total += step * ndtr(gap * simd.copysign(1, step))
                out[r] += weights[r, s] * simd.sum_lanes(total)
