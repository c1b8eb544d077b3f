"""From rows on a grid to a fitted mixture: select on a sample, then finish on all rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._grid import Grid
from .._model import Density, Mixture, log_masses
from .._table.sources import Part, Source
from .._utils.typing import Array
from . import constants as C
from .candidates import Trainer
from .em import EM, batch_count
from .growth import doubled
from .least_squares import least_squares
from .m_step import Fit, Smoothing
from .rare_labels import misfitted_labels, with_states_for
from .rows import LocalRows, Rows, encode_rows
from .search import Search
from .selection import Limits, Selection, Selector
from .specification import Specification
from .structures import Structures
from .survey import Survey
from .validation import Validation


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted model, and how it came about."""

    grid: Grid
    fits: list[Fit]
    weights: Array
    unit: float  #: The weight, as it was given, of one observation.
    n_iter: int
    converged: bool
    selection: Selection  #: The members as they were before the passes over all rows.
    validation: Validation

    @property
    def density(self) -> Density:
        return Density(self.grid, Mixture.of([fit.tensor for fit in self.fits], self.weights))

    def held_out_densities(self, values: Array) -> tuple[Array, Array]:
        """Return the held-out rows' log-densities under the model, and under independent columns.

        ``values`` holds the sample's rows.
        """
        rows, within_cells = self.grid.encode(values[self.validation.held_out_rows])
        masses = self.grid.reference[self.grid.offsets[:-1] + rows.codes]
        independent = log_masses(np.where(rows.codes, masses, 1)).sum(axis=1)
        return self.selection.held_out_scores + within_cells, independent + within_cells


def solve(
    spec: Specification,
    source: Source,
    survey: Survey,
    grid: Grid,
    rng: np.random.Generator,
    threads: int,
    tick: Callable[[], object],
) -> Solution:
    """Fit the source's rows, making every choice on the survey's sample."""
    part, unit = Part(survey.sample.values, survey.sample.weights), survey.sample.unit
    sample = LocalRows.of(part, grid, 1, spec.decomposition == "auto", threads)
    validation = Validation.of(spec, sample, survey.sample, rng)
    strength = spec.initial_smoothing
    # Without smoothing, a strong prior keeps a given rank's start out of poor optima.
    smoothing = Smoothing(strength, strength if strength or spec.ranks is None else 10.0)
    search = Search(
        Trainer(grid, validation, threads, tick), smoothing, spec.smoothing is None, rng
    )
    limits = Limits.of(spec, grid, float(part.weights.sum()))
    selection = Selector(spec, search, Structures(grid, sample)).select(limits)

    em, fits, weights = EM(grid, threads), selection.fits, selection.weights
    coupled = any(fit.tensor.copulas for fit in fits)
    rows = sample if survey.is_complete else encode_rows(source, grid, unit, coupled)
    if spec.averages and survey.sample.groups is None:
        rare = misfitted_labels(
            grid, sample, Mixture.of([f.tensor for f in fits], weights)
        )
        fits = [with_states_for(rare, fit, grid) for fit in fits]
    if spec.smoothing == 0:
        # EM never revives a zero, so no cell may start at one just because the sample missed it.
        fits = em.m_step([fit._replace(smoothing=Smoothing(0.0, 1.0)) for fit in fits])
        fits = [fit._replace(smoothing=Smoothing(0.0, 0.0)) for fit in fits]
    if spec.solver == "tensorly":
        if not isinstance(rows, LocalRows):
            raise ValueError("solver='tensorly' needs the rows in memory. Use solver='auto'.")
        # Its tolerance is on a relative error, which moves far less than nats a row do.
        sums, n_iter, converged = least_squares(fits[0].tensor, rows, spec.max_iter, spec.tol / 10)
        fits = em.m_step(fits, [sums])
    else:
        if spec.ranks is None and rows.size >= C.ENLARGING_ROWS * sample.size:
            fits, weights = _enlarged(fits, weights, Limits.of(spec, grid, rows.size).ranks, rng)
        fits, n_iter, converged = _converge(fits, spec, em, rows, tick)
    return Solution(grid, fits, weights, unit, n_iter, converged, selection, validation)


def _converge(
    fits: list[Fit], spec: Specification, em: EM, rows: Rows, tick: Callable[[], object]
) -> tuple[list[Fit], int, bool]:
    """Run EM on all rows. Return the fits, the passes, and whether those were enough."""
    n_batches, tol, previous = 1, spec.tol, -np.inf
    if spec.ranks is None:
        tensor, size, cost = fits[0].tensor, rows.size, sum(fit.tensor.cost for fit in fits)
        n_batches = batch_count(tensor, size / (C.COUPLED_BATCHES if tensor.copulas else 1))
        tol *= C.NOISE_TOLERANCE * tensor.leaves.ranks.sum() / size + size * cost / C.PASS_COST
    for n_iter in range(1, spec.max_iter + 1):
        fits = em.run_pass(fits, rows, n_batches)
        current = sum(f.statistics.log_likelihood / f.statistics.weight for f in fits) / len(fits)
        tick()
        if abs(current - previous) < tol:
            return fits, n_iter, True
        previous = current
    return fits, spec.max_iter, False


def _enlarged(
    fits: list[Fit], weights: Array, limits: Array, rng: np.random.Generator
) -> tuple[list[Fit], Array]:
    """Double the ranks of the heavier members, unless they are plainly finite.

    To keep to the budget the others go, but for the cheapest, which may be guarding the tails.
    """
    ranks, costs = fits[0].tensor.leaves.ranks, np.array([fit.tensor.cost for fit in fits])
    if ranks.max() < C.FEW_STATES // 2 or (ranks >= limits).all():
        return fits, weights
    heavy = np.arange(max(np.searchsorted(costs.cumsum(), costs.sum() / 2, "right"), 1))
    cheap = np.setdiff1d(costs.argmin(), heavy)
    enlarged = [doubled(fits[i], limits, rng) for i in heavy] + [fits[i] for i in cheap]
    return enlarged, weights[np.append(heavy, cheap)]
