"""The race between kinds of structure: each doubles its ranks for as long as it might win."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from .._grid import MISSING
from .._model import LEAST_SCORE, BlockTree
from .._utils.parallel import thread_map
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate
from .search import Search


class Kind(NamedTuple):
    n_blocks: int
    coupled: bool


@dataclass(eq=False)
class Path:
    """Candidates of one kind, each grown from the one before."""

    kind: Kind
    search: Search
    candidates: list[Candidate]
    max_rank: int
    max_cost: float  #: Of one member.

    def __post_init__(self) -> None:
        self.next_ranks = self._plan()

    def extend(self) -> None:
        n_folds = self.search.trainer.validation.n_folds
        self.candidates.append(self.search.grow(self.candidates[-1], self.next_ranks, n_folds))
        self.next_ranks = self._plan()

    def may_gain(self) -> bool:
        return self.search.may_gain(self.candidates, self.next_ranks)

    def best_total(self) -> float:
        total = self.search.trainer.validation.total
        return max(float(total(candidate.scores)) for candidate in self.candidates)

    def prospect(self) -> float:
        """Return the held-out total that it would reach, were its gains to fade only slowly."""
        before, last = self.candidates[-2:]
        gain = self.search.trainer.validation.total(last.scores - before.scores)
        room = min(self.max_rank / last.rank, 2 * self.max_cost / last.tensor.cost)
        fading = C.GAIN_DECAY ** np.arange(1, max(np.log2(room), 1) + 1)
        return self.best_total() + max(float(gain), 0) * fading.sum()

    def _plan(self) -> Array:
        """Return the next ranks: double the blocks that gained most, as far as the cost allows."""
        tree = cast(BlockTree, self.candidates[-1].tensor)
        ranks, order = tree.ranks.copy(), np.arange(len(tree.ranks))
        wanted = np.minimum(2 * ranks, self.max_rank)
        if len(ranks) > 1 and ranks.max() >= C.FEW_STATES:
            gains = self._block_gains(tree.blocks)
            order = np.argsort(-gains)[: np.sum(gains > C.LEAST_BLOCK_GAIN * max(gains.max(), 0))]
        elif _cost(tree, wanted) <= self.max_cost or ranks.max() < C.FEW_STATES:
            return wanted[tree.blocks]
        for node in order:
            trial = np.where(np.arange(len(ranks)) == node, wanted, ranks)
            ranks = trial if _cost(tree, trial) <= self.max_cost else ranks
        return ranks[tree.blocks]

    def _block_gains(self, blocks: Array) -> Array:
        """Return what the last doubling added to each block's likelihood, given the others."""
        validation = self.search.trainer.validation
        rows = validation.held_out[0].take(slice(C.BLOCK_GAIN_ROWS))
        before, last = (candidate.tensor for candidate in self.candidates[-2:])

        def gain(hidden: Array) -> float:
            rest = rows._replace(codes=np.where(hidden, MISSING, rows.codes))
            scores = np.maximum([last.log_prob(rest), before.log_prob(rest)], LEAST_SCORE)
            return float(
                np.average(scores[0] - scores[1], weights=validation.weights[: len(rest.codes)])
            )

        # With many blocks, a few groups of them stand in for the rest.
        groups = np.arange(blocks.max() + 1) % C.MAX_BLOCK_GROUPS
        without = np.array([gain(groups[blocks] == g) for g in range(groups.max() + 1)])
        return (gain(blocks < 0) - without)[groups]


def race(paths: list[Path], rival: Candidate, budget: float, threads: int) -> None:
    """Grow every path to a low rank, and then only those with a prospect of winning.

    The first is plain CP, which runs to its end: it is cheap, and its gains can grow with the rank.
    The others race among themselves, since their best is worth averaging even with a better CP.
    """

    def begin(path: Path) -> None:
        while path.may_gain() and (path is paths[0] or path.candidates[-1].rank < C.RACE_RANK):
            path.extend()

    thread_map(begin, paths, threads)
    best, spent = float(paths[0].search.trainer.validation.total(rival.scores)), 0
    while spent < C.RACE_BUDGETS * budget:
        best = max([best, *map(Path.best_total, paths[1:])])
        hopeful = [path for path in paths if path.may_gain() and path.prospect() >= best]
        if not (leaders := sorted(hopeful, key=Path.prospect)[-2:]):
            break
        thread_map(Path.extend, leaders, threads)
        spent += sum(path.candidates[-1].cost for path in leaders)


def _cost(tree: BlockTree, ranks: Array) -> int:
    """Return what a tree would cost with other ranks."""
    leaves = replace(tree.leaves, ranks=ranks[tree.blocks])
    return replace(tree, leaves=leaves, log_weights=tuple(map(np.empty, ranks))).cost
