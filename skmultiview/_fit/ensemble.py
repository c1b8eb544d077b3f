"""``decomposition="auto"``: kinds of structure race, and the best are bagged and stacked."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._model import BlockTree
from .._utils.parallel import thread_map
from .._utils.simd import LANES
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate
from .search import Search
from .structures import Structures


class Kind(NamedTuple):
    n_blocks: int
    coupled: bool


@dataclass(eq=False)
class Path:
    """Candidates of one kind, each with twice the rank of the one before."""

    kind: Kind
    search: Search
    candidates: list[Candidate]
    limits: Array

    def extend(self) -> None:
        last = self.candidates[-1]
        self.candidates.append(self.search.grow(last, self.limits, len(last.fits)))

    def best_total(self) -> float:
        total = self.search.trainer.validation.total
        return max(float(total(candidate.scores)) for candidate in self.candidates)

    def prospect(self) -> float:
        """Return the held-out total that it would reach, were its gains to fade only slowly."""
        before, last = self.candidates[-2:]
        gain = self.search.trainer.validation.total(last.scores - before.scores)
        doublings = np.arange(1, np.log2(self.limits.max() / last.rank) + 1)
        return self.best_total() + max(float(gain), 0) * np.sum(C.GAIN_DECAY**doublings)


@dataclass(frozen=True, eq=False)
class EnsembleSearch:
    """Looks for a weighted mean of candidates that is better than plain CP."""

    search: Search
    structures: Structures
    cp_limits: Array

    def run(self, low_rank: Candidate) -> list[tuple[Candidate, float]]:
        """Return candidates with their weights, heaviest first, or none if CP is as good."""
        validation, paths = self.search.trainer.validation, self._race(low_rank)
        pool = [(path, candidate) for path in paths for candidate in path.candidates]
        shares, scores = validation.stack([c.scores for _, c in pool] + [low_rank.scores])
        plain = validation.stack([c.scores for c in (*paths[0].candidates, low_rank)])[1]
        if validation.margin(scores - plain, C.STEPS_FROM_CP) <= 0:
            return []
        seats = self._apportion(shares[:-1], np.array([c.cost for _, c in pool]))
        seated = [(*pair, n) for pair, n in zip(pool, seats, strict=True) if n]
        tasks = [
            (self._start(p.kind, bagged=True), p, c) for p, c, n in seated for _ in range(n - 1)
        ]
        tasks.sort(key=lambda task: -task[2].cost)
        bagged = thread_map(lambda task: _retrace(*task), tasks, self._threads)
        return self._prune([low_rank, *(candidate for _, candidate, _ in seated), *bagged])

    @property
    def _budget(self) -> float:
        """The most that scoring one row may cost."""
        return C.COST_PER_FEATURE * np.clip(len(self.cp_limits), *C.BUDGETED_FEATURES)

    @property
    def _threads(self) -> int:
        """The threads that run paths. With several folds, they run each path's members instead."""
        trainer = self.search.trainer
        return trainer.threads if trainer.validation.n_folds == 1 else 1

    def _kinds(self) -> list[Kind]:
        """Return plain CP, then coupled blocks from one to many, then one feature a block."""
        d, n = len(self.cp_limits), self.structures.rows.weights.sum()
        kinds = [Kind(1, False)] + [Kind(1, True)] * int(self.structures.continuous.sum() > 1)
        if d > 2 and n >= C.ROWS_FOR_TREES:
            counts = {max(round(d * share), least) for least, share in enumerate(C.BLOCK_SHARES, 2)}
            kinds += [Kind(count, True) for count in sorted(counts) if count < d] + [Kind(d, False)]
        return [kind for kind in kinds if kind.n_blocks < n]

    def _start(self, kind: Kind, bagged: bool = False) -> Path:
        """Begin a path, with a random stream of its own so that threads may run it."""
        trainer, rng = self.search.trainer, np.random.default_rng(self.search.rng.integers(2**63))
        trainer = replace(trainer, threads=trainer.threads // self._threads, few_rows=True)
        search = replace(
            self.search, trainer=trainer, rng=rng, tunes=self.search.tunes and not bagged
        )
        tensors = [
            self.structures.block_tree(*kind, rng if fold or bagged else None)
            for fold in range(trainer.validation.n_folds)
        ]
        return Path(kind, search, [search.start(tensors)], self._limits(tensors[0]))

    def _limits(self, start: BlockTree) -> Array:
        """Return the largest power of two at which a member keeps to its part of the budget."""
        if start.is_cp:
            return self.cp_limits
        edges, ranks = len(start.parents) - 1, 2 ** np.arange(13)
        costs = ranks * (start.cost / LANES + edges * ranks)
        allowed = (costs <= C.MEMBER_SHARE * self._budget) & (2 * ranks <= self.cp_limits.max())
        return np.full(len(self.cp_limits), ranks[allowed].max(initial=1))

    def _race(self, rival: Candidate) -> list[Path]:
        """Grow every kind to a low rank, and then only those with a prospect of winning."""
        paths, total = list(map(self._start, self._kinds())), self.search.trainer.validation.total

        def begin(path: Path) -> None:
            while path.candidates[-1].rank < C.RACE_RANK and self._may_gain(path):
                path.extend()

        thread_map(begin, paths, self._threads)
        spent = 0
        while spent < C.RACE_BUDGETS * self._budget:
            best = max(float(total(rival.scores)), *map(Path.best_total, paths))
            hopeful = [path for path in paths if self._may_gain(path) and path.prospect() >= best]
            if not (leaders := sorted(hopeful, key=Path.prospect)[-2:]):
                break
            thread_map(Path.extend, leaders, self._threads)
            spent += sum(path.candidates[-1].cost for path in leaders)
        return paths

    def _may_gain(self, path: Path) -> bool:
        return self.search.may_gain(path.candidates, path.limits)

    def _apportion(self, shares: Array, costs: Array) -> Array:
        """Return how many to keep of each candidate, by Sainte-Laguë's method within a budget."""
        seats, budget = np.zeros(len(shares), int), self._budget
        most = max(C.MAX_MEMBERS // self.search.trainer.validation.n_folds, 2)
        for _ in range(most):
            affordable = costs <= (
                C.BAGGING_BUDGETS * budget - seats @ costs if seats.any() else np.inf
            )
            merits = affordable * shares / (seats + 0.5) / (costs / budget + 1 / most)
            seats[merits.argmax()] += merits.max() > C.LEAST_MERIT
        return seats

    def _prune(self, candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
        """Drop the candidate that adds least for its cost, until the rest are worth theirs."""
        validation = self.search.trainer.validation
        while True:
            shares, scores = validation.stack([candidate.scores for candidate in candidates])
            costs = np.array([candidate.cost for candidate in candidates])
            rest = [c for i, c in enumerate(candidates) if i != (shares / costs).argmin()]
            if not rest or (
                costs.sum() <= self._budget
                and validation.margin(scores - validation.stack([c.scores for c in rest])[1]) > 0
            ):
                return sorted(zip(candidates, shares, strict=True), key=lambda pair: -pair[1])
            candidates = rest


def _retrace(new: Path, old: Path, target: Candidate) -> Candidate:
    """Grow a new path to a candidate's rank, with the smoothing that the old one found."""
    for model in old.candidates[1 : old.candidates.index(target) + 1]:
        fits = [fit._replace(smoothing=model.fits[0].smoothing) for fit in new.candidates[-1].fits]
        new.candidates = [replace(new.candidates[-1], fits=fits)]
        new.extend()
    return new.candidates[-1]
