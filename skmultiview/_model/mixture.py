"""A weighted mean of tensors on one grid."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from .._grid import CODE, Positions, Ranges
from .._grid.subsets import Subset
from .._utils.typing import Array
from .leaves import draw_columns, log_masses, normalized
from .predictive import Predictive
from .protocol import Tensor
from .truncation import truncate


@dataclass(frozen=True, eq=False)
class Mixture:
    """It answers the queries of a `Tensor`. Its weights are logarithms, for conditionals' sake."""

    log_weights: Array
    members: tuple[Tensor, ...]

    @classmethod
    def of(cls, members: Sequence[Tensor], weights: Array | None = None) -> "Mixture":
        weights = np.ones(len(members)) if weights is None else weights
        return cls(log_masses(normalized(weights)), tuple(members))

    @property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    @property
    def cost(self) -> int:
        return sum(member.cost for member in self.members)

    def log_prob(self, rows: Positions) -> Array:
        return log_mixture(self.log_weights, [member.log_prob(rows) for member in self.members])

    def log_mass(self, boxes: Ranges) -> Array:
        return log_mixture(self.log_weights, [member.log_mass(boxes) for member in self.members])

    def predictor(
        self, rows: Positions
    ) -> tuple[Array, Callable[[int, Array | slice], Predictive]]:
        """Return the rows' log-probabilities, and what `Posterior.predict` is to a member."""
        posteriors = [member.posterior(rows) for member in self.members]
        log_probs = [posterior.log_prob for posterior in posteriors]
        shares = self._shares(log_probs)

        def predict(feature: int, chosen: Array | slice) -> Predictive:
            pairs = zip(posteriors, shares[:, chosen], strict=True)
            return reduce(operator.add, (p.predict(feature, chosen).weighted(s) for p, s in pairs))

        return log_mixture(self.log_weights, log_probs), predict

    def draw(self, given: Positions, n: int, rng: np.random.Generator, spare: Array) -> Positions:
        if len(self.members) == 1:
            return self.members[0].draw(given, n, rng, spare)
        shares = self._shares([member.log_prob(given) for member in self.members])
        chosen = draw_columns(
            np.broadcast_to(shares.T, (n, len(shares))).astype("f4", "C"), rng.random(n)
        )
        shape = n, given.codes.shape[1]
        drawn = Positions(np.empty(shape, CODE), np.empty(shape))
        for i, member in enumerate(self.members):
            if len(rows := np.flatnonzero(chosen == i)):
                own = given.take(rows) if len(given.codes) == n else given
                drawn.codes[rows], drawn.fractions[rows] = member.draw(own, len(rows), rng, spare)
        return drawn

    def restrict(self, given: Positions, keep: Sequence[int]) -> "Mixture":
        joint = self.log_weights + [member.log_prob(given)[0] for member in self.members]
        possible = np.flatnonzero(joint > -np.inf)
        members = tuple(self.members[i].restrict(given, keep) for i in possible)
        return Mixture(joint[possible] - np.logaddexp.reduce(joint), members)

    def truncate(self, subsets: Mapping[int, Subset]) -> tuple["Mixture", float]:
        """Condition on sets, and return the log of their mass. If it is -inf, no member is left."""
        members, masses = zip(*(truncate(member, subsets) for member in self.members), strict=True)
        joint = self.log_weights + masses
        possible, total = np.flatnonzero(joint > -np.inf), np.logaddexp.reduce(joint)
        return Mixture(joint[possible] - total, tuple(members[i] for i in possible)), total

    def _shares(self, log_probs: Sequence[Array]) -> Array:
        """Return P(member | row)."""
        joint = self.log_weights[:, None] + log_probs
        return normalized(np.exp(joint - np.maximum(joint.max(axis=0), -1e300)), axis=0)


def log_mixture(log_weights: Array, log_probs: Sequence[Array] | Array) -> Array:
    """Return the log of a weighted sum of probabilities, given with a row for each member."""
    if len(log_probs) == 1:
        return log_probs[0] + log_weights[0]
    joint = log_weights[:, None] + log_probs
    top = np.maximum(joint.max(axis=0), -1e300)
    return log_masses(np.exp(joint - top).sum(axis=0)) + top
