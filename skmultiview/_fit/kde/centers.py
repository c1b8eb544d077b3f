"""Rows merged into weighted centres, in one pass and in bounded memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._table.sources import Part, Source
from ..._utils.parallel import kernel
from ..._utils.typing import Array

#: The most values that the centres hold. Past it, the lightest centres are thinned out.
_MAX_VALUES = 2**22
_LEAST_SLOTS = 2**13
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Centers:
    """The centroid and the weight of the rows in each occupied cell of a fine lattice."""

    points: Part
    n_rows: int
    unit: float  #: The weight, as it is given, that became 1.

    @classmethod
    def none(cls, source: Source) -> "Centers":
        nothing = Part(np.empty((0, len(source.schema.columns))), np.empty(0))
        return cls(nothing, 0, source.schema.weight_range[1])

    def including(self, source: Source, n_rows: int, steps: Array) -> "Centers":
        """Add a source's rows, which makes ``n_rows`` in all, on a lattice with these steps."""
        parts = source.map(partial(_summarize, unit=self.unit, steps=steps, n_rows=n_rows))
        joined = Part(*map(np.concatenate, zip(self.points, *parts, strict=True)))
        return Centers(_thinned(merged(joined, steps), _MAX_VALUES), n_rows, self.unit)


def count_rows(part: Part) -> int:
    """Count the rows of positive weight. One weight, broadcast to all rows, needs no pass."""
    if part.weights.strides == (0,):
        return len(part.weights) * bool(part.weights[:1].all())
    return int(np.count_nonzero(part.weights))


def merged(part: Part, steps: Array, unit: float = 1.0) -> Part:
    """Merge the rows of each lattice cell. Those of no weight are dropped."""
    values, weights = np.ascontiguousarray(part.values, float).view(), part.weights.view()
    values.flags.writeable = weights.flags.writeable = False  # One type compiles once.
    slots = _LEAST_SLOTS
    while len(sums := _cell_sums(values, weights, unit, 1 / steps, slots)) == slots // 2:
        slots *= 4
    return Part(sums[:, 1:] / sums[:, :1], sums[:, 0].copy())


def systematic_sample(sizes: Array, count: int) -> tuple[Array, Array]:
    """Choose up to ``count`` items in proportion to size. Also return each one's chance."""
    ordered = np.sort(sizes)[::-1]
    # The i largest are certain, and the others share what remains.
    thresholds = np.cumsum(ordered[::-1])[::-1][:count] / np.arange(count, 0, -1)
    chances = np.minimum(sizes / thresholds.min(), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return chosen, chances[chosen]


def _summarize(part: Part, unit: float, steps: Array, n_rows: int) -> Part:
    """Merge a part's rows, within a share of the memory that bounds all parts together."""
    share = min(4 * count_rows(part) / n_rows, 1)
    return _thinned(merged(part, steps, unit), int(share * _MAX_VALUES))


def _thinned(points: Part, most_values: int) -> Part:
    most = max(most_values // points.values.shape[1], 1)
    if len(points.weights) <= most:
        return points
    # A shuffle keeps periodic rows from falling in step with the sample.
    order = np.random.default_rng(0).permutation(len(points.weights))
    chosen, chances = systematic_sample(points.weights[order], most)
    return Part(points.values[order[chosen]], points.weights[order[chosen]] / chances)


@kernel
def _cell_sums(values: Array, weights: Array, unit: float, scales: Array, slots: int) -> Array:
    """Return each cell's weight and weighted sums. It gives up once half the slots are full.

    Cells are told apart by a 64-bit hash, in a table with linear probing.
    """
    n, d = values.shape
    cells, count = np.zeros(slots, np.uint32), 0
    keys, sums = np.empty(slots // 2 + 1, np.uint64), np.empty((slots // 2 + 1, d + 1))
    mask, hashes, found = np.uint64(slots - 1), np.empty(256, np.uint64), np.empty(256, np.uint32)
    for first in range(0, n, len(hashes)):
        block, own = values[first : first + len(hashes)], weights[first : first + len(hashes)]
        hashes[:] = 0
        for j in range(d):
            for r in range(len(block)):
                bits = hashes[r] + np.float64(np.floor(block[r, j] * scales[j]) + 0.0).view(
                    np.uint64
                )
                bits = (bits ^ bits >> np.uint64(32)) * _MULTIPLIER
                hashes[r] = (bits ^ bits >> np.uint64(29)) * _MULTIPLIER
        for r in range(len(block)):
            slot, found[r] = hashes[r] >> np.uint64(32) & mask, 0
            if not own[r] / unit:
                continue
            while cells[slot] and keys[cells[slot]] != hashes[r]:
                slot = slot + np.uint64(1) & mask
            if not cells[slot]:
                count += 1
                if count == slots // 2:
                    return sums[1:]
                cells[slot], keys[count], sums[count] = count, hashes[r], 0
            found[r] = cells[slot]
        for r in range(len(block)):
            weight = own[r] / unit
            sums[found[r], 0] += weight
            for j in range(d):
                sums[found[r], j + 1] += weight * block[r, j]
    return sums[1 : count + 1]
