"""What a member of the mixture provides to the queries and to EM."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._grid import Positions, Ranges
from .._utils.typing import Array
from .copula import Copula
from .leaves import Leaves
from .predictive import Predictive

#: An impossible row counts with this log-probability, so that fits can still be compared.
LEAST_SCORE = -1e4


@dataclass(frozen=True, eq=False)
class Statistics:
    """EM's sufficient statistics for some rows. Those of two blocks add up."""

    leaf_counts: Array  #: Expected rows in each cell and state, laid out as the leaves are.
    core_counts: Array  #: Expected rows in each entry of the core.
    moments: Array  #: Sums of products of normal scores, for each coupled pair and state.
    log_likelihood: float
    weight: float

    @classmethod
    def of(cls, *counts: Array, log_prob: Array, weights: Array) -> "Statistics":
        total = np.einsum("i,i", np.maximum(log_prob, LEAST_SCORE), weights)
        return cls(counts[0], counts[1], counts[2], float(total), float(weights.sum(dtype=float)))

    @classmethod
    def none(cls) -> "Statistics":
        """Stand in for the statistics of a tensor that has seen no rows yet."""
        return cls(np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0)), 0, 0)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*map(operator.add, vars(self).values(), vars(other).values()))

    def __mul__(self, factor: float) -> "Statistics":
        return Statistics(*(part * float(factor) for part in vars(self).values()))


class Posterior(NamedTuple):
    """What some rows tell of the hidden states."""

    log_prob: Array
    #: ``states(feature)`` gives the (rows, padded states) probabilities of a feature's state.
    states: Callable[[int], Array]
    #: ``predict(feature, rows)`` gives the distribution of a feature that those rows lack.
    predict: Callable[[int, Array | slice], Predictive]


class Tensor(Protocol):
    """A core picks a hidden state for each feature, and the state's leaves pick a position.

    Tensors are immutable, and their methods work on one block of rows in one thread. Their
    probabilities are those of cells, times a density within the cells where a copula acts.
    """

    @property
    def leaves(self) -> Leaves: ...

    @property
    def copulas(self) -> tuple[Copula, ...]: ...

    @property
    def cost(self) -> int:
        """Roughly the floats that one row touches, which sizes blocks of rows and budgets."""

    def log_prob(self, rows: Positions) -> Array:
        """Return the log-probability of each row's known values."""

    def log_mass(self, boxes: Ranges) -> Array:
        """Return the log-probability of each box."""

    def posterior(self, rows: Positions) -> Posterior: ...

    def draw(self, given: Positions, n: int, rng: np.random.Generator, spare: Array) -> Positions:
        """Draw once for each of n rows, or n times given no value, outside the ``spare`` cells."""

    def restrict(self, given: Positions, keep: Sequence[int]) -> Self:
        """Return the distribution of the features in ``keep``, given one row."""

    def reweighted(self, likelihoods: Mapping[int, Array]) -> Self:
        """Multiply the core by a likelihood for each state of some features."""

    def scaled(self, log_factor: float) -> Self:
        """Multiply the core by a constant."""

    def statistics(self, rows: Positions, weights: Array) -> Statistics:
        """Sum the expected counts over the rows: EM's E-step."""

    def updated(
        self, leaves: Leaves, copulas: tuple[Copula, ...], statistics: Statistics, prior: float
    ) -> Self:
        """Return the tensor with these leaves and copulas, and the core that the counts give."""
