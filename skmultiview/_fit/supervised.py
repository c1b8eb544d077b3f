"""From rows with a target to a pool: search on a sample, weigh, then finish on all rows."""

from collections.abc import Callable

import numpy as np

from .._grid import Grid
from .._model.pool import TARGET, Expert, Pool
from .._table.sources import LocalSource, Part
from .._utils.parallel import thread_map
from .._utils.typing import Array
from .candidates import Trainer
from .em import EM
from .experts import ExpertSearch, Trial
from .m_step import Smoothing
from .pooling import coverage, pooled, pooling_weights
from .rows import LocalRows
from .search import Search
from .selection import Limits
from .specification import Specification
from .structures import Structures
from .survey import Survey
from .validation import Validation

LEAST_INDICATOR_NATS = 4.0  # Of information on the target. Chance gives it to one column in 400.
FINAL_PASSES = 2  # More would make an expert unlike the one that was weighed.


def solve_supervised(
    spec: Specification,
    source: LocalSource,
    survey: Survey,
    grid: Grid,
    n_indicators: int,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> Pool:
    """Fit a pool that predicts the first feature. Its first expert sees the whole table.

    The last ``n_indicators`` features say which cells are missing. They count only where that
    tells of the target.
    """
    threads, d = source.threads, len(grid.axes)
    sample = LocalRows.of(Part(survey.sample.values, survey.sample.weights), grid, 1, True)
    validation, structures = (
        Validation.of(spec, sample, survey.sample, rng),
        Structures(grid, sample),
    )
    predictors = [
        j
        for j in range(1, d)
        if j < d - n_indicators or structures.information[TARGET, j] > LEAST_INDICATOR_NATS
    ]
    smoothing = Smoothing(spec.initial_smoothing, spec.initial_smoothing)
    search = Search(
        Trainer(grid, validation, threads, tick), smoothing, spec.smoothing is None, rng
    )
    max_rank = int(Limits.of(spec, grid, float(sample.weights.sum())).ranks.max())
    trials = ExpertSearch(search, structures, max_rank).run(predictors)
    weights, shares = _weigh(trials, search.trainer, survey.sample.values)
    rows = (
        sample if survey.is_complete else LocalRows.of(source.rows, grid, survey.sample.unit, True)
    )

    def finish(trial: Trial) -> list[Expert]:
        fits, own = trial.candidate.fits, trial.design.select(rows)
        for _ in range(min(FINAL_PASSES, spec.max_iter)):
            fits = EM(trial.trainer.grid).run_pass(fits, own)
        tick()
        return trial.design.experts(fits)

    experts = [expert for folds in thread_map(finish, trials, threads) for expert in folds]
    return Pool(grid, experts, weights.repeat(validation.n_folds) / validation.n_folds, shares)


def _weigh(trials: list[Trial], trainer: Trainer, values: Array) -> tuple[Array, Array]:
    """Return the trials' weights, and their pool's coverage. ``values`` holds the sample's rows."""
    validation, marginal = trainer.validation, trainer.grid.axes[TARGET].reference
    cells = np.concatenate([rows.codes[:, TARGET] for rows in validation.held_out]) - 1
    log_ratios = np.empty((len(trials), len(cells), len(marginal)), np.float32)

    def predict(i: int) -> None:
        design, _, candidate = trials[i]
        pairs = zip(design.experts(candidate.fits), validation.held_out, strict=True)
        log_ratios[i] = np.vstack([expert.log_ratios(rows, marginal) for expert, rows in pairs])

    if len(cells):
        thread_map(predict, range(len(trials)), trainer.threads)
    weights = pooling_weights(log_ratios, marginal, cells, validation.weights)
    targets = values[validation.held_out_rows, TARGET, None]
    ranges = trainer.grid.select([TARGET]).ranges(targets, targets)
    masses = np.exp(pooled(log_ratios, marginal, weights))
    return weights, coverage(masses, ranges, validation.weights)
