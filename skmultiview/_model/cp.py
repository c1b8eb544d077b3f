"""The CP tensor: a mixture of products, with one hidden state shared by all features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.parallel import kernel, summing_kernel
from .._utils.typing import Array
from .leaves import Evidence, Leaves, draw_columns
from .protocol import Statistics, normalized

_NO_VECTOR = np.empty(0, np.float32)
_NO_MATRIX = np.empty((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class CP:
    """``P(cells) = sum_i weights[i] * prod_j leaves[j][cell_j, i]``."""

    weights: Array
    leaves: Leaves

    @classmethod
    def average(cls, members: Sequence["CP"]) -> "CP":
        """Return the mean of several CP tensors, which is one CP tensor."""
        weights = np.concatenate([member.weights for member in members]) / len(members)
        table = np.hstack([member.leaves.table for member in members])
        return cls(weights, Leaves(table, members[0].leaves.offsets))

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def cost(self) -> int:
        return self.rank * self.leaves.n_features

    def components(self, chosen: Array) -> "CP":
        return CP(normalized(self.weights[chosen]), self.leaves.columns(chosen))

    def log_prob(self, evidence: Evidence) -> Array:
        return self._sweep(evidence)[0]

    def posteriors(self, codes: Array) -> tuple[Array, Array]:
        shared = np.empty((len(codes), self.rank), np.float32)
        log_prob = self._sweep(codes, posteriors=shared)[0]
        return log_prob, np.broadcast_to(shared, (codes.shape[1], *shared.shape))

    def draw_states(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        posteriors = self.posteriors(codes)[1][0]
        if len(codes) == n:
            states = draw_columns(posteriors, rng.random(n))
        else:
            counts = rng.multinomial(n, normalized(posteriors[0].astype(float)))
            states = rng.permutation(np.repeat(np.arange(self.rank, dtype=np.int32), counts))
        return np.repeat(states[:, None], codes.shape[1], axis=1)

    def restrict(self, codes: Array, keep: Sequence[int]) -> "CP":
        # Log space keeps components that later evidence could revive.
        rows = self.leaves.table[self.leaves.offsets[:-1] + codes]
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.weights) + np.log(rows, dtype=float).sum(axis=0)
        return CP(normalized(np.exp(log_weights - log_weights.max())), self.leaves.select(keep))

    def statistics(self, codes: Array, weights: Array) -> Statistics:
        log_prob, counts = self._sweep(codes, row_weights=weights)
        counts = counts if len(codes) else np.zeros_like(self.leaves.table)
        totals = counts[: self.leaves.offsets[1]].sum(axis=0, dtype=float)
        return Statistics.of(counts, totals, log_prob, weights)

    def updated(self, leaves: Leaves, core_counts: Array, prior: float) -> "CP":
        return CP(normalized(core_counts + prior), leaves)

    def _sweep(
        self,
        evidence: Evidence,
        row_weights: Array = _NO_VECTOR,
        posteriors: Array = _NO_MATRIX,
    ) -> tuple[Array, Array]:
        start = (self.weights * 2.0**_HEADROOM).astype(np.float32)
        return _sweep(*self.leaves.look_up(evidence), start, row_weights, posteriors)


# A product of many probabilities underflows float32, and logarithms are slow. So each
# component carries its own binary exponent: after every five factors the float's exponent
# moves into an integer, and the float goes back to the top of its range.
_HEADROOM = 126
_BIAS = 127
_MANTISSA = (1 << 23) - 1
_ZERO = -(1 << 30)
_NEGLIGIBLE = -60


@summing_kernel
def _total(values: Array) -> np.float32:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _sweep(
    table: Array,
    offsets: Array,
    codes: Array,
    start: Array,
    row_weights: Array,
    posteriors: Array,
) -> tuple[Array, Array]:
    """Return log-probabilities and, given weights, counts. Fill the posteriors unless empty."""
    (n, d), k = codes.shape, len(start)
    totals, log_prob = np.ones(n), np.empty(n)
    counts = np.zeros((len(table) if len(row_weights) else 0, k), np.float32)
    likely = np.empty(k, np.uint32)
    products, exponents = np.empty(k, np.float32), np.empty(k, np.int32)
    for r in range(n):
        for i in range(k):
            products[i], exponents[i] = start[i], 0
        for j in range(0, d, 5):
            # Row 0 is all ones, and pads the last group.
            a = np.uint64(offsets[j] + codes[r, j])
            b = np.uint64(offsets[j + 1] + codes[r, j + 1] if j + 1 < d else 0)
            c = np.uint64(offsets[j + 2] + codes[r, j + 2] if j + 2 < d else 0)
            e = np.uint64(offsets[j + 3] + codes[r, j + 3] if j + 3 < d else 0)
            f = np.uint64(offsets[j + 4] + codes[r, j + 4] if j + 4 < d else 0)
            for i in range(k):
                product = products[i] * table[a, i] * table[b, i] * table[c, i]
                product = product * table[e, i] * table[f, i]
                bits = np.float32(product).view(np.int32)
                exponent = np.int32(bits >> 23)
                moved = np.int32(exponents[i] + exponent - (_BIAS + _HEADROOM))
                exponents[i] = moved if exponent > 0 else np.int32(_ZERO)
                bits = np.int32(bits & _MANTISSA | (_BIAS + _HEADROOM) << 23)
                products[i] = bits.view(np.float32)
        top = np.int32(_ZERO)
        for i in range(k):
            top = max(top, exponents[i])
        if top == _ZERO:
            log_prob[r] = -np.inf
            for i in range(posteriors.shape[1]):
                posteriors[r, i] = 0
            continue
        for i in range(k):
            shift = np.int32(exponents[i] - top)
            bits = np.int32(np.float32(products[i]).view(np.int32) + (shift - _HEADROOM << 23))
            products[i] = bits.view(np.float32) if shift > _NEGLIGIBLE else np.float32(0)
        total = _total(products)
        totals[r], log_prob[r] = total, top * math.log(2.0)
        for i in range(posteriors.shape[1]):
            posteriors[r, i] = products[i] / total
        if not len(counts):
            continue
        # Among many components a row belongs to few, and only those are worth a write.
        n_likely = np.uint64(0 if k >= 128 else k)
        for i in range(k if k >= 128 else 0):
            likely[n_likely] = i
            n_likely += np.uint64(products[i] > np.float32(1e-5))
        weight = row_weights[r]
        for i in range(k):
            products[i] = products[i] / total * weight
        for j in range(d):
            a = np.uint64(offsets[j] + codes[r, j])
            if 6 * n_likely < k:
                for i in range(n_likely):
                    counts[a, likely[i]] += products[likely[i]]
            else:
                for i in range(k):
                    counts[a, i] += products[i]
    for r in range(n):  # Apart from the rest, the logarithms overlap one another.
        log_prob[r] += math.log(totals[r])
    return log_prob, counts
