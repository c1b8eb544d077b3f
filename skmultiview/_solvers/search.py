"""Choosing rank and smoothing by held-out likelihood, while the fits grow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._grid import Smoother, Smoothing
from .._parallel import thread_map
from .._tensors import CP, Trainable, normalized
from .._typing import Array
from .em import EM, CodedRows, Fit, batch_count
from .growth import merge, split

#: Enough held-out rows to tell settings apart. Small samples get there with several folds.
HELD_OUT = 2500
#: CP ranks up to this are refined by merging; above it one optimum is as good as another.
MERGE_LIMIT = 32
STEPS = 4
SMALL_STEPS = 14
SE = 0.5
PULL = 2.0


@dataclass(frozen=True, eq=False)
class Level:
    """A committee of fits at one rank. Member i trains without fold ``i % n_folds``."""

    fits: list[Fit]
    smoothing: Smoothing
    scores: Array  #: Each held-out row's log-probability, averaged over its fold's members.

    @property
    def ranks(self) -> Array:
        return ranks_of(self.fits[0].tensor)

    @property
    def rank(self) -> int:
        return int(self.ranks.max())


def ranks_of(tensor: Trainable) -> Array:
    return np.broadcast_to(tensor.rank, tensor.leaves.n_features)


class Search:
    """Trains committees on the folds of a sample, and compares them on what they left out."""

    def __init__(
        self,
        rows: CodedRows,
        divisible: Array,
        smoother: Smoother,
        *,
        max_folds: int,
        tune_smoothing: bool,
        rng: np.random.Generator,
        tick: Callable[[], object],
    ) -> None:
        self.smoother, self.threads, self.rng, self.tick = smoother, rows.threads, rng, tick
        self.folds = _folds(rows, divisible, max_folds, rng)
        self.weights = np.concatenate([held.weights for _, held in self.folds]).astype(float)
        self.tune_smoothing = tune_smoothing and len(self.weights) > 0

    def train(self, tensors: Sequence[Trainable], smoothing: Smoothing, effort: float = 1) -> Level:
        em = EM(self.smoother, smoothing)

        def run(member: int) -> Fit:
            rows, tensor = self.folds[member % len(self.folds)][0], tensors[member]
            n_batches, rank = batch_count(tensor, rows.size), ranks_of(tensor).max()
            # Few, overlapping components converge slowly, and their passes are cheap.
            slow = rank <= MERGE_LIMIT or not isinstance(tensor, CP)
            steps = effort * (SMALL_STEPS if slow else STEPS) * (rank > 1)
            for _ in range(max(round(steps / (1 + n_batches / 3) * 4 / 3), 1 + (rank > 1))):
                [fit] = em.run_pass([tensor], rows, n_batches)
                tensor = fit.tensor
            return fit

        fits = thread_map(run, range(len(tensors)), self._threads_for(tensors))
        self.tick()
        return self._tuned(self._scored(fits, smoothing))

    def grow(self, level: Level, ranks: Array, members: int | None = None) -> Level:
        """Split toward ``ranks``, at most doubling."""
        ranks = np.minimum(ranks, 2 * level.ranks)
        tensors = [split(fit.tensor, ranks, self.rng) for fit in level.fits[:members]]
        return self.train(tensors, level.smoothing)

    def shrink(self, level: Level, rank: int) -> Level:
        """Merge CP components toward ``rank``, at most a fifth of them."""
        rank, em = (
            max(rank, level.rank - max(level.rank // 5, 1)),
            EM(self.smoother, level.smoothing),
        )
        tensors = [em.update(fit.tensor, merge(fit, rank)).tensor for fit in level.fits]
        return self.train(tensors, level.smoothing, effort=0.5)

    def reach(self, level: Level, ranks: Array) -> Level:
        """Return a committee of exactly these ranks.

        CP overshoots and merges back, which frees components stuck on the wrong cluster.
        """
        rank = int(ranks.max())
        overshoot = isinstance(level.fits[0].tensor, CP) and 1 < rank <= MERGE_LIMIT
        peak = ranks * 2 + 2 if overshoot else ranks
        while (level.ranks < peak).any():
            level = self.grow(level, peak)
        while level.rank > rank:
            level = self.shrink(level, rank)
        return level

    def explore(self, level: Level, limits: Array, budget: int) -> Level:
        """Return the smallest committee that no other clearly beats.

        ``budget`` caps the states of all members together: the largest ranks get fewer members.
        """
        levels = [level]
        while (level.ranks < limits).any():
            members = max(budget // min(2 * level.rank, limits.max()), len(self.folds))
            levels.append(level := self.grow(level, limits, members))
            if level.rank > self._choose(levels).rank * (1 if level.rank > MERGE_LIMIT else 2):
                break
        if isinstance(level.fits[0].tensor, CP) and self._choose(levels).rank < MERGE_LIMIT:
            ceiling = max(2 * self._choose(levels).rank, 8)
            level = [candidate for candidate in levels if candidate.rank <= ceiling][-1]
            while level.rank >= max(self._choose(levels).rank, 2):
                levels.append(level := self.shrink(level, 1))
        return self._choose(levels)

    def _choose(self, levels: Sequence[Level]) -> Level:
        top = max(levels, key=self._total)
        close = [level for level in levels if not self._beats(top, level)]
        return min(close, key=lambda level: (level.rank, -self._total(level)))

    def _total(self, level: Level) -> float:
        return float(self.weights @ level.scores)

    def _beats(self, level: Level, other: Level) -> bool:
        gains = level.scores - other.scores
        total = self.weights @ gains
        variance = self.weights @ (gains - total / max(self.weights.sum(), 1e-9)) ** 2
        return bool(total > SE * np.sqrt(variance) + 5e-4 * self.weights.sum())

    def _scored(self, fits: list[Fit], smoothing: Smoothing) -> Level:
        n_folds = len(self.folds)
        parts = thread_map(
            lambda i: np.maximum(fits[i].tensor.log_prob(self.folds[i % n_folds][1].codes), -1e4),
            range(len(fits)),
            self._threads_for([fit.tensor for fit in fits]),
        )
        by_fold = [parts[fold::n_folds] for fold in range(n_folds)]
        scores = [np.logaddexp.reduce(members) - np.log(len(members)) for members in by_fold]
        return Level(fits, smoothing, np.concatenate(scores))

    def _tuned(self, level: Level) -> Level:
        """Walk the width, then the prior, uphill. A mild pull to the rule of thumb damps noise."""
        if not self.tune_smoothing:
            return level
        tensors, sums = zip(*level.fits, strict=True)

        def merit(level: Level) -> float:
            width, prior = np.log(level.smoothing)
            return self._total(level) - PULL * width**2 - 0.1 * prior**2

        for name, ratio in (("width", 1.25), ("prior", 2.5)):
            origin = level
            for step in (ratio, 1 / ratio):
                for _ in range(4):
                    moved = level.smoothing._replace(
                        **{name: getattr(level.smoothing, name) * step}
                    )
                    if moved.prior < 0.01:
                        break
                    em = EM(self.smoother, moved, self._threads_for(tensors))
                    trial = self._scored(em.update_all(tensors, sums), moved)
                    if merit(trial) <= merit(level):
                        break
                    level = trial
                if level is not origin:
                    break
        return level

    def _threads_for(self, tensors: Sequence[Trainable]) -> int:
        """Threads that run tiny kernels only queue for the GIL."""
        work = tensors[0].cost * len(self.folds[0][0].codes) + 10 * tensors[0].leaves.table.size
        return self.threads if work > 2e5 else 1


def _folds(
    rows: CodedRows, divisible: Array, max_folds: int, rng: np.random.Generator
) -> list[tuple[CodedRows, CodedRows]]:
    """Return (training, held-out) rows for each fold.

    Copies of a row stay together. Separate observations of one row are dealt out singly.
    """
    total = float(rows.weights.sum())
    if not max_folds or total < 8 or (len(rows.codes) < 8 and not divisible.any()):
        return [(replace(rows, threads=1), CodedRows(rows.codes[:0], rows.weights[:0]))]
    share = min(1 / 8 if total > 1000 else 1 / 6, 2 * HELD_OUT / total)
    n_folds = min(2 ** int(np.ceil(np.log2(max(HELD_OUT / (share * total), 1)))), max_folds, 4)
    shares = [*[share] * n_folds, 1 - share * n_folds]
    dealt = np.zeros((len(rows.codes), n_folds + 1))
    whole = rng.permutation(np.flatnonzero(~divisible))
    dealt[whole, np.searchsorted(np.cumsum(shares), (np.arange(len(whole)) + 0.5) / len(whole))] = 1
    repeats = np.ceil(rows.weights[divisible]).astype(int)
    dealt[divisible] = normalized(rng.multinomial(repeats, shares), axis=1)

    def part(fractions: Array) -> CodedRows:
        used = fractions > 0
        return CodedRows(rows.codes[used], (rows.weights * fractions)[used].astype(np.float32))

    return [(part(1 - dealt[:, fold]), part(dealt[:, fold])) for fold in range(n_folds)]
