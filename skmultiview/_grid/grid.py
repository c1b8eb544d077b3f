"""The grid: the one place where values become bin codes, and positions become values."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._utils.parallel import kernel
from .._utils.typing import Array
from .axis import TAIL_SHAPE, Axis
from .codes import CODE, MISSING, Positions, Ranges
from .diffusion import Cells


class _Cells(NamedTuple):
    """All axes in flat arrays, laid out as a tensor's leaves are."""

    offsets: Array
    starts: Array  #: Each cell's lower edge.
    widths: Array  #: Each bin's width, and each tail's scale.
    log_widths: Array  #: 0 for the missing code and the tails.
    tops: Array  #: Each feature's last edge.
    bounds: Array
    whole: Array


class Grid:
    """The axes of all features."""

    def __init__(self, axes: Sequence[Axis]) -> None:

        self.axes = tuple(axes)
        self.labelled = np.array([axis.has_labels for axis in axes])
        self.n_bins = np.array([axis.n_bins for axis in axes])
        offsets = np.cumsum([0, *(axis.n_bins + 3 for axis in axes)])

        def join(parts: Any) -> Array:
            return np.concatenate([piece for part in parts for piece in part], axis=None)

        self._cells = _Cells(
            offsets,
            join((np.nan, -np.inf, a.edges) for a in axes),
            join((np.nan, a.tail_scales[0], np.diff(a.edges), a.tail_scales[1]) for a in axes),
            join((0, 0, np.log(np.diff(a.edges)), 0) for a in axes),
            np.array([a.edges[-1] for a in axes]),
            np.array([a.bounds for a in axes], float),
            np.array([a.whole for a in axes]),
        )
        self._gaps = [(j, axis.gaps) for j, axis in enumerate(axes) if axis.gaps]
        self.offsets = offsets
        #: These have an entry for each code, feature after feature.
        self.reference = join((0, a.reference) for a in axes)
        self.points = join((np.nan, np.nan, a.points, np.nan) for a in axes)
        self.is_spread = join((False, a.is_spread) for a in axes)
        self.step_shares = join((0, a.step_shares) for a in axes)

    @cached_property
    def smoothing_cells(self) -> Cells:

        lengths = np.concatenate([np.append(0, axis.lengths) for axis in self.axes])
        reserved = np.zeros(len(lengths))
        reserved[self.offsets[1:] - 1] = [axis.unseen for axis in self.axes]
        return Cells.of(
            self.reference,
            lengths,
            ~np.isnan(self.points),
            reserved,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid, (self.axes,)

    def select(self, features: Sequence[int]) -> "Grid":
        return Grid([self.axes[j] for j in features])

    def encode(self, values: Array) -> tuple[Positions, Array]:
        """Return the rows' positions, and the log-density of each row given its cells."""
        log_density = np.zeros(len(values))
        if self._gaps:
            values = np.array(values, float)
        for j, gaps in self._gaps:
            rows, ends, log_decay = gaps.leave(values[:, j], self.axes[j].bounds)
            values[rows, j] = ends
            log_density[rows] += log_decay
        values = _contiguous(values)
        positions = Positions(np.empty(values.shape, CODE), np.empty(values.shape))
        _encode(values, *self._cells, *positions, log_density, np.empty(256, np.uint64))
        return positions, log_density

    def breaks_whole(self, values: Array) -> bool:
        """Return whether a column that has held only whole numbers holds a fraction here."""
        return bool((values[:, self._cells.whole] % 1 > 0).any())

    def misses_points(self, values: Array) -> Array:
        """Return whether each row has a value in the cell of a point mass, but not on it."""
        cells = self.offsets[:-1] + self.encode(values)[0].codes
        return (np.abs(values - self.points[cells]) > 1e-3 * self._cells.widths[cells]).any(axis=1)

    def ranges(self, low: Array, high: Array) -> Ranges:
        """Return closed boxes as evidence. NaN leaves a side open."""
        return Ranges(self._locate(low, upper=False), self._locate(high, upper=True))

    def decode(
        self, positions: Positions, feature: int | None = None, exact: bool = False
    ) -> Array:
        """Return the values at positions whose columns are the features, or all one feature.

        They are on their lattices, unless ``exact``.
        """
        features = np.arange(len(self.axes))
        if feature is not None:
            features = np.full(positions.codes.shape[1], feature)
        values, cells = np.empty(positions.codes.shape), self._cells
        layout = cells.offsets, cells.starts, cells.widths, self.points, cells.tops
        _decode(*positions, features, *layout, self._limits, self._past_limits, values)
        for column, j in enumerate(features):
            if self.axes[j].lattice.step and not exact:
                values[:, column] = self.axes[j].lattice.nearest(values[:, column])
        return values

    @cached_property
    def _limits(self) -> Array:
        return np.array([(axis.lattice.low, axis.lattice.high) for axis in self.axes], float)

    @cached_property
    def _past_limits(self) -> Array:
        """The share of each tail that lies past its limit. The rest of the tail takes it over."""
        gaps = (self._limits - [axis.edges[[0, -1]] for axis in self.axes]) * [-1, 1]
        with np.errstate(over="ignore"):
            return (
                1 + np.maximum(gaps, 0) / [axis.tail_scales for axis in self.axes]
            ) ** -TAIL_SHAPE

    def _locate(self, values: Array, *, upper: bool) -> Positions:
        """Return the positions of one end of each box."""
        lows, highs = self._limits.T
        ends = np.where(np.isnan(values), np.inf if upper else -np.inf, values).astype(float)
        ends[ends >= highs if upper else ends > highs] = np.inf
        ends[(ends < lows if upper else ends <= lows) & (ends < np.inf)] = -np.inf
        for j, axis in enumerate(self.axes):
            if axis.lattice.step:
                ends[:, j] = axis.lattice.outer_end(ends[:, j], upper=upper)
        codes, fractions = self.encode(ends)[0]
        points, (below, above) = self.points[self.offsets[:-1] + codes], self._past_limits.T
        np.copyto(fractions, ends >= points if upper else ends > points, where=~np.isnan(points))
        if self._past_limits.any():
            fractions -= below * (codes == 1)
            cut = below * (codes == 1) + above * (codes == np.diff(self.offsets) - 1)
            fractions /= np.maximum(1 - cut, 1e-15)
        return Positions(codes, np.where(np.isinf(ends), ends > 0, np.clip(fractions, 0, 1)))


def _contiguous(values: Array) -> Array:
    """Give the kernels one array type, so that each compiles once."""
    view = np.ascontiguousarray(values, dtype=float).view()
    view.flags.writeable = False
    return view


@kernel
def _log_beyond(distance: float, scale: float) -> float:
    """Return the log of the share of a tail that lies past a distance."""
    return -TAIL_SHAPE * (math.log(scale / 2 + distance / 2) - math.log(scale / 2))


@kernel
def _encode(
    values: Array,
    offsets: Array,
    starts: Array,
    widths: Array,
    log_widths: Array,
    tops: Array,
    bounds: Array,
    whole: Array,
    codes: Array,
    fractions: Array,
    log_density: Array,
    cells: Array,
) -> None:
    n, d = values.shape
    for first in range(0, n, len(cells)):
        count = min(len(cells), n - first)
        for j in range(d):
            lower_tail, upper_tail = np.uint64(offsets[j] + 1), np.uint64(offsets[j + 1] - 1)
            # Rows take each step of the binary search together, so that their loads overlap.
            for i in range(count):
                cells[i] = lower_tail
            span = upper_tail - lower_tail
            while span > 1:
                half = span >> np.uint64(1)
                for i in range(count):
                    x = values[np.uint64(first + i), j]
                    cells[i] += half * np.uint64(starts[cells[i] + half] <= x)
                span -= half
            top, low, high = tops[j], bounds[j, 0], bounds[j, 1]
            for i in range(count):
                r = np.uint64(first + i)
                x, cell = values[r, j], cells[i]
                if x > top:
                    cell = upper_tail
                codes[r, j], fractions[r, j] = cell - np.uint64(offsets[j]), 0.5
                if math.isnan(x):
                    codes[r, j] = MISSING
                elif cell in (lower_tail, upper_tail):
                    distance = x - top if x > top else starts[cell + np.uint64(1)] - x
                    distance, scale = min(distance, 1e308), widths[cell]
                    beyond = math.exp(_log_beyond(distance, scale))
                    fractions[r, j] = 1 - beyond if x > top else beyond
                    if whole[j]:  # The mass of a unit cell, so that probabilities sum to 1.
                        distance = max(distance - 0.5, 0.0)
                        share = -math.expm1(-TAIL_SHAPE * math.log1p(1 / (scale + distance)))
                    else:
                        share = TAIL_SHAPE / 2 / (scale / 2 + distance / 2)
                    log_density[r] += _log_beyond(distance, scale) + math.log(share)
                else:
                    fractions[r, j] = (x - starts[cell]) / widths[cell]
                    log_density[r] -= log_widths[cell]
                if x < low or x > high:
                    log_density[r] = -np.inf


@kernel
def _decode(
    codes: Array,
    fractions: Array,
    features: Array,
    offsets: Array,
    starts: Array,
    widths: Array,
    points: Array,
    tops: Array,
    limits: Array,
    past_limits: Array,
    values: Array,
) -> None:
    for column in range(len(features)):
        j = features[column]
        last = offsets[j + 1] - offsets[j] - 1
        for r in range(len(codes)):
            code, fraction = codes[r, column], fractions[r, column]
            cell = np.uint64(offsets[j] + code)
            if code == 1:
                beyond = fraction + (1 - fraction) * past_limits[j, 0]
                x = starts[cell + np.uint64(1)] - widths[cell] * (beyond ** (-1 / TAIL_SHAPE) - 1)
            elif code == last:
                beyond = 1 - fraction + fraction * past_limits[j, 1]
                x = tops[j] + widths[cell] * (beyond ** (-1 / TAIL_SHAPE) - 1)
            else:  # A value on an edge would be rounded into the bin below.
                x = min(starts[cell] + max(fraction, 1e-9) * widths[cell], tops[j])
            x = min(max(x, limits[j, 0]), limits[j, 1])
            values[r, column] = x if math.isnan(points[cell]) else points[cell]
