"""Bins fine enough to follow a kernel estimate."""

import numpy as np

from ..._grid import Axis, Warp
from ..._grid.gaps import Gaps
from ..._grid.lattice import Lattice
from ..._table.sources import Part
from ..._utils.typing import Array
from .centers import merged
from .kernels import Kernel

#: The L1 error that the steps along one axis may add.
_STEP_ERROR = 0.003
#: The bins to a standard deviation of the kernel where there is little mass, for the logarithm.
_TAIL_BINS = 3
#: The deviations of a kernel that hold nearly all its slope.
_CORE = 2.5


def roughness(points: Part, deviations: Array) -> float:
    """Return the estimate's total variation along an axis, as a share of one kernel's."""
    if len(deviations) != 2:  # One axis can afford the worst case, and many come close to it.
        return 1.0
    values, weights = merged(points, 2 * deviations)
    cells, variations = np.floor(values / (2 * deviations)), []
    for along, across in (cells.T, cells.T[::-1]):
        order = np.lexsort((along, across))
        adjacent = (np.diff(along[order]) == 1) & (np.diff(across[order]) == 0)
        variations.append(1 - np.minimum(weights[order][1:], weights[order][:-1]) @ adjacent)
    return max(variations)


def kernel_axis(
    nodes: Array,
    weights: Array,
    kernel: Kernel,
    bandwidths: Array,
    bounds: tuple[float, float],
    roughness: float,
    n_bins: tuple[int, int],
) -> Axis:
    """Return an axis for kernels at these nodes, with a number of bins between two limits.

    The L1 error of a step function is least if the bins lie as densely as the root of its slope.
    """
    order = np.argsort(nodes)
    nodes, below = nodes[order], np.append(0, np.cumsum(weights[order]))
    deviation, radius = kernel.deviation * bandwidths.min(), kernel.radius * bandwidths.max()
    core = min(_CORE * kernel.deviation, kernel.radius) * bandwidths.max()
    knots = np.unique(np.clip(np.add.outer(nodes, [-radius, -core, core, radius]), *bounds))
    if len(knots) < 2:
        raise ValueError(
            f"A bandwidth of {bandwidths.min():g} is below the precision of values near "
            f"{nodes[0]:g}. Raise it, or centre the column."
        )
    lengths, middles = np.diff(knots) / deviation, knots[:-1] + np.diff(knots) / 2

    def within(distance: float) -> tuple[Array, Array]:
        return np.searchsorted(nodes, middles - distance), np.searchsorted(
            nodes, middles + distance
        )

    first, stop = within(core)
    covered = np.less(*within(radius))
    steep = lengths * np.sqrt((below[stop] - below[first]) * deviation / (2 * core))
    steep *= steep.sum() * roughness / (5 * _STEP_ERROR)  # A kernel's mean slope is about 4 / 5.
    flat = lengths * covered * _TAIL_BINS
    least, most = n_bins
    sizes = np.append(0, np.cumsum(steep + flat * min(1, most / 4 / flat.sum())))

    # The widest gaps get a bin of their own, as far as there are bins to spare.
    empty = np.flatnonzero(~covered)
    empty = np.sort(empty[np.argsort(-lengths[empty], kind="stable")[: most // 8]])
    pinned = knots[np.concatenate([[0, -1], empty, empty + 1])]
    if not kernel.power and len(knots) <= most // 2:  # Each kernel then ends on an edge.
        pinned = knots
    count = int(min(max(sizes[-1], least), most - len(pinned) + 2))
    cuts = np.interp(np.arange(1, count) / count * sizes[-1], sizes, knots)
    edges = np.union1d(cuts, pinned)

    starts, stops = (
        np.append(-np.inf, knots[[*empty, -1]]),
        np.append(knots[[0, *empty + 1]], np.inf),
    )
    return Axis(
        edges,
        np.full(len(edges) - 1, np.nan),
        Warp(edges[len(edges) // 2], np.ptp(edges)),
        whole=False,
        step=0,
        lattice=Lattice(low=bounds[0], high=bounds[1]),
        tail_scales=(deviation, deviation),
        bounds=bounds,
        gaps=Gaps(starts, stops, bandwidths.max(), kernel.radius, kernel.power)
        if kernel.power
        else None,
    )
