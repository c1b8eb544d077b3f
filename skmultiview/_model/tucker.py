"""The Tucker tensor: each feature has its own hidden state, and a dense core joins them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from .._grid import Positions, Ranges
from .._utils.parallel import blocks, kernel
from .._utils.typing import Array
from .copula import Copula
from .leaves import Leaves, draw_columns, log_masses, normalized
from .predictive import Histograms, Predictive
from .protocol import Posterior, Statistics


class _Halves(NamedTuple):
    """A block's evidence on the two halves of the features, and the core as a matrix."""

    left: Array
    core: Array
    right: Array
    log_scale: Array


@dataclass(frozen=True, eq=False)
class Tucker:
    """``P(cells) = sum_states core[states] * prod_j leaves[j][cell_j, state_j]``."""

    core: Array
    leaves: Leaves
    copulas: ClassVar[tuple[Copula, ...]] = ()

    @property
    def rank(self) -> tuple[int, ...]:
        return self.core.shape

    @property
    def cost(self) -> int:
        return 64 * (math.isqrt(self.core.size) + sum(self.rank))

    def log_prob(self, rows: Positions) -> Array:
        left, core, right, log_scale = self._halves(rows.codes)
        return log_masses(np.einsum("ij,ij->i", left @ core, right)) + log_scale

    def log_mass(self, boxes: Ranges) -> Array:
        leaves, codes = self.leaves.within(boxes)
        return replace(self, leaves=leaves).log_prob(Positions(codes, boxes.low.fractions))

    def posterior(self, rows: Positions) -> Posterior:
        log_prob, states = self._infer(rows.codes)[:2]
        return Posterior(
            log_prob,
            states.__getitem__,
            lambda j, chosen: Predictive((Histograms(self.leaves, j, states[j, chosen]),)),
        )

    def draw(self, given: Positions, n: int, rng: np.random.Generator, spare: Array) -> Positions:
        left, core, right, _ = self._halves(given.codes)
        if len(left) == n:
            rows = draw_columns(left * (right @ core.T), rng.random(n))
            cells = rows * core.shape[1] + draw_columns(core[rows] * right, rng.random(n))
        else:
            cells = rng.choice(core.size, n, p=normalized(left.T * core * right).ravel())
        states = cells[:, None] // (self.core.size // np.cumprod(self.rank)) % self.rank
        return self.leaves.invert(
            np.arange(self.core.ndim), states, rng.random(states.shape), spare
        )

    def restrict(self, given: Positions, keep: Sequence[int]) -> "Tucker":
        left, core, right, _ = self._halves(given.codes)
        joint = normalized(left.T * core * right).reshape(self.rank)
        joint = np.moveaxis(joint, keep, range(len(keep)))
        return Tucker(joint.sum(tuple(range(len(keep), joint.ndim))), self.leaves.select(keep))

    def reweighted(self, likelihoods: Mapping[int, Array]) -> "Tucker":
        core = self.core
        for j, own in likelihoods.items():
            core = core * own.reshape(-1, *[1] * (core.ndim - j - 1))
        return replace(self, core=core)

    def scaled(self, log_factor: float) -> "Tucker":
        return replace(self, core=self.core * math.exp(log_factor))

    def statistics(self, rows: Positions, weights: Array) -> Statistics:
        counts, pairs = np.zeros_like(self.leaves.table), np.zeros(self.core.size)
        log_prob = np.empty(len(weights))
        for part in blocks(len(weights), max(2**22 // self.cost, 256)):
            log_prob[part], posteriors, left, right = self._infer(rows.codes[part])
            _add_counts(counts, self.leaves.offsets, rows.codes[part], posteriors, weights[part])
            pairs += ((left * weights[part, None]).T @ right).ravel()
        pairs = self.core * pairs.reshape(self.rank)
        return Statistics.of(counts, pairs, np.empty((0, 0)), log_prob=log_prob, weights=weights)

    def updated(
        self, leaves: Leaves, copulas: tuple[Copula, ...], statistics: Statistics, prior: float
    ) -> "Tucker":
        return Tucker(normalized(statistics.core_counts + prior / self.core.size), leaves)

    @property
    def _middle(self) -> int:
        """The number of leading features that makes the core's matrix nearest to square."""
        return int(np.searchsorted(np.cumprod(self.rank), math.sqrt(self.core.size), "right"))

    def _halves(self, codes: Array) -> _Halves:
        """Form two Khatri-Rao products, so that one matrix product does the contraction."""
        table, offsets = self.leaves.table, self.leaves.offsets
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
        posteriors = np.zeros((*codes.shape[::-1], self.leaves.table.shape[1]), np.float32)
        for j, rank in enumerate(self.rank):
            side = int(j >= middle)
            joint = joints[side].reshape(len(codes), rank, joints[side].shape[1] // rank)
            posteriors[j, :, :rank] = np.einsum("ijk->ij", joint)
            joints[side] = np.einsum("ijk->ik", joint)
        return log_masses(prob) + log_scale, posteriors, left, right


@kernel
def _add_counts(
    counts: Array, offsets: Array, codes: Array, posteriors: Array, weights: Array
) -> None:
    """Add each row's (d, n, states) posteriors to the counts of its cells."""
    for j in range(codes.shape[1]):
        for r in range(len(codes)):
            row = offsets[j] + codes[r, j]
            for s in range(counts.shape[1]):
                counts[row, s] += weights[r] * posteriors[j, r, s]
