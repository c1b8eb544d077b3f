"""``decomposition="auto"``: the best of several kinds of structure, bagged and stacked."""

from dataclasses import dataclass, replace

import numpy as np

from .._utils.parallel import thread_map
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate
from .race import Kind, Path, race
from .search import Search
from .structures import Structures


@dataclass(frozen=True, eq=False)
class EnsembleSearch:
    """Looks for a weighted mean of candidates that is better than plain CP."""

    search: Search
    structures: Structures
    cp_rank: int  #: The largest.

    def run(self, cp: Candidate, cp_path: list[Candidate]) -> list[tuple[Candidate, float]]:
        """Return candidates with their weights, heaviest first, or none if CP is as good.

        ``cp`` is the best CP of a low rank, and ``cp_path`` the way to it.
        """
        validation, share = self.search.trainer.validation, C.MEMBER_SHARE * self._budget
        paths = [Path(Kind(1, False), self._own_search(), cp_path, self.cp_rank, self._budget)]
        for kind in self._kinds():
            search = self._own_search()
            paths.append(Path(kind, search, [self._start(kind, search)], self.cp_rank // 2, share))
        race(paths, cp, self._budget, self._threads)
        pool = [(path, candidate) for path in paths for candidate in path.candidates]
        shares, scores = validation.stack([c.scores for _, c in pool] + [cp.scores])
        plain = validation.stack([candidate.scores for candidate in (*cp_path, cp)])[1]
        if validation.margin(scores - plain, C.STEPS_FROM_CP) <= 0:
            return []
        seats = self._apportion(shares[:-1], np.array([c.tensor.cost for _, c in pool]))
        seated = [(*pair, n) for pair, n in zip(pool, seats, strict=True) if n]
        tasks = [
            (path, candidate, self._own_search(tunes=False))
            for path, candidate, n in sorted(seated, key=lambda entry: -entry[1].cost)
            for _ in range((n - 1) // validation.n_folds)
        ]
        bagged = thread_map(lambda task: self._retrace(*task), tasks, self._threads)
        return self._prune([cp, *(candidate for _, candidate, _ in seated), *bagged])

    @property
    def _budget(self) -> float:
        """The most that scoring one row may cost."""
        return C.COST_PER_FEATURE * np.clip(len(self.structures.grid.axes), *C.BUDGETED_FEATURES)

    @property
    def _threads(self) -> int:
        """The threads that run paths. With several folds, they run each path's members instead."""
        trainer = self.search.trainer
        return trainer.threads if trainer.validation.n_folds == 1 else 1

    def _kinds(self) -> list[Kind]:
        """Return CP's rivals: coupled blocks from one to many, and one feature a block."""
        d, n = len(self.structures.grid.axes), self.structures.rows.weights.sum()
        kinds = [Kind(1, True)] * int(self.structures.continuous.sum() > 1)
        if d > 2 and n >= C.ROWS_FOR_TREES:
            counts = {max(round(d * share), least) for least, share in enumerate(C.BLOCK_SHARES, 2)}
            kinds += [Kind(count, True) for count in sorted(counts) if count < d] + [Kind(d, False)]
        return [kind for kind in kinds if kind.n_blocks < n]

    def _own_search(self, tunes: bool = True) -> Search:
        """Return a search with a random stream of its own, so that threads may run the paths."""
        trainer, rng = self.search.trainer, np.random.default_rng(self.search.rng.integers(2**63))
        trainer = replace(trainer, threads=trainer.threads // self._threads, few_rows=True)
        return replace(self.search, trainer=trainer, rng=rng, tunes=self.search.tunes and tunes)

    def _start(self, kind: Kind, search: Search, noisy: bool = False) -> Candidate:
        folds = range(search.trainer.validation.n_folds)
        rngs = [search.rng if fold or noisy else None for fold in folds]
        return search.start([self.structures.block_tree(*kind, rng) for rng in rngs])

    def _retrace(self, path: Path, target: Candidate, search: Search) -> Candidate:
        """Grow a variant of a candidate afresh, with the ranks and smoothing that its path took."""
        candidate = self._start(path.kind, search, noisy=True)
        for step in path.candidates[1 : path.candidates.index(target) + 1]:
            fits = [fit._replace(smoothing=step.fits[0].smoothing) for fit in candidate.fits]
            effort = 1 if 2 * step.rank >= target.rank else C.PASSING_EFFORT
            candidate = search.grow(replace(candidate, fits=fits), step.ranks, len(fits), effort)
        return candidate

    def _apportion(self, shares: Array, costs: Array) -> Array:
        """Return how many members each candidate deserves, by Sainte-Laguë's method."""
        seats, budget = np.zeros(len(shares), int), self._budget
        for _ in range(C.MAX_MEMBERS):
            room = C.BAGGING_BUDGETS * budget - seats @ costs if seats.any() else np.inf
            merits = (costs <= room) * shares / (seats + 0.5) / (costs / budget + 1 / C.MAX_MEMBERS)
            seats[merits.argmax()] += merits.max() > C.LEAST_MERIT
        return seats

    def _prune(self, candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
        """Drop the candidate that adds least for its cost, until the rest are worth theirs.

        Each was scored as one member. The other folds' members take up what budget remains.
        """
        validation = self.search.trainer.validation
        while True:
            shares, scores = validation.stack([candidate.scores for candidate in candidates])
            costs = np.array([candidate.tensor.cost for candidate in candidates]) / self._budget
            weakest = (shares / costs).argmin()
            if not (rest := candidates[:weakest] + candidates[weakest + 1 :]):
                break
            gains = scores - validation.stack([candidate.scores for candidate in rest])[1]
            if costs.sum() <= 1 and validation.margin(gains - C.BUDGET_PRICE * costs[weakest]) > 0:
                break
            candidates = rest
        kept = [replace(c, fits=c.fits[: max(int(1 / costs.sum()), 1)]) for c in candidates]
        return sorted(zip(kept, shares, strict=True), key=lambda pair: -pair[1])
