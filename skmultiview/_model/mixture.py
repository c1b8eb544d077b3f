"""A weighted mean of tensors on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.typing import Array
from .leaves import Evidence, Leaves, draw_columns
from .protocol import Tensor, normalized


@dataclass(frozen=True, eq=False)
class Mixture:
    """Its hidden states are those of all its members, side by side."""

    weights: Array
    members: tuple[Tensor, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.weights, self.members)  # Leave the cached leaves behind.

    @cached_property
    def leaves(self) -> Leaves:
        table = np.hstack([member.leaves.table for member in self.members])
        return Leaves(table, self.members[0].leaves.offsets)

    @property
    def rank(self) -> int | tuple[int, ...]:
        return self.members[0].rank

    @property
    def cost(self) -> int:
        return sum(member.cost for member in self.members)

    def log_prob(self, evidence: Evidence) -> Array:
        return self._shares([member.log_prob(evidence) for member in self.members])[0]

    def posteriors(self, codes: Array) -> tuple[Array, Array]:
        log_probs, parts = zip(*(member.posteriors(codes) for member in self.members), strict=True)
        log_prob, shares = self._shares(log_probs)
        scaled = [p * s[:, None] for p, s in zip(parts, shares.astype(np.float32), strict=True)]
        return log_prob, np.concatenate(scaled, axis=2)

    def draw_states(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        _, shares = self._shares([member.log_prob(codes) for member in self.members])
        shares = np.broadcast_to(shares.T, (n, len(self.members))).copy()
        chosen = draw_columns(shares, rng.random(n))
        states, first = np.empty((n, codes.shape[1]), np.int32), 0
        for i, member in enumerate(self.members):
            if len(rows := np.flatnonzero(chosen == i)):
                given = codes[rows] if len(codes) == n else codes
                states[rows] = first + member.draw_states(given, len(rows), rng)
            first += member.leaves.n_states
        return states

    def restrict(self, codes: Array, keep: Sequence[int]) -> "Mixture":
        _, shares = self._shares([member.log_prob(codes[None]) for member in self.members])
        return Mixture(shares[:, 0], tuple(m.restrict(codes, keep) for m in self.members))

    def _shares(self, log_probs: Sequence[Array]) -> tuple[Array, Array]:
        """Return the mixture's log-probabilities, and P(member | row)."""
        stacked = np.array(log_probs)
        top = np.maximum(stacked.max(axis=0), -1e300)
        masses = self.weights[:, None] * np.exp(stacked - top)
        with np.errstate(divide="ignore"):
            return np.log(masses.sum(axis=0)) + top, normalized(masses, axis=0)
