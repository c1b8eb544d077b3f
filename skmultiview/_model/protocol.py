"""What every kind of probability tensor provides to the solvers and the queries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .._utils.parallel import kernel
from .._utils.typing import Array
from .leaves import Evidence, Leaves


@dataclass(frozen=True, eq=False)
class Statistics:
    """EM's sufficient statistics for some rows. Those of two blocks add up."""

    leaf_counts: Array  #: Expected rows in each cell and state, laid out as the leaves are.
    core_counts: Array  #: Expected rows in each entry of the core.
    log_likelihood: float
    weight: float

    @classmethod
    def of(cls, leaf_counts: Array, core_counts: Array, log_prob: Array, weights: Array) -> Self:
        return cls(leaf_counts, core_counts, *_weighted_sums(log_prob, weights))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.leaf_counts + other.leaf_counts,
            self.core_counts + other.core_counts,
            self.log_likelihood + other.log_likelihood,
            self.weight + other.weight,
        )

    def __mul__(self, factor: float) -> "Statistics":
        return Statistics(
            self.leaf_counts * np.float32(factor),
            self.core_counts * factor,
            self.log_likelihood * factor,
            self.weight * factor,
        )


class Tensor(Protocol):
    """A distribution over cells: a core picks a hidden state for each feature, a leaf its cell.

    Tensors are immutable, and their methods work on one block of rows in one thread.
    """

    @property
    def leaves(self) -> Leaves: ...

    @property
    def rank(self) -> int | tuple[int, ...]: ...

    @property
    def cost(self) -> int:
        """Roughly the floats that one row touches, which sizes the blocks."""

    def log_prob(self, evidence: Evidence) -> Array:
        """Return the log-probability of each row's evidence."""

    def posteriors(self, codes: Array) -> tuple[Array, Array]:
        """Return the log-probabilities, and P(state | row) with shape (d, n, states)."""

    def draw_states(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        """Draw (n, d) hidden states given n rows of codes, or n times given one row."""

    def restrict(self, codes: Array, keep: Sequence[int]) -> Self:
        """Return the distribution of the features in ``keep``, given one row of codes."""


class Trainable(Tensor, Protocol):
    """A tensor that EM can fit."""

    def statistics(self, codes: Array, weights: Array) -> Statistics:
        """Sum the expected counts over the rows: EM's E-step."""

    def updated(self, leaves: Leaves, core_counts: Array, prior: float) -> Self:
        """Return the tensor with these leaves and the core that the counts give."""


@kernel
def _weighted_sums(log_prob: Array, weights: Array) -> tuple[float, float]:
    log_likelihood, weight = 0.0, 0.0
    for r in range(len(weights)):
        # An impossible row gets a finite penalty, so that passes can still be compared.
        log_likelihood += weights[r] * (log_prob[r] if log_prob[r] > -np.inf else -1e3)
        weight += weights[r]
    return log_likelihood, weight


def normalized(masses: Array, axis: int | None = None) -> Array:
    """Scale to sum to 1 along an axis. Slices without mass stay zero."""
    totals = masses.sum(axis=axis, keepdims=True)
    return masses / (totals + (totals == 0))
