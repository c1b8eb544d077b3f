"""The Tucker tensor: each feature has its own hidden state, and a dense core joins them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.parallel import blocks
from .._utils.typing import Array
from .leaves import Evidence, Leaves, add_counts, draw_columns
from .protocol import Statistics, normalized


class _Halves(NamedTuple):
    """A block's evidence on the two halves of the features, and the core as a matrix."""

    left: Array
    core: Array
    right: Array
    log_scale: Array


@dataclass(frozen=True, eq=False)
class Tucker:
    """``P(cells) = sum_states core[states] * prod_j leaves[j][cell_j, state_j]``.

    A feature with fewer states than the leaves have columns uses the first ones.
    """

    core: Array
    leaves: Leaves

    @property
    def rank(self) -> tuple[int, ...]:
        return self.core.shape

    @property
    def cost(self) -> int:
        return 64 * (math.isqrt(self.core.size) + sum(self.rank))

    def log_prob(self, evidence: Evidence) -> Array:
        left, core, right, log_scale = self._halves(evidence)
        return _log(np.einsum("ij,ij->i", left @ core, right)) + log_scale

    def posteriors(self, codes: Array) -> tuple[Array, Array]:
        return self._infer(codes)[:2]

    def draw_states(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        left, core, right, _ = self._halves(codes)
        if len(codes) == n:
            rows = draw_columns(left * (right @ core.T), rng.random(n))
            cells = rows * core.shape[1] + draw_columns(core[rows] * right, rng.random(n))
        else:
            cells = rng.choice(core.size, n, p=normalized(left.T * core * right).ravel())
        strides = self.core.size // np.cumprod(self.rank)
        return (cells[:, None] // strides % self.rank).astype(np.int32)

    def restrict(self, codes: Array, keep: Sequence[int]) -> "Tucker":
        left, core, right, _ = self._halves(codes[None])
        joint = normalized(left.T * core * right).reshape(self.rank)
        joint = np.moveaxis(joint, keep, range(len(keep)))
        return Tucker(joint.sum(tuple(range(len(keep), joint.ndim))), self.leaves.select(keep))

    def statistics(self, codes: Array, weights: Array) -> Statistics:
        counts, pairs = np.zeros_like(self.leaves.table), np.zeros(self.core.size)
        log_prob = np.empty(len(codes))
        for rows in blocks(len(codes), max(2**22 // self.cost, 256)):
            log_prob[rows], posteriors, left, right = self._infer(codes[rows])
            add_counts(counts, self.leaves.offsets, codes[rows], posteriors, weights[rows])
            pairs += ((left * weights[rows, None]).T @ right).ravel()
        return Statistics.of(counts, self.core * pairs.reshape(self.rank), log_prob, weights)

    def updated(self, leaves: Leaves, core_counts: Array, prior: float) -> "Tucker":
        return Tucker(normalized(core_counts + prior / core_counts.size), leaves)

    @property
    def _middle(self) -> int:
        """The number of leading features that makes the core's matrix nearest to square."""
        return int(np.searchsorted(np.cumprod(self.rank), math.sqrt(self.core.size), "right"))

    def _halves(self, evidence: Evidence) -> _Halves:
        """Form two Khatri-Rao products, so that one matrix product does the contraction."""
        table, offsets, codes = self.leaves.look_up(evidence)
        n, middle = len(codes), self._middle
        sides, log_scale = [np.ones((n, 1)), np.ones((n, 1))], np.zeros(n)
        for j, rank in enumerate(self.rank):
            leaf = table[offsets[j] + codes[:, j], :rank].astype(float)
            scale = np.maximum(np.einsum("ij->i", leaf), 1e-300)
            log_scale += np.log(scale)
            side = int(j >= middle)
            outer = np.einsum("ij,ik->ijk", sides[side], leaf / scale[:, None])
            sides[side] = outer.reshape(n, outer.shape[1] * rank)
        return _Halves(sides[0], self.core.reshape(sides[0].shape[1], -1), sides[1], log_scale)

    def _infer(self, codes: Array) -> tuple[Array, Array, Array, Array]:
        """Return log-probabilities, posteriors, and both halves scaled by 1 / P(row)."""
        left, core, right, log_scale = self._halves(codes)
        into_right = left @ core
        prob = np.einsum("ij,ij->i", into_right, right)
        right = right / np.where(prob > 0, prob, 1)[:, None]
        joints, middle = [left * (right @ core.T), into_right * right], self._middle
        posteriors = np.zeros((*codes.shape[::-1], self.leaves.n_states), np.float32)
        for j, rank in enumerate(self.rank):
            side = int(j >= middle)
            joint = joints[side].reshape(len(codes), rank, joints[side].shape[1] // rank)
            posteriors[j, :, :rank] = np.einsum("ijk->ij", joint)
            joints[side] = np.einsum("ijk->ik", joint)
        return _log(prob) + log_scale, posteriors, left, right


def _log(prob: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(prob)
