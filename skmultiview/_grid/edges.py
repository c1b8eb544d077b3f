"""Where the bins of a column go."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from .._utils.typing import Array

#: Candidate edges for each edge that is kept.
_CANDIDATES = 6
#: A change of density is real once it is worth this many nats.
_SIGNIFICANT = 4.0


@dataclass(frozen=True)
class Warp:
    """A smooth monotone map that leaves a column's bulk nearly linear and pulls in its tails."""

    center: float
    scale: float

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Warp":
        levels = (np.cumsum(weights) - weights / 2) / weights.sum()
        low, center, high = np.interp([0.25, 0.5, 0.75], levels, values)
        return cls(center, 1.5 * (high - low) or np.ptp(values) or 1.0)

    def __call__(self, x: Array) -> Array:
        return np.arcsinh((x - self.center) / self.scale)

    def inverse(self, warped: Array) -> Array:
        return self.center + self.scale * np.sinh(warped)


def adaptive_edges(
    values: Array, weights: Array, span: Array, step: float, pinned: Array, n_bins: int
) -> Array:
    """Return the edges of at most ``n_bins`` bins over ``span``.

    The bins are of even size, counting both mass and warped width, except that an edge
    stays on a jump in the density. ``pinned`` holds the (start, stop) of bins that must
    stand whole. With a rounding ``step``, edges fall halfway between lattice points.
    """
    warp = Warp.of(values, weights)
    knots, sizes = _size_curve(warp(values), weights, warp(span))
    count = _CANDIDATES * n_bins
    cuts = warp.inverse(np.interp(np.arange(1, count) / count, sizes, knots))
    if step:
        beside = values[:: len(values) // (4 * n_bins) + 1]
        cuts = np.concatenate([cuts, beside - step / 2, beside + step / 2])
        # Count steps from the nearest value: a step's error must not add up over the range.
        anchors = values[np.clip(np.searchsorted(values, cuts), 0, len(values) - 1)]
        cuts = np.sort(anchors + (np.floor((cuts - anchors) / step + 1e-6) + 0.5) * step)
    room = np.maximum(0.75 * step, 8 * np.spacing(np.abs(cuts)))
    free = (np.diff(cuts, prepend=-np.inf) > room) & (cuts > span[0] + room)
    free &= cuts < span[1] - room
    for start, stop in pinned:
        margin = room if step else np.maximum(room, (stop - start) / 2)
        free &= (cuts < start - margin) | (cuts > stop + margin)
    edges = np.unique(np.concatenate([span, cuts[free], pinned.ravel()]))
    fixed = np.isin(edges, pinned)
    below = np.append(0, np.cumsum(weights))[np.searchsorted(values, edges)]
    below[-1] = weights.sum()
    sizes = np.interp(warp(edges), knots, sizes) * n_bins
    return edges[_merge(warp(edges), below, sizes, fixed, n_bins)]


def _size_curve(warped: Array, weights: Array, span: Array) -> tuple[Array, Array]:
    """Return a rising curve from 0 to 1 whose equal steps make bins of even size."""
    total = weights.sum()
    levels = (np.cumsum(weights) - weights / 2) / total
    count = int(np.clip(total / 25, 2, 1024))
    inner = np.linspace(levels[0], levels[-1], count)
    knots = np.concatenate([span[:1], np.interp(inner, levels, warped), span[1:]])
    width = (knots - span[0]) / (span[1] - span[0])
    return knots, (np.concatenate([[0], inner, [1]]) + width) / 2


def _merge(warped: Array, below: Array, sizes: Array, fixed: Array, n_bins: int) -> Array:
    """Drop the edges that matter least, a round at a time, and return the indices of the rest."""
    kept = np.arange(len(warped))
    while (surplus := len(kept) - 1 - n_bins) > 0:
        counts, widths = np.diff(below[kept]), np.maximum(np.diff(warped[kept]), 1e-300)
        apart = xlogy(counts, counts) - counts * np.log(widths)
        counts, widths = counts[1:] + counts[:-1], widths[1:] + widths[:-1]
        loss = apart[1:] + apart[:-1] - xlogy(counts, counts) + counts * np.log(widths)
        size = sizes[kept[2:]] - sizes[kept[:-2]]
        cost = size * np.maximum(loss / _SIGNIFICANT, 1) ** 0.25
        # Rounding lets position, not floating-point noise, break ties.
        cost = np.where(fixed[kept[1:-1]], np.inf, np.round(cost, 4))
        cheapest = np.zeros(len(cost), bool)
        cheapest[np.argsort(cost, kind="stable")[: min(surplus, len(cost) // 3 + 1)]] = True
        # Neighbours cannot both go in one round: take every other edge of a run.
        index = np.arange(len(cost))
        cheapest &= (index - np.maximum.accumulate(np.where(cheapest, -1, index))) % 2 == 1
        kept = np.delete(kept, 1 + np.flatnonzero(cheapest))
    return kept
