"""Choosing rank and smoothing by held-out likelihood, while the fits grow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._grid import Smoother, Smoothing
from .._parallel import thread_map
from .._tensors import CP, Trainable
from .._typing import Array
from .em import EM, CodedRows, Fit, batch_count
from .folds import pool
from .growth import merge, ranks_of, split

#: CP ranks up to this are refined by merging; above it one optimum is as good as another.
_MERGE_LIMIT = 32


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


@dataclass(eq=False)
class Search:
    """Trains committees on the folds of a sample, and compares them on what they left out."""

    folds: list[tuple[CodedRows, CodedRows]]  #: Training and held-out rows.
    smoother: Smoother
    tune_smoothing: bool
    rng: np.random.Generator
    threads: int
    tick: Callable[[], object]

    def __post_init__(self) -> None:
        self._weights = np.concatenate([held.weights for _, held in self.folds], dtype=float)

    def train(self, tensors: Sequence[Trainable], smoothing: Smoothing, effort: float = 1) -> Level:
        """Run a few passes on each member."""
        em, rank = EM(self.smoother, smoothing), ranks_of(tensors[0]).max()
        # Few, overlapping states converge slowly. Many small components only go on to fit noise.
        steps = effort * (4 if rank > _MERGE_LIMIT and isinstance(tensors[0], CP) else 14)

        def run(member: int) -> Fit:
            rows, tensor = self.folds[member % len(self.folds)][0], tensors[member]
            n_batches = batch_count(tensor, rows.size)
            for _ in range(max(round(4 * steps / (3 + n_batches)), 2) if rank > 1 else 1):
                [fit] = em.run_pass([tensor], rows, n_batches)
                tensor = fit.tensor
            return fit

        level = self._scored(
            thread_map(run, range(len(tensors)), self._threads(tensors)), smoothing
        )
        self.tick()
        return level

    def reach(self, level: Level, ranks: Array) -> Level:
        """Return a committee of exactly these ranks.

        CP overshoots and merges back, which frees components stuck on the wrong cluster.
        """
        rank, members = int(ranks.max()), len(level.fits)
        peak = ranks * 2 + 2 if level.is_cp and 1 < rank <= _MERGE_LIMIT else ranks
        while (level.ranks < peak).any():
            level = self._grow(level, peak, members)
        while level.rank > rank:
            level = self._shrink(level, rank, members)
        return self.tuned(level)

    def explore(
        self, starts: Sequence[Level], limits: Array, members: Callable[[int], int]
    ) -> Level:
        """Return the smallest committee that no other clearly beats.

        From the last start, ranks double until that stops paying. A small CP rank is then
        sought again from above.
        """
        levels, level = list(starts), starts[-1]
        while (level.ranks < limits).any():
            size = members(min(2 * level.rank, limits.max()))
            levels.append(level := self._grow(level, limits, size))
            if level.rank > self._choose(levels).rank * (1 if level.rank >= _MERGE_LIMIT else 2):
                break
        if level.is_cp and self._choose(levels).rank < _MERGE_LIMIT // 2:
            ceiling = max(2 * self._choose(levels).rank, 8)
            level = [candidate for candidate in levels if candidate.rank <= ceiling][-1]
            while level.rank >= max(self._choose(levels).rank, 2):
                levels.append(level := self._shrink(level, 1, members(1)))
        return self.tuned(self._choose(levels))

    def _grow(self, level: Level, ranks: Array, members: int) -> Level:
        """Split toward ``ranks``, at most doubling. New members branch off the old."""
        ranks, fits = np.minimum(ranks, 2 * level.ranks), level.fits
        tensors = [split(fits[i % len(fits)].tensor, ranks, self.rng) for i in range(members)]
        # Rank 1 is best when smoothed right into the marginals, which would stifle its halves.
        afresh = self.tune_smoothing and level.rank == 1
        return self.tuned(self.train(tensors, Smoothing(1.0, 1.0) if afresh else level.smoothing))

    def _shrink(self, level: Level, rank: int, members: int) -> Level:
        """Merge CP components toward ``rank``, at most a quarter of them."""
        rank = max(rank, level.rank - max(level.rank // (4 if level.rank > 8 else 8), 1))
        em = EM(self.smoother, level.smoothing)
        tensors = [em.update(fit.tensor, merge(fit, rank)).tensor for fit in level.fits[:members]]
        return self.train(tensors, level.smoothing, effort=0.4)

    def _choose(self, levels: Sequence[Level]) -> Level:
        top = max(levels, key=self._total)
        close = [level for level in levels if not self._beats(top, level)]
        # Large committees all fill the same budget, so among them nothing is saved.
        return min(close, key=lambda level: (min(level.rank, 512), -self._total(level)))

    def _total(self, level: Level) -> float:
        return float(np.einsum("i,i", self._weights, level.scores))

    def _beats(self, level: Level, other: Level) -> bool:
        """Whether the gain passes half a standard error, and is worth having."""
        total, count = self._total(level) - self._total(other), max(self._weights.sum(), 1e-9)
        variance = np.sum(self._weights * (level.scores - other.scores - total / count) ** 2)
        # The marginals have seen the held-out rows, which lends larger ranks a nat or two.
        price = 1.5 * max(np.log2(level.rank / other.rank), 0)
        return bool(total > 0.5 * np.sqrt(variance) + 5e-4 * count + price)

    def _scored(self, fits: list[Fit], smoothing: Smoothing) -> Level:
        n_folds, tensors = len(self.folds), [fit.tensor for fit in fits]

        def score(member: int) -> Array:
            return np.maximum(tensors[member].log_prob(self.folds[member % n_folds][1].codes), -1e4)

        parts = thread_map(score, range(len(fits)), self._threads(tensors))
        return Level(fits, smoothing, pool(parts, n_folds))

    def tuned(self, level: Level) -> Level:
        """Walk the width, then the prior, uphill. A mild pull to the rule of thumb damps noise."""
        if not (self.tune_smoothing and len(self._weights)):
            return level
        tensors, sums = zip(*level.fits, strict=True)

        def merit(level: Level) -> float:
            width, prior = np.log(level.smoothing)
            return self._total(level) - 2 * width**2 - 0.1 * prior**2

        def walk(level: Level, step: Array) -> Level:
            for _ in range(4):
                moved = Smoothing(*(step * level.smoothing).tolist())
                if moved.prior < 0.01:  # Some prior must remain, for rows unlike any seen.
                    break
                em = EM(self.smoother, moved, self._threads(tensors))
                trial = self._scored(em.update_all(tensors, sums), moved)
                if merit(trial) <= merit(level):
                    break
                level = trial
            return level

        for step in np.array([[1.25, 1], [1, 2.5]]):
            walked = walk(level, step)
            level = walk(level, 1 / step) if walked is level else walked
        return level

    def _threads(self, tensors: Sequence[Trainable]) -> int:
        """Threads that run tiny kernels only queue for the GIL."""
        work = (tensors[0].cost + 200) * len(self.folds[0][0].codes) + 30 * tensors[
            0
        ].leaves.table.size
        return self.threads if work > 1e6 else 1
