"""A set of one feature's values as whole cells, on an axis that is split at the set's ends."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._table.value_sets import ValueSet
from .._utils.typing import Array
from .axis import Axis
from .grid import Grid
from .lattice import Lattice

#: Bins take the place of a tail up to a cut in it. Each is this much wider than the last, ...
_GROWTH = 1.005
#: ... unless it takes more bins than this to reach the cut.
_MAX_TAIL_BINS = 128


class Subset(NamedTuple):
    """For each cell of a split axis: the cell it came from, its share of that, and if it is in."""

    sources: Array
    shares: Array
    allowed: Array


def split_axis(axis: Axis, values: ValueSet) -> tuple[Axis, Subset]:
    """Return an axis on which no cell lies partly in the set, and its cells' relation to it."""
    ends = _ends(axis.lattice, values)
    # Off a lattice, a single value has no mass but that of a point.
    wide = ends.reshape(-1, 2)[np.nextafter(ends[::2], np.inf) < ends[1::2]].ravel()
    cuts = np.unique(wide[np.isfinite(wide)])
    points = np.pad(axis.points, 1, constant_values=np.nan)
    cuts = cuts[np.isnan(points[axis.edges.searchsorted(cuts, "right")])]
    (first, last), (lower, upper) = axis.edges[[0, -1]], axis.tail_scales
    in_tails = np.append(
        first - _tail_distances(first - cuts[::-1], lower),
        last + _tail_distances(cuts - last, upper),
    )
    added = np.setdiff1d(np.append(cuts, axis.lattice.outer_end(in_tails, upper=True)), axis.edges)
    edges = np.union1d(axis.edges, added)
    places = axis.edges.searchsorted(edges, "right").astype(float)
    if len(added):
        codes, fractions = Grid([axis]).ranges(added[:, None], added[:, None]).low
        places[edges.searchsorted(added)] = (codes - 1 + fractions)[:, 0]
    shares = np.maximum(np.diff(places, prepend=0, append=axis.n_bins + 2), 0)
    starts = np.append(-np.inf, edges)
    sources = axis.edges.searchsorted(starts, "right")
    points = points[sources]
    inside = np.where(
        np.isnan(points), wide.searchsorted(starts, "right"), ends.searchsorted(points, "right")
    )
    split = replace(
        axis,
        edges=edges,
        points=points[1:-1],
        # What lies past a cut in a tail is a tail of the same shape, with a larger scale.
        tail_scales=(lower + (first - edges[0]), upper + (edges[-1] - last)),
        reference=axis.reference[sources] * shares,
    )
    return split, Subset(sources, shares, inside % 2 == 1)


def _ends(lattice: Lattice, values: ValueSet) -> Array:
    """Return the edges at which the set's intervals start and stop, each short of its stop."""
    at, after = np.array(values.cuts, float).reshape(-1, 2).T
    with np.errstate(over="ignore"):
        above = lattice.outer_end(at, upper=True) if lattice.step else np.nextafter(at, np.inf)
    ends = np.where(after, above, lattice.outer_end(at, upper=False))
    ends[(ends > lattice.high) | (at > 1e300)] = np.inf
    ends[(ends <= lattice.low) | (at < -1e300)] = -np.inf
    return np.maximum.accumulate(ends)


def _tail_distances(cuts: Array, scale: float) -> Array:
    """Return how far into a tail the edges between its cuts lie, from the cuts' own distances."""
    parts = [np.empty(0)]
    for start, stop in pairwise(np.log(scale + np.append(0, cuts[cuts > 0]))):
        count = min(int((stop - start) / np.log(_GROWTH)), _MAX_TAIL_BINS)
        parts.append(np.exp(np.linspace(start, stop, count + 1)[1:-1]) - scale)
    return np.concatenate(parts)
