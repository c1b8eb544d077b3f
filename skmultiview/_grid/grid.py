"""The grid: the one place where values become bin codes, and positions become values."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._model import CODE, MISSING, Positions, Ranges
from .._utils.parallel import kernel
from .._utils.typing import Array
from .axis import TAIL_SHAPE, Axis
from .smoothing import Smoother


class _Cells(NamedTuple):
    """All axes in flat arrays, laid out as a tensor's leaves are."""

    offsets: Array
    starts: Array  #: Each cell's lower edge.
    widths: Array  #: Each bin's width, and each tail's scale.
    log_widths: Array  #: 0 for the missing code and the tails.
    points: Array
    tops: Array  #: Each feature's last edge.
    bounds: Array
    whole: Array


class Grid:
    """The axes of all features."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.labelled = np.array([axis.has_labels for axis in axes])
        offsets = np.cumsum([0, *(axis.n_bins + 3 for axis in axes)])

        def join(parts: Any) -> Array:
            return np.concatenate([piece for part in parts for piece in part], axis=None)

        self._cells = _Cells(
            offsets,
            join((np.nan, -np.inf, a.edges) for a in axes),
            join((np.nan, a.tail_scales[0], np.diff(a.edges), a.tail_scales[1]) for a in axes),
            join((0, 0, np.log(np.diff(a.edges)), 0) for a in axes),
            join((np.nan, np.nan, a.points, np.nan) for a in axes),
            np.array([a.edges[-1] for a in axes]),
            np.array([a.bounds for a in axes], float),
            np.array([a.whole for a in axes]),
        )
        self.smoother = Smoother(
            offsets,
            join((0, a.reference) for a in axes),
            join((0, a.lengths) for a in axes),
            np.array([a.prior for a in axes]),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid, (self.axes,)

    def select(self, features: Sequence[int]) -> "Grid":
        return Grid([self.axes[j] for j in features])

    def encode(self, values: Array) -> tuple[Array, Array]:
        """Return the rows' codes, and the log-density of each row given its cells."""
        return _encode(_contiguous(values), *self._cells)

    def ranges(self, low: Array, high: Array) -> Ranges:
        """Return closed boxes as evidence. NaN leaves a side open."""
        return Ranges(self._locate(low, upper=False), self._locate(high, upper=True))

    def decode(self, positions: Positions, feature: int | None = None) -> Array:
        """Return the values at positions whose columns are the features, or all one feature."""
        features = np.arange(len(self.axes))
        if feature is not None:
            features = np.full(positions.codes.shape[1], feature)
        return _decode(*positions, features, *self._cells)

    def means(self, feature: int) -> Array:
        """Return the mean value within each of a feature's cells."""
        axis = self.axes[feature]
        centers = np.where(
            np.isnan(axis.points), axis.edges[:-1] + np.diff(axis.edges) / 2, axis.points
        )
        low, high = np.maximum(np.divide(axis.tail_scales, TAIL_SHAPE - 1), axis.whole / 2)
        return np.concatenate([[axis.edges[0] - low], centers, [axis.edges[-1] + high]])

    def _locate(self, values: Array, *, upper: bool) -> Positions:
        values = _contiguous(values)
        codes, _ = self.encode(values)
        return Positions(codes, _fractions(values, codes, upper, *self._cells))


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
    points: Array,
    tops: Array,
    bounds: Array,
    whole: Array,
) -> tuple[Array, Array]:
    n, d = values.shape
    codes, log_density = np.empty((n, d), CODE), np.zeros(n)
    cells = np.empty(256, np.uint64)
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
                codes[r, j] = cell - np.uint64(offsets[j])
                if math.isnan(x):
                    codes[r, j] = MISSING
                elif x < low or x > high:
                    log_density[r] = -np.inf
                elif cell in (lower_tail, upper_tail):
                    distance = x - top if x > top else starts[cell + np.uint64(1)] - x
                    distance, scale = min(distance, 1e308), widths[cell]
                    if whole[j]:  # The mass of a unit cell, so that probabilities sum to 1.
                        distance = max(distance - 0.5, 0.0)
                        share = -math.expm1(-TAIL_SHAPE * math.log1p(1 / (scale + distance)))
                    else:
                        share = TAIL_SHAPE / 2 / (scale / 2 + distance / 2)
                    log_density[r] += _log_beyond(distance, scale) + math.log(share)
                else:
                    log_density[r] -= log_widths[cell]
    return codes, log_density


@kernel
def _fractions(
    values: Array,
    codes: Array,
    upper: bool,
    offsets: Array,
    starts: Array,
    widths: Array,
    log_widths: Array,
    points: Array,
    tops: Array,
    bounds: Array,
    whole: Array,
) -> Array:
    """Return each cell's share below a box's end, and move open ends to the outermost cells."""
    fractions = np.empty(values.shape)
    for j in range(values.shape[1]):
        last = offsets[j + 1] - offsets[j] - 1
        for r in range(len(values)):
            x, cell = values[r, j], np.uint64(offsets[j] + codes[r, j])
            if math.isnan(x):
                codes[r, j], fractions[r, j] = (last, 1.0) if upper else (1, 0.0)
                continue
            end = x
            if whole[j]:
                end = np.floor(x) + 0.5 if upper else np.ceil(x) - 0.5
            if codes[r, j] == 1:
                distance = max(starts[cell + np.uint64(1)] - end, 0.0)
                fractions[r, j] = math.exp(_log_beyond(distance, widths[cell]))
            elif codes[r, j] == last:
                fractions[r, j] = -math.expm1(_log_beyond(max(end - tops[j], 0.0), widths[cell]))
            elif math.isnan(points[cell]):
                fractions[r, j] = min(max((end - starts[cell]) / widths[cell], 0.0), 1.0)
            else:
                fractions[r, j] = x >= points[cell] if upper else x > points[cell]
    return fractions


@kernel
def _decode(
    codes: Array,
    fractions: Array,
    features: Array,
    offsets: Array,
    starts: Array,
    widths: Array,
    log_widths: Array,
    points: Array,
    tops: Array,
    bounds: Array,
    whole: Array,
) -> Array:
    values = np.empty(codes.shape)
    for column in range(len(features)):
        j = features[column]
        last = offsets[j + 1] - offsets[j] - 1
        for r in range(len(codes)):
            code, fraction = codes[r, column], fractions[r, column]
            cell = np.uint64(offsets[j] + code)
            if code == 1:
                stop = starts[cell + np.uint64(1)]
                x = stop - widths[cell] * (fraction ** (-1 / TAIL_SHAPE) - 1)
            elif code == last:
                x = tops[j] + widths[cell] * ((1 - fraction) ** (-1 / TAIL_SHAPE) - 1)
            else:
                x = min(starts[cell] + fraction * widths[cell], tops[j])
            if whole[j]:
                x = max(np.ceil(x - 0.5), starts[cell] + 0.5) + 0.0
            values[r, column] = x if math.isnan(points[cell]) else points[cell]
    return values
