"""The supervised search: which features, structures and ranks predict the target best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._grid import Positions
from .._model import BlockTree, Mixture, Tensor
from .._model.pool import TARGET, Expert, without
from .._utils.parallel import thread_map
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate, Trainer
from .m_step import Fit
from .rows import LocalRows
from .search import Search
from .structures import Structures

KEPT_SHARE = 2 / 3  # Of the predictors, in each round of elimination.
MOST_TESTED = 48  # Testing each predictor costs their number squared. More go by information.
PREDICTORS_PER_BLOCK = 3
CORE_PREDICTORS, FURTHER_PAIRS = 2, 4  # Pairs that join the best predictors, an expert each.
BAGGED_FITS = 4  # Of the best expert, folds included.
MAX_PLAIN_RANK, MAX_COUPLED_RANK, MAX_TREE_RANK = 512, 128, 64  # They take about equally long.
ROWS_PER_STATE = 8  # Fewer cannot tell how the target depends on the rest.


class Design(NamedTuple):
    """What an expert sees, and how it is built."""

    predictors: list[int]
    coupled: bool
    n_blocks: int = 1

    @property
    def features(self) -> list[int]:
        return [TARGET, *self.predictors]

    def select(self, rows: LocalRows) -> LocalRows:
        codes, fractions = (part.take(self.features, 1) for part in (rows.codes, rows.fractions))
        return LocalRows(codes, fractions, rows.weights)

    def experts(self, fits: Sequence[Fit]) -> list[Expert]:
        return [Expert(self.features, Mixture.of([fit.tensor])) for fit in fits]


class Trial(NamedTuple):
    design: Design
    trainer: Trainer  #: On the design's features alone.
    candidate: Candidate

    @property
    def total(self) -> float:
        return float(self.trainer.validation.total(self.candidate.scores))


@dataclass(frozen=True, eq=False)
class ExpertSearch:
    """Recursive feature elimination. A joint fit spends its states on whatever it is given."""

    search: Search
    structures: Structures
    max_rank: int

    def run(self, predictors: list[int]) -> list[Trial]:
        """Return experts on ever fewer predictors, the best on all of them first."""
        designs = self._designs(predictors)
        if (n_blocks := len(predictors) // PREDICTORS_PER_BLOCK) > 1:
            designs.append(Design(predictors, True, n_blocks))
        trials = latest = self._trials(designs)
        if not len(self.search.trainer.validation.weights):
            return trials
        ranked: list[int] = []
        while len(predictors) > 1:
            ranked = self._weakest(latest[0])[::-1] + ranked
            predictors = [j for j in predictors if j not in ranked]
            latest = self._trials(self._designs(predictors))
            trials = trials + latest
        best = max(trials, key=lambda trial: trial.total).design
        return trials + self._trials(self._variants(best, predictors + ranked))

    def _designs(self, predictors: list[int]) -> list[Design]:
        may_couple = self.structures.continuous[[TARGET, *predictors]].sum() > 1
        return [Design(predictors, True)] * int(may_couple) + [Design(predictors, False)]

    def _variants(self, best: Design, ranked: list[int]) -> list[Design]:
        """Return further starts of the best design, and small ones for effects that add up."""
        core, rest = ranked[:CORE_PREDICTORS], ranked[CORE_PREDICTORS:][: 2 * FURTHER_PAIRS]
        small = [Design(core + rest[i : i + 2], best.coupled) for i in range(0, len(rest), 2)]
        return [best] * (BAGGED_FITS // self.search.trainer.validation.n_folds - 1) + small

    def _trials(self, designs: Sequence[Design]) -> list[Trial]:
        """Fit the designs, and return the best first."""
        trainer = self.search.trainer
        threads = trainer.threads if trainer.validation.n_folds == 1 else 1  # Or else the folds do.
        tasks = [(design, int(self.search.rng.integers(2**63))) for design in designs]
        trials = thread_map(
            lambda task: self._trial(*task, trainer.threads // threads), tasks, threads
        )
        return sorted(trials, key=lambda trial: -trial.total)

    def _trial(self, design: Design, seed: int, threads: int) -> Trial:
        """Double the rank for as long as the target may gain."""
        whole, rng = self.search.trainer, np.random.default_rng(seed)
        grid, rows = whole.grid.select(design.features), design.select(whole.validation.rows)
        validation = replace(whole.validation, rows=rows, target=TARGET)
        trainer = replace(whole, grid=grid, validation=validation, threads=threads, few_rows=True)
        search, structures = replace(self.search, trainer=trainer, rng=rng), Structures(grid, rows)
        if grid.labelled[TARGET] and design.n_blocks == 1:
            starts = [structures.by_label(design.coupled)] * validation.n_folds
        else:
            starts = [
                structures.block_tree(design.n_blocks, design.coupled, rng)
                for _ in range(validation.n_folds)
            ]
        path, limits = [search.start(starts)], np.full(len(grid.axes), self._limit(starts[0]))
        while path[-1].rank < min(C.RACE_RANK, limits[0]) or search.may_gain(path, limits):
            path.append(search.grow(path[-1], limits, validation.n_folds))
        return Trial(design, trainer, max(path, key=lambda c: validation.total(c.scores)))

    def _limit(self, start: BlockTree) -> int:
        if not len(self.search.trainer.validation.weights):
            return 1
        most = MAX_COUPLED_RANK if start.copulas else MAX_PLAIN_RANK
        most = MAX_TREE_RANK if len(start.parents) > 1 else most
        return int(min(most, self.max_rank, self.structures.rows.weights.sum() / ROWS_PER_STATE))

    def _weakest(self, trial: Trial) -> list[int]:
        """Return the predictors to drop from an expert, the weakest first."""
        predictors = np.array(trial.design.predictors)
        if len(predictors) > MOST_TESTED:
            order = self.structures.information[TARGET, predictors].argsort(kind="stable")
            return predictors[order[: -max(len(order) // 3, MOST_TESTED)]].tolist()
        count = len(predictors) - int(KEPT_SHARE * len(predictors))
        return predictors[
            _least_needed(partial(_total_without, trial), len(predictors), count)
        ].tolist()


def _total_without(trial: Trial, hidden: list[int]) -> float:
    """Return an expert's held-out total with some of its predictors integrated out."""
    validation = trial.trainer.validation

    def log_prob(tensor: Tensor, rows: Positions) -> Array:
        return tensor.log_prob(without(rows, [1 + i for i in hidden]))

    scores = trial.trainer.map(
        lambda fit, fold: validation.score(partial(log_prob, fit.tensor), fold),
        trial.candidate.fits,
    )
    return float(validation.total(validation.pool(scores)))


def _least_needed(total_without: Callable[[list[int]], float], n: int, count: int) -> list[int]:
    """Drop one at a time, so that of two redundant predictors one stays.

    Dropping one mostly makes the others more needed, so only the next one's loss is refreshed.
    """
    dropped: list[int] = []
    total, losses, fresh = total_without([]), np.full(n, -np.inf), np.zeros(n, bool)
    while len(dropped) < count:
        if fresh[i := int(losses.argmin())]:
            dropped.append(i)
            total, losses[i], fresh[:] = total - losses[i], np.inf, False
        else:
            losses[i], fresh[i] = total - total_without([*dropped, i]), True
    return dropped
