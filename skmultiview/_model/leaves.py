"""The factor matrices of a tensor: a histogram for each feature and hidden state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._grid import CODE, MISSING, Positions, Ranges
from .._utils.parallel import kernel, summing_kernel
from .._utils.simd import aligned, padded
from .._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Leaves:
    """P(cell | hidden state) for every feature, stacked in one float32 table.

    Feature j owns rows ``offsets[j]:offsets[j + 1]``, one a code, and the first ``ranks[j]``
    columns, one a state. Its first row is all ones, which integrates a missing value out. The
    table is padded to whole SIMD vectors.
    """

    table: Array
    offsets: Array
    ranks: Array

    @classmethod
    def stack(cls, factors: Sequence[Array]) -> "Leaves":
        """Build from one (cells, states) matrix a feature."""
        offsets = np.cumsum([0, *(len(factor) + 1 for factor in factors)])
        ranks = np.array([factor.shape[1] for factor in factors])
        table = aligned(offsets[-1], padded(ranks.max()))
        table[offsets[:-1]] = 1
        for factor, start in zip(factors, offsets + 1, strict=False):
            table[start : start + len(factor), : factor.shape[1]] = factor
        return cls(table, offsets, ranks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Leaves.stack, (self.factors(),)  # Leave the padding and the cached tables behind.

    @property
    def n_features(self) -> int:
        return len(self.ranks)

    def factor(self, feature: int) -> Array:
        """Return the (cells, states) matrix of one feature."""
        start, stop = self.offsets[feature : feature + 2]
        return self.table[start + 1 : stop, : self.ranks[feature]]

    def factors(self) -> list[Array]:
        return [self.factor(j) for j in range(self.n_features)]

    def select(self, features: Sequence[int]) -> "Leaves":
        return Leaves.stack([self.factor(j) for j in features])

    def masked(self, codes: Array) -> "Leaves":
        """Return the leaves with no mass outside the codes that a mask marks."""
        return Leaves(self.table * codes[:, None], self.offsets, self.ranks)

    def within(self, ranges: Ranges) -> tuple["Leaves", Array]:
        """Return leaves with a cell for each box, and the codes that look up its masses."""
        n, d = ranges.low.codes.shape
        table, codes = aligned(d * (n + 1), self.table.shape[1]), np.empty((n, d), CODE)
        low, high = ranges
        _range_masses(self.table, self._nearer_tail, self.offsets, *low, *high, table, codes)
        return Leaves(table, np.arange(d + 1) * (n + 1), self.ranks), codes

    def below(self, positions: Positions, features: Array) -> Array:
        """Return the (n, features, states) masses below the positions of some features."""
        cells = self.offsets[features] + positions.codes[:, features]
        fractions = positions.fractions[:, features, None].astype(np.float32)
        return self.cumulative[cells - 1] + fractions * self.table[cells]

    def invert(
        self, features: Array, states: Array, levels: Array, spare: Array | int = 0
    ) -> Positions:
        """Return the quantiles at (n, features) levels, short of the ``spare`` last cells."""
        starts = self.offsets[features]
        sizes = self.offsets[features + 1] - starts - 1 - spare
        found = Positions(np.empty(levels.shape, CODE), np.array(levels, float, order="C"))
        states = np.ascontiguousarray(states, np.int32)
        _invert_states(self._cumulative_by_state, starts, sizes, states, *found)
        return found

    @cached_property
    def cumulative(self) -> Array:
        """The mass up to and including each code."""
        return np.vstack(list(self._running_sums()), dtype=np.float32)

    def _running_sums(self) -> Iterable[Array]:
        for part in np.split(self.table, self.offsets[1:-1]):
            yield np.vstack([np.zeros(part.shape[1]), np.cumsum(part[1:], axis=0, dtype=float)])

    @cached_property
    def _cumulative_by_state(self) -> Array:
        return np.hstack([sums[:, : self.ranks.max()].T for sums in self._running_sums()]).copy(
            order="C"
        )

    @cached_property
    def _nearer_tail(self) -> Array:
        """The cumulative mass, less 1 past the median, so that float32 resolves both tails."""
        sides = [
            np.where(below < 0.5, below, np.minimum(below - below[-1], -1e-37))
            for below in self._running_sums()
        ]
        return np.vstack(sides, dtype=np.float32)


def normalized(masses: Array, axis: int | None = None) -> Array:
    """Scale to sum to 1 along an axis. Slices without mass stay zero."""
    totals = masses.sum(axis=axis, keepdims=True)
    return masses / (totals + (totals == 0))


def log_masses(masses: Array) -> Array:
    """Return float64 logarithms, with -inf for no mass."""
    with np.errstate(divide="ignore"):
        return np.log(masses, dtype=float)


@kernel
def _range_masses(
    table: Array,
    nearer_tail: Array,
    offsets: Array,
    low_codes: Array,
    low_fractions: Array,
    high_codes: Array,
    high_fractions: Array,
    out: Array,
    out_codes: Array,
) -> None:
    n, d = low_codes.shape
    zero, one = np.float32(0), np.float32(1)
    for j in range(d):
        base = j * (n + 1)
        for s in range(table.shape[1]):
            out[base, s] = one
        for r in range(n):
            low, high = offsets[j] + low_codes[r, j], offsets[j] + high_codes[r, j]
            open_below = low == offsets[j] + 1 and low_fractions[r, j] == 0
            if open_below and high == offsets[j + 1] - 1 and high_fractions[r, j] == 1:
                out_codes[r, j] = MISSING
                continue
            out_codes[r, j] = r + 1
            row = base + r + 1
            if low >= high:
                share = np.float32(max(high_fractions[r, j] - low_fractions[r, j], 0.0))
                share = share if low == high else zero
                for s in range(table.shape[1]):
                    out[row, s] = share * table[low, s]
                continue
            first, last = np.float32(1 - low_fractions[r, j]), np.float32(high_fractions[r, j])
            if open_below:  # A CDF needs half the look-ups.
                for s in range(table.shape[1]):
                    stop = nearer_tail[high - 1, s]
                    out[row, s] = stop + (one if stop < zero else zero) + last * table[high, s]
                continue
            for s in range(table.shape[1]):
                start, stop = nearer_tail[low, s], nearer_tail[high - 1, s]
                between = stop - start + (one if (stop < zero) & (start >= zero) else zero)
                out[row, s] = between + first * table[low, s] + last * table[high, s]


@kernel
def _invert_states(
    cumulative: Array, offsets: Array, sizes: Array, states: Array, codes: Array, uniforms: Array
) -> None:
    """Turn uniforms, in place, into the fractions of the cells that they fall in."""
    flat, stride = cumulative.ravel(), np.uint64(cumulative.shape[1])
    below, targets = np.empty(256, np.uint64), np.empty(256)
    for first in range(0, len(states), len(below)):
        count = min(len(below), len(states) - first)
        for j in range(states.shape[1]):
            offset, span = np.uint64(offsets[j]), np.uint64(sizes[j])
            for i in range(count):
                r = np.uint64(first + i)
                below[i] = np.uint64(states[r, j]) * stride + offset
                targets[i] = uniforms[r, j] * flat[below[i] + span]
            # Rows take each step of the binary search together, so that their loads overlap.
            while span > 1:
                half = span >> np.uint64(1)
                for i in range(count):
                    below[i] += half * np.uint64(flat[below[i] + half] <= targets[i])
                span -= half
            for i in range(count):
                r, above = np.uint64(first + i), below[i] + np.uint64(1)
                codes[r, j] = above - np.uint64(states[r, j]) * stride - offset
                start, stop = flat[below[i]], flat[above]
                uniforms[r, j] = (targets[i] - start) / (stop - start)


@summing_kernel
def draw_columns(masses: Array, uniforms: Array) -> Array:
    """Draw a column of each row, in proportion to its entries."""
    drawn = np.zeros(len(masses), np.int32)
    for r in range(len(masses)):
        total = 0.0
        for s in range(masses.shape[1]):
            total += masses[r, s]
        remaining = uniforms[r] * total
        for s in range(masses.shape[1]):
            drawn[r] = s
            remaining -= masses[r, s]
            if remaining < 0:
                break
        while drawn[r] and masses[r, drawn[r]] == 0:  # Rounding can run past the last entry.
            drawn[r] -= 1
    return drawn
