"""Candidates: fits of one kind and rank that train on the folds and are scored on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .._grid import Grid
from .._model import BlockTree, Tensor
from .._utils.parallel import thread_map
from .._utils.typing import Array
from . import constants as C
from .em import EM, batch_count
from .m_step import Fit
from .validation import Validation

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Candidate:
    """An equal mixture of fits. Member i trains without fold ``i % n_folds``."""

    fits: list[Fit]
    scores: Array  #: Each held-out row's log-probability under the members that left it out.

    @property
    def tensor(self) -> Tensor:
        return self.fits[0].tensor

    @property
    def ranks(self) -> Array:
        return self.tensor.leaves.ranks

    @property
    def rank(self) -> int:
        return int(self.ranks.max())

    @property
    def cost(self) -> int:
        return sum(fit.tensor.cost for fit in self.fits)


@dataclass(frozen=True, eq=False)
class Trainer:
    """Turns fits into candidates."""

    grid: Grid
    validation: Validation
    threads: int
    tick: Callable[[], object]
    few_rows: bool = False  #: Whether a fit trains on only as many rows as its rank needs.

    def map(self, function: Callable[[Fit, int], R], fits: Sequence[Fit]) -> list[R]:
        """Call ``function(fit, fold)`` for each member."""
        tensor, n_rows = fits[0].tensor, len(self.validation.training[0].codes)
        work = tensor.cost * n_rows + C.UPDATE_COST * tensor.leaves.table.size
        tasks = [(fit, i % self.validation.n_folds) for i, fit in enumerate(fits)]
        threads = self.threads if work > C.WORK_FOR_THREADS else 1
        return thread_map(lambda task: function(*task), tasks, threads)

    def candidate(self, step: Callable[[Fit, int], Fit], fits: Sequence[Fit]) -> Candidate:
        """Replace each member by ``step(fit, fold)``, and score the results."""

        def run(fit: Fit, fold: int) -> tuple[Fit, Array]:
            fit = step(fit, fold)
            return fit, self.validation.score(fit.tensor.log_prob, fold)

        results, log_probs = zip(*self.map(run, fits), strict=True)
        return Candidate(list(results), self.validation.pool(log_probs))

    def train(self, fit: Fit, fold: int, effort: float = 1) -> Fit:
        """Run a few passes of EM."""
        tensor, rows = fit.tensor, self.validation.training[fold]
        rank = tensor.leaves.ranks.max()
        if self.few_rows:  # The sample's order is random.
            share = max(C.ROWS_PER_STATE * rank, 2 * C.LEAST_BATCH) / max(rows.size, 1)
            rows = rows.take(slice(int(share * len(rows.codes)) + 1))
        # Few, overlapping states converge slowly. Many small components only go on to fit noise.
        updates: float = C.UPDATES
        if is_cp(tensor) and rank > C.FEW_STATES:
            updates /= 2
        elif not self.few_rows:
            updates *= 2
        em, n_batches = EM(self.grid), batch_count(tensor, rows.size)
        passes = max(round(4 * effort * updates / (3 + n_batches)), 2) if rank > 1 else 1
        for _ in range(passes - (rank > 1 and bool(tensor.copulas))):
            [fit] = em.run_pass([fit], rows, n_batches)
        if tensor.copulas:  # Correlations lag one update behind, and small batches blur tight ones.
            [fit] = em.run_pass([fit], rows)
        self.tick()
        return fit


def is_cp(tensor: Tensor) -> bool:
    return isinstance(tensor, BlockTree) and tensor.is_cp
