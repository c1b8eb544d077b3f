"""One feature's bins and tails, and how they are learned."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._utils.typing import Array
from .edges import Warp, adaptive_edges
from .gaps import Gaps
from .lattice import Lattice
from .marginal import marginal_shape
from .values import MAX_WHOLE_STEP, Extent, point_masses, rounding_step

#: A tail falls off as ``(1 + distance / scale) ** -(TAIL_SHAPE + 1)``: its variance is finite.
TAIL_SHAPE = 3.0
#: Past this many labels, neighbours in a declared order share a bin.
MAX_LABEL_BINS = 60_000
#: A copula takes a lighter point mass than this for one more rounded value.
_HEAVY = 0.07
OPEN = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Axis:
    """The cells of one feature: a lower tail, the bins, and an upper tail.

    Bin i holds ``edges[i] <= x < edges[i + 1]``, and the last bin its upper edge too.
    Labels are the whole numbers from 0, and an unseen one falls in the upper tail.
    """

    edges: Array
    points: Array  #: For each bin, the value of its point mass, or NaN.
    warp: Warp | None  #: The coordinate that smoothing works in. Labels have none.
    whole: bool = True
    step: float = 1  #: The rounding step that the bins and the copulas respect, or 0.
    lattice: Lattice = field(default_factory=lambda: Lattice(0, 1, 0))
    tail_scales: tuple[float, float] = (1e-9, 1e-9)
    bounds: tuple[float, float] = OPEN
    tail_rows: tuple[float, float] = (0, 0)  #: The pseudo-rows expected in each tail.
    ordered: bool = True
    unseen: float = 0  #: The probability of a new label. It is the same in every state.
    #: The marginal's mass in each cell, once the axis is `weighed`.
    reference: Array = field(default_factory=lambda: np.empty(0))
    gaps: Gaps | None = None  #: Only the estimate of an unbounded kernel has them.

    @property
    def n_bins(self) -> int:
        return len(self.edges) - 1

    @property
    def has_labels(self) -> bool:
        return self.warp is None

    @property
    def lengths(self) -> Array:
        """Each cell's length in the smoothing coordinate."""
        if self.warp is None:
            return np.zeros(self.n_bins + 2)
        widths = np.maximum(np.diff(self.warp(self.edges)), 1e-12)
        return np.concatenate([widths[:1], widths, widths[-1:]]) / widths.sum()

    @property
    def is_spread(self) -> Array:
        """Whether each cell takes part in a copula. Heavy point masses and new labels do not."""
        light = np.isnan(self.points) | (self.reference[1:-1] < _HEAVY)
        return np.concatenate([[True], light, [not self.has_labels]])

    @property
    def step_shares(self) -> Array:
        """The share of each cell that one of its values stands for; 0 if they are not rounded."""
        return np.pad(np.where(np.isnan(self.points), self.step / np.diff(self.edges), 1), 1)

    def mean_densities(self) -> Array:
        """Return the integral of each cell's squared density, were it to hold all the mass."""
        scales = np.array(self.tail_scales)[:, None]
        start = 10_000 if self.whole else 0  # Whole numbers' masses are summed this far out.
        beyond = (1 + np.arange(start + 1) / scales) ** -TAIL_SHAPE
        rest = beyond[:, -1:] ** 2 * TAIL_SHAPE**2 / (2 * TAIL_SHAPE + 1) / (scales + start)
        low, high = np.square(np.diff(beyond)).sum(axis=1) + rest[:, 0]
        return np.concatenate([[low], 1 / np.diff(self.edges), [high]])

    def bins_of(self, values: Array) -> Array:
        return np.clip(np.searchsorted(self.edges, values, "right") - 1, 0, self.n_bins - 1)

    def weighed(self, counts: Array, smoothing: float) -> "Axis":
        """Return the axis with the marginal that these bin counts give."""
        masses, spread = counts.astype(float), np.isnan(self.points)
        tails, scales = np.multiply(self.tail_rows, smoothing > 0), self.tail_scales
        if smoothing and not self.has_labels and counts[spread].any():
            fades = np.greater(self.tail_rows, 0.1) & spread[[0, -1]]
            shape = marginal_shape(counts[spread], self.lengths[1:-1][spread], smoothing, fades)
            masses[spread], tails = shape[1:-1], np.maximum(tails, shape[[0, -1]])
            # A tail starts at the density of the bin beside it.
            widths = np.diff(self.edges)[[0, -1]]
            joined = TAIL_SHAPE * tails * widths / masses[[0, -1]].clip(1e-12)
            scales = tuple(np.where(fades, np.minimum(joined, 1e300), scales))
        else:  # No bin is impossible: rows outside the sample may fall in it.
            masses[spread] += 0.5 if self.has_labels else 0.05 / max(spread.sum(), 1)
        reference = np.concatenate([tails[:1], masses, tails[1:]])
        return replace(self, reference=reference / reference.sum(), tail_scales=scales)

    def extended(self, extent: Extent) -> tuple["Axis", int, int]:
        """Add bins until the extent is inside. Also return how many went on each side."""
        if self.has_labels:
            top = max(extent.high + 0.5, self.edges[-1])
            edges, before = np.append(self.edges, np.arange(self.edges[-1], top) + 1), 0
        else:
            lower = self._beyond(self.edges[0] - extent.low, self.edges[1] - self.edges[0])
            upper = self._beyond(extent.high - self.edges[-1], self.edges[-1] - self.edges[-2])
            edges = np.concatenate(
                [self.edges[0] - lower[::-1], self.edges, self.edges[-1] + upper]
            )
            before = len(lower)
        after = len(edges) - len(self.edges) - before
        points = np.pad(self.points, (before, after), constant_values=np.nan)
        low = self.lattice.low if extent.low >= self.lattice.low else self.bounds[0]
        high = self.lattice.high if extent.high <= self.lattice.high else self.bounds[1]
        lattice = replace(self.lattice, low=low, high=high)
        return replace(self, edges=edges, points=points, lattice=lattice), before, after

    def _beyond(self, distance: float, width: float) -> Array:
        """Return the offsets of new edges. They widen, so drift adds bins logarithmically."""
        if not distance > 0:
            return np.empty(0)
        width = max(width, np.ptp(self.edges) / 256)
        count = int(np.ceil(np.log1p(0.05 * distance / width) / np.log(1.05)))
        offsets = (
            width * np.expm1(np.linspace(0, count, min(count, 128) + 1)[1:] * np.log(1.05)) / 0.05
        )
        return (
            np.unique(np.ceil(offsets / self.step - 1e-9)) * self.step
            if self.step
            else offsets * 1.001
        )


def label_axis(counts: Array, ordered: bool, unseen: float) -> Axis:
    """Give each label a bin, from each one's weight and the probability of a new one."""
    starts = np.unique(np.arange(MAX_LABEL_BINS) * len(counts) // MAX_LABEL_BINS)
    edges = np.append(starts, len(counts)) - 0.5
    axis = Axis(edges, np.full(len(starts), np.nan), None, ordered=ordered, unseen=unseen)
    return axis.weighed(np.add.reduceat(counts, starts), 0)


def empty_axis() -> Axis:
    """Return the axis of a column without values: one cell, which changes no score."""
    return Axis(np.array([-0.5, 0.5]), np.zeros(1), Warp(0, 1), reference=np.array([0, 1.0, 0]))


def number_axis(
    values: Array,
    weights: Array,
    ties: Array,
    extent: Extent,
    *,
    n_bins: int,
    adaptive: bool,
    bounds: tuple[float, float],
    smoothing: float,
) -> Axis:
    """Learn an axis from a column's distinct values, their weights and their tie counts."""
    step = rounding_step(values) if adaptive else 0.0
    whole = adaptive and extent.whole and step <= MAX_WHOLE_STEP
    limits = np.array(bounds)
    if whole:
        step = max(round(step), 1) if np.gcd.reduce(np.diff(values).astype(int)) > 1 else 1
        limits = np.array([np.ceil(bounds[0]) - 0.5, np.floor(bounds[1]) + 0.5])
    span = np.array([extent.low, extent.high]) + np.array([-0.5, 0.5]) * step

    masses, pinned, spread_out = np.empty(0, int), np.empty((0, 2)), weights.copy()
    if len(values) == 1:
        masses = np.zeros(int(adaptive), int)
        pinned = values + np.array([[-0.5, 0.5]]) * (1 if whole else max(1, 1e-6 * abs(values[0])))
    elif adaptive:
        masses = point_masses(values, ties, step, n_bins)
        pinned = _cells_around(values, masses, 1 if whole else step)
        spread_out[masses] = np.minimum(weights[masses], weights.sum() / n_bins)
    span = np.array([pinned.min(initial=span[0]), pinned.max(initial=span[1])])
    span = np.where(np.isfinite(limits), limits, span)
    if len(np.union1d(pinned := np.clip(pinned, *span), span)) > n_bins + 1:
        masses, pinned = masses[: (n_bins - 1) // 2], pinned[: (n_bins - 1) // 2]

    if adaptive:
        edges = adaptive_edges(values, spread_out, span, step, pinned, n_bins)
        edges = np.unique(np.ceil(edges) - 0.5) if whole else edges
    else:
        edges = np.linspace(span[0], span[1], n_bins + 1)
        if np.isinf(limits).all():  # Rounded values often sit on an edge, in any units.
            edges[1:-1] -= 1e-9 * (edges[1] - edges[0])
        edges = np.unique(edges)
    warp = Warp.of(values, spread_out)
    points = np.full(len(edges) - 1, np.nan)
    scales = _tail_scales(values, weights, warp, step)
    lattice = Lattice.of(values, ties, step, scales) if adaptive else Lattice()
    # The rows outside the sample may pass a limit that the sample keeps to.
    low = lattice.low if max(bounds[0], -1e308) < lattice.low <= extent.low else bounds[0]
    high = lattice.high if min(bounds[1], 1e308) > lattice.high >= extent.high else bounds[1]
    lattice = replace(lattice, low=low, high=high)
    # One new row in n + 1 falls past the extreme of n others, and fewer past one that is tied.
    tail_rows = np.isinf(limits) / np.clip(ties[[0, -1]] if adaptive else 1, 1, 100) ** 2
    axis = Axis(edges, points, warp, whole, step, lattice, scales, bounds, tuple(tail_rows))
    points[axis.bins_of(values[masses])] = values[masses]
    return axis.weighed(np.bincount(axis.bins_of(values), weights, axis.n_bins), smoothing)


def _cells_around(values: Array, chosen: Array, step: float) -> Array:
    """Return the (start, stop) of each chosen value's own bin, which holds no other value."""
    gaps = np.diff(values)
    width = step or np.median(gaps)
    gaps = np.concatenate([[np.inf], gaps, [np.inf]])
    starts = values - np.minimum(gaps[:-1], width) / 2
    stops = values + np.minimum(gaps[1:], width) / 2
    touching = starts[1:] - stops[:-1] < width / 8
    starts[1:][touching] = stops[:-1][touching]
    return np.column_stack([starts, stops])[chosen]


def _tail_scales(values: Array, weights: Array, warp: Warp, step: float) -> tuple[float, float]:
    """Scale each tail by how thinly the outermost rows lie."""
    scales = []
    for ordered, mass in ((values, weights), (values[::-1], weights[::-1])):
        outer = np.searchsorted(np.cumsum(mass), min(8.5, 0.45 * mass.sum()))
        excess = np.median(np.abs(ordered[:outer] - ordered[outer])) if outer else 0
        scales.append(max(4 * excess, step / 2, warp.scale / 100))
    return scales[0], scales[1]
