"""Committees of fits, and how they compare on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._grid import Smoothing
from .._model import CP, Trainable
from .._utils.parallel import thread_map
from .._utils.typing import Array
from .em import CodedRows, Fit
from .folds import pool
from .growth import ranks_of

#: An impossible row gets this log-probability, so that committees can still be compared.
LEAST_SCORE = -1e4


@dataclass(frozen=True, eq=False)
class Level:
    """A committee of fits at one rank. Member i trains on fold ``i % n_folds``."""

    fits: list[Fit]
    smoothing: Smoothing
    scores: Array  #: Each held-out row's log-probability under the mean of its fold's members.

    @property
    def ranks(self) -> Array:
        return ranks_of(self.fits[0].tensor)

    @property
    def rank(self) -> int:
        return int(self.ranks.max())

    @property
    def is_cp(self) -> bool:
        return isinstance(self.fits[0].tensor, CP)


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores committees on the rows that their members left out."""

    folds: list[tuple[CodedRows, CodedRows]]  #: Training and held-out rows.
    threads: int

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([held.weights for _, held in self.folds], dtype=float)

    def scored(self, fits: list[Fit], smoothing: Smoothing) -> Level:
        def score(fit: Fit, codes: Array) -> Array:
            return np.maximum(fit.tensor.log_prob(codes), LEAST_SCORE)

        return Level(fits, smoothing, self.pooled(score, fits))

    def pooled(self, score: Callable[[Fit, Array], Array], fits: Sequence[Fit]) -> Array:
        """Score each member's held-out codes, and average the densities within each fold."""
        n_folds = len(self.folds)
        tasks = [(fit, self.folds[i % n_folds][1].codes) for i, fit in enumerate(fits)]
        threads = self.threads_for(fits[0].tensor)
        return pool(thread_map(lambda task: score(*task), tasks, threads), n_folds)

    def total(self, level: Level) -> float:
        return float(np.einsum("i,i", self.weights, level.scores))

    def choose(self, levels: Sequence[Level]) -> Level:
        """Return the smallest committee that the best does not clearly beat."""
        top = max(levels, key=self.total)
        close = [level for level in levels if not self._beats(top, level)]
        # Large committees all fill the same budget, so among them nothing is saved.
        return min(close, key=lambda level: (min(level.rank, 512), -self.total(level)))

    def threads_for(self, tensor: Trainable) -> int:
        """Threads that run tiny kernels only queue for the GIL."""
        work = (tensor.cost + 200) * len(self.folds[0][0].codes) + 30 * tensor.leaves.table.size
        return self.threads if work > 1e6 else 1

    def _beats(self, level: Level, other: Level) -> bool:
        """Whether the gain passes half a standard error, and is worth having."""
        total, count = self.total(level) - self.total(other), max(self.weights.sum(), 1e-9)
        variance = np.sum(self.weights * (level.scores - other.scores - total / count) ** 2)
        # The marginals have seen the held-out rows, which lends larger ranks a nat or two.
        price = 1.5 * max(np.log2(level.rank / other.rank), 0)
        return bool(total > 0.5 * np.sqrt(variance) + 5e-4 * count + price)
