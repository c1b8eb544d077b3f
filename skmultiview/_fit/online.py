"""Online EM: each batch's statistics join those so far, and the model is updated from the total."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from .._grid import Extent, Grid
from .._model import BlockTree, Density, Leaves, Mixture, Statistics
from .._table import Schema
from .._table.sources import Part
from . import constants as C
from .binning import unseen_share
from .em import EM
from .m_step import Fit, Smoothing
from .rows import LocalRows
from .solver import Solution
from .survey import Totals


@dataclass(frozen=True, eq=False)
class Online:
    """What EM needs, besides the density, to carry on."""

    unit: float  #: The weight, as it is given, of one observation.
    smoothings: list[Smoothing]  #: Each member's.
    sums: list[Statistics]  #: Each member's, with sparse counts so as to stay small.

    @classmethod
    def of(cls, solution: Solution) -> "Online":
        return cls._packed(solution.unit, solution.fits)

    @classmethod
    def _packed(cls, unit: float, fits: list[Fit]) -> "Online":
        counts = (fit.statistics.leaf_counts for fit in fits)
        sparse = (csr_array(own * (own > C.NEGLIGIBLE_COUNT)) for own in counts)
        sums = [replace(f.statistics, leaf_counts=c) for f, c in zip(fits, sparse, strict=True)]
        return cls(unit, [fit.smoothing for fit in fits], sums)

    @property
    def n_observations(self) -> float:
        return self.sums[0].weight

    def absorb(
        self, density: Density, batch: Part, schema: Schema, smoothing: float, threads: int
    ) -> tuple["Online", Density]:
        """Take in a batch of rows of positive weight."""
        sums = (replace(s, leaf_counts=csr_array(s.leaf_counts).toarray()) for s in self.sums)
        fits = list(map(Fit, density.mixture.members, sums, self.smoothings))
        batch = Part(batch.values, batch.weights / self.unit)
        grid, fits = _widened(density.grid, fits, batch, schema, smoothing)
        em, lenient = EM(grid, threads), fits
        if grid.offsets[-1] > density.grid.offsets[-1] or not smoothing:
            # Every row needs some probability, or no state would take it in.
            priors = (f.smoothing._replace(prior=f.smoothing.prior or 1e-3) for f in fits)
            lenient = em.m_step(
                [f._replace(smoothing=s) for f, s in zip(fits, priors, strict=True)]
            )
        rows = LocalRows.of(batch, grid, 1, any(fit.tensor.copulas for fit in fits), threads)
        fresh = rows.statistics([fit.tensor for fit in lenient], slice(None))
        fits = em.m_step(fits, [f.statistics + new for f, new in zip(fits, fresh, strict=True)])
        mixture = Mixture(density.mixture.log_weights, tuple(fit.tensor for fit in fits))
        return self._packed(self.unit, fits), Density(grid, mixture)


def _widened(
    grid: Grid, fits: list[Fit], batch: Part, schema: Schema, smoothing: float
) -> tuple[Grid, list[Fit]]:
    """Add bins for a batch's new values and labels, and bring the marginals up to date."""
    totals, axes, inserted = Totals.of(batch), [], []
    so_far = np.split(fits[0].statistics.leaf_counts.sum(axis=1, dtype=float), grid.offsets[1:-1])
    for j, (axis, column) in enumerate(zip(grid.axes, schema.columns, strict=True)):
        extent = Extent(0, len(column.labels) - 1, True) if column.has_labels else totals.extent(j)
        axis, before, after = axis.extended(extent)
        inserted += [grid.offsets[j] + 2] * before + [grid.offsets[j + 1] - 1] * after
        known = ~np.isnan(batch.values[:, j])
        bins = axis.bins_of(batch.values[known, j])
        counts = np.bincount(bins, batch.weights[known], axis.n_bins)
        axis = axis.weighed(counts + np.pad(so_far[j][2:-1], (before, after)), smoothing)
        axes.append(replace(axis, unseen=unseen_share(column, smoothing)))
    grid = Grid(axes)

    def widen(fit: Fit) -> Fit:
        """Move a fit onto the new grid. Its next M-step makes the leaves."""
        counts = np.insert(fit.statistics.leaf_counts, inserted, 0, axis=0)
        tensor = replace(
            cast(Any, fit.tensor), leaves=Leaves(counts, grid.offsets, fit.tensor.leaves.ranks)
        )
        if isinstance(tensor, BlockTree):
            tensor = replace(tensor, is_spread=grid.is_spread)
        return Fit(tensor, replace(fit.statistics, leaf_counts=counts), fit.smoothing)

    return grid, list(map(widen, fits)) if inserted else fits
