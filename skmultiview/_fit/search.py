"""The search: fits double their rank by splitting, and held-out rows choose among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from .._model import Statistics, Tensor
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate, Trainer, is_cp
from .growth import doubled, merge
from .m_step import Fit, Smoothing, m_step
from .tuning import tuned


@dataclass(frozen=True, eq=False)
class Search:
    """A path is a list of candidates, each grown from the one before."""

    trainer: Trainer
    smoothing: Smoothing
    tunes: bool
    rng: np.random.Generator
    #: The held-out scores that another member will guarantee, so that no outlier decides a race.
    floor: Array | float = -np.inf

    def start(self, tensors: Sequence[Tensor]) -> Candidate:
        fits = [Fit(tensor, Statistics.none(), self.smoothing) for tensor in tensors]
        started = self.trainer.candidate(self.trainer.train, fits)
        return self._tuned(started, wanted=not self.trainer.few_rows)

    def grow(
        self, candidate: Candidate, limits: Array, members: int, effort: float = 1
    ) -> Candidate:
        """Split toward ``limits``, at most doubling. New members branch off the old."""
        parents = islice(cycle(candidate.fits), members)
        fits = [doubled(fit, limits, self.rng) for fit in parents]
        if candidate.rank == 1:  # It is best smoothed right into the marginals; its halves are not.
            fits = [fit._replace(smoothing=self.smoothing) for fit in fits]
        # In a race, the first few ranks are only on the way.
        passing = self.trainer.few_rows and 2 * candidate.rank < C.RACE_RANK // 2
        effort = C.PASSING_EFFORT if passing else effort
        grown = self.trainer.candidate(partial(self.trainer.train, effort=effort), fits)
        return self._tuned(grown, wanted=not passing)

    def shrink(self, candidate: Candidate, rank: int, members: int) -> Candidate:
        """Merge CP components toward ``rank``, at most a quarter of them."""
        rank = max(
            rank, candidate.rank - max(candidate.rank // (4 if candidate.rank > 8 else 8), 1)
        )

        def step(fit: Fit, fold: int) -> Fit:
            return self.trainer.train(
                m_step(self.trainer.grid, *merge(fit, rank)), fold, C.MERGE_EFFORT
            )

        return self.trainer.candidate(step, candidate.fits[:members])

    def reach(self, candidate: Candidate, ranks: Array) -> Candidate:
        """Return a candidate of exactly these ranks.

        CP overshoots and merges back, which frees components stuck on the wrong cluster.
        """
        rank, members = int(ranks.max()), len(candidate.fits)
        peak = ranks * 2 + 2 if is_cp(candidate.tensor) and 1 < rank <= C.FEW_STATES else ranks
        while (candidate.ranks < peak).any():
            candidate = self.grow(candidate, peak, members)
        while candidate.rank > rank:
            candidate = self.shrink(candidate, rank, members)
        return self._tuned(candidate)

    def explore(
        self, path: list[Candidate], limits: Array, members: Callable[[int], int]
    ) -> Candidate:
        """Extend a path while that pays, and return its choice.

        A small CP rank is then sought again from above.
        """
        while self.may_gain(path, limits):
            path.append(self.grow(path[-1], limits, members(min(2 * path[-1].rank, limits.max()))))
        path = list(path)  # The caller's list keeps only the doublings, which a race carries on.
        if is_cp(path[-1].tensor) and (rank := self.choose(path).rank) <= C.FEW_STATES // 2:
            candidate = [c for c in path if c.rank <= max(2 * rank, C.FEW_STATES // 4)][-1]
            while candidate.rank >= max(self.choose(path).rank, 2):
                path.append(candidate := self.shrink(candidate, 1, members(1)))
        return self._tuned(self.choose(path))

    def may_gain(self, path: Sequence[Candidate], limits: Array) -> bool:
        """Whether to double again. A low rank gets a second try, since splits may miss at first."""
        last = path[-1]
        patience = 1 if last.rank >= C.FEW_STATES else 2
        has_room = len(last.scores) > 0 and (last.ranks < limits).any()
        return bool(has_room and last.rank <= patience * self.choose(path).rank)

    def choose(self, path: Sequence[Candidate]) -> Candidate:
        """Return the lowest rank over which the best is not accepted."""
        validation = self.trainer.validation
        best = max(path, key=lambda candidate: validation.total(candidate.scores))
        close = [
            c
            for c in path
            if validation.margin(best.scores - c.scores, max(np.log2(best.rank / c.rank), 1)) <= 0
        ]
        # Large ranks all fill the same budget of members, so among them nothing is saved.
        return min(close, key=lambda c: (min(c.rank, C.BUDGET_RANK), -validation.total(c.scores)))

    def _tuned(self, candidate: Candidate, wanted: bool = True) -> Candidate:
        if wanted and self.tunes and len(candidate.scores):
            candidate = tuned(candidate, self.trainer)
        return replace(candidate, scores=np.logaddexp(candidate.scores, self.floor))
