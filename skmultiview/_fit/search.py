"""Choosing the rank by held-out likelihood, while the fits grow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._grid import Smoother, Smoothing
from .._model import CP, Trainable
from .._utils.parallel import thread_map
from .._utils.typing import Array
from .em import EM, Fit, batch_count
from .growth import merge, ranks_of, split
from .levels import Judge, Level
from .tuning import Tuner

#: CP ranks up to this are refined by merging; above it one optimum is as good as another.
_MERGE_LIMIT = 32


@dataclass(frozen=True, eq=False)
class Search:
    """Trains committees on the folds of a sample, and compares them on what they left out."""

    judge: Judge
    smoother: Smoother
    tune_smoothing: bool
    rng: np.random.Generator
    tick: Callable[[], object]

    def train(self, tensors: Sequence[Trainable], smoothing: Smoothing, effort: float = 1) -> Level:
        """Run a few passes on each member."""
        em, rank = EM(self.smoother, smoothing), ranks_of(tensors[0]).max()
        # Few, overlapping states converge slowly. Many small components only go on to fit noise.
        steps = effort * (4 if rank > _MERGE_LIMIT and isinstance(tensors[0], CP) else 14)

        def run(member: int) -> Fit:
            rows, tensor = self.judge.folds[member % len(self.judge.folds)][0], tensors[member]
            n_batches = batch_count(tensor, rows.size)
            for _ in range(max(round(4 * steps / (3 + n_batches)), 2) if rank > 1 else 1):
                [fit] = em.run_pass([tensor], rows, n_batches)
                tensor = fit.tensor
            return fit

        fits = thread_map(run, range(len(tensors)), self.judge.threads_for(tensors[0]))
        self.tick()
        return self.judge.scored(fits, smoothing)

    def tuned(self, level: Level) -> Level:
        """Return the committee under its best smoothing, if that is ours to choose."""
        if self.tune_smoothing and len(self.judge.weights):
            return Tuner(self.smoother, self.judge)(level)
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
            if level.rank > self.judge.choose(levels).rank * (
                1 if level.rank >= _MERGE_LIMIT else 2
            ):
                break
        if level.is_cp and (chosen := self.judge.choose(levels).rank) <= _MERGE_LIMIT // 2:
            ceiling = max(2 * chosen, 8)
            level = [candidate for candidate in levels if candidate.rank <= ceiling][-1]
            while level.rank >= max(self.judge.choose(levels).rank, 2):
                levels.append(level := self._shrink(level, 1, members(1)))
        return self.tuned(self.judge.choose(levels))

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
