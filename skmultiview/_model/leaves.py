"""The factor matrices of a tensor, and the evidence that is looked up in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._utils.parallel import kernel, summing_kernel
from .._utils.typing import Array

#: The code of a missing value. Codes from 1 up are the cells of a feature.
MISSING = 0
CODE = np.uint16
#: Leaves no smaller than this cannot underflow in a tensor's products, however many rows it saw.
LEAST_MASS = 1e-14


class Positions(NamedTuple):
    """Points on the features' axes: a cell, and the share of that cell's mass below the point."""

    codes: Array
    fractions: Array


class Ranges(NamedTuple):
    """Evidence that each feature lies between two positions."""

    low: Positions
    high: Positions

    def take(self, rows: slice) -> "Ranges":
        return Ranges(*(Positions(end.codes[rows], end.fractions[rows]) for end in self))


#: An (n, d) array of codes, or ranges.
Evidence: TypeAlias = Array | Ranges


@dataclass(frozen=True, eq=False)
class Leaves:
    """P(cell | hidden state) for every feature, stacked in one float32 table.

    Feature j owns rows ``offsets[j]:offsets[j + 1]``, one a code, and each hidden state
    owns a column. A feature's first row is all ones, which integrates a missing value out.
    """

    table: Array
    offsets: Array

    @classmethod
    def stack(cls, factors: Sequence[Array]) -> "Leaves":
        """Build from one (cells, states) matrix a feature, padding narrow ones with zeros."""
        offsets = np.cumsum([0, *(len(factor) + 1 for factor in factors)])
        table = np.zeros((offsets[-1], max(factor.shape[1] for factor in factors)), np.float32)
        table[offsets[:-1]] = 1
        for factor, start in zip(factors, offsets + 1, strict=False):
            table[start : start + len(factor), : factor.shape[1]] = factor
        return cls(table, offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        return Leaves, (self.table, self.offsets)  # Leave the cached tables behind.

    @property
    def n_features(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_states(self) -> int:
        return self.table.shape[1]

    def factor(self, feature: int) -> Array:
        """Return the (cells, states) matrix of one feature."""
        return self.table[self.offsets[feature] + 1 : self.offsets[feature + 1]]

    def factors(self) -> list[Array]:
        return [self.factor(j) for j in range(self.n_features)]

    def select(self, features: Sequence[int]) -> "Leaves":
        return Leaves.stack([self.factor(j) for j in features])

    def columns(self, states: Array | slice) -> "Leaves":
        return Leaves(np.ascontiguousarray(self.table[:, states]), self.offsets)

    def look_up(self, evidence: Evidence) -> tuple[Array, Array, Array]:
        """Return a table, offsets and codes that give P(evidence | state) for each feature."""
        if not isinstance(evidence, Ranges):
            return self.table, self.offsets, evidence
        n, d = evidence.low.codes.shape
        table = np.empty((d * (n + 1), self.n_states), np.float32)
        codes = np.empty((n, d), CODE)
        low, high = evidence
        _range_masses(self.table, self._nearer_tail, self.offsets, *low, *high, table, codes)
        return table, np.arange(d + 1) * (n + 1), codes

    def draw(self, states: Array, rng: np.random.Generator, spare: Array | int = 0) -> Positions:
        """Draw a position for (n, d) hidden states, never in a feature's ``spare`` last cells."""
        sizes = np.diff(self.offsets) - 1 - spare
        drawn = Positions(np.empty(states.shape, CODE), rng.random(states.shape))
        _invert_states(self._cumulative_by_state, self.offsets, sizes, states, *drawn)
        return drawn

    def quantiles(self, feature: int, posteriors: Array, levels: Array) -> Positions:
        """Invert one feature's CDF under each row's distribution over hidden states."""
        shape = len(posteriors), len(levels)
        found = Positions(np.empty(shape, CODE), np.empty(shape))
        start, stop = self.offsets[feature : feature + 2]
        _invert_mixtures(self._cumulative[start:stop], posteriors, levels, *found)
        return found

    def _running_sums(self) -> Iterable[Array]:
        for factor in self.factors():
            yield np.vstack([np.zeros(self.n_states), np.cumsum(factor, axis=0, dtype=float)])

    @cached_property
    def _cumulative(self) -> Array:
        """The mass up to and including each code."""
        return np.vstack(list(self._running_sums()), dtype=np.float32)

    @cached_property
    def _cumulative_by_state(self) -> Array:
        return np.ascontiguousarray(self._cumulative.T)

    @cached_property
    def _nearer_tail(self) -> Array:
        """The cumulative mass, less 1 past the median, so that float32 resolves both tails."""
        sides = [
            np.where(below < 0.5, below, np.minimum(below - below[-1], -1e-37))
            for below in self._running_sums()
        ]
        return np.vstack(sides, dtype=np.float32)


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
                start, stop = np.float64(flat[below[i]]), np.float64(flat[above])
                uniforms[r, j] = (targets[i] - start) / (stop - start)


@summing_kernel
def _mix(table: Array, row: int, posteriors: Array, r: int) -> float:
    total = 0.0
    for s in range(table.shape[1]):
        total += table[row, s] * posteriors[r, s]
    return total


@kernel
def _invert_mixtures(
    cumulative: Array, posteriors: Array, levels: Array, codes: Array, fractions: Array
) -> None:
    for r in range(len(posteriors)):
        total = _mix(cumulative, len(cumulative) - 1, posteriors, r)
        for i in range(len(levels)):
            target = levels[i] * total
            low, high, start, stop = 0, len(cumulative) - 1, 0.0, total
            while high - low > 1:
                middle = (low + high) // 2
                mass = _mix(cumulative, middle, posteriors, r)
                if mass < target or mass == 0:
                    low, start = middle, mass
                else:
                    high, stop = middle, mass
            codes[r, i] = high
            fractions[r, i] = (target - start) / (stop - start)


@kernel
def add_counts(
    counts: Array, offsets: Array, codes: Array, posteriors: Array, weights: Array
) -> None:
    """Add each row's (d, n, states) posteriors to the counts of its cells."""
    for j in range(codes.shape[1]):
        for r in range(len(codes)):
            row = offsets[j] + codes[r, j]
            for s in range(counts.shape[1]):
                counts[row, s] += weights[r] * posteriors[j, r, s]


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
