"""Fitting batch by batch, in memory that does not grow with the stream.

A stream is fitted as a large table is: the grid, the rank and the smoothing are chosen on a
bounded sample, here its first rows, and online EM takes in the rest.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from .._grid import Extent, Grid, Smoothing
from .._model import Leaves, Statistics
from .._model.density import Model
from .._table import Schema
from .._table.sources import LocalSource, Part
from .._utils.typing import Array
from . import EM, Fit, average, members_of
from .fitting import Summary, check_bounds, sample_size
from .rows import encode_rows
from .settings import Settings

#: The warm-up is fitted afresh each time that it has grown by this factor.
_REFIT_GROWTH = 1.1
#: Counts below this many rows are not kept between batches.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class WarmUp:
    """A stream's first rows, in a buffer of fixed size."""

    buffer: Array  #: The values, then a column of weights.
    n_rows: int
    n_fitted: int  #: How many rows the last full fit saw.

    @classmethod
    def empty(cls, n_features: int) -> "WarmUp":
        return cls(np.zeros((sample_size(n_features), n_features + 1)), 0, 0)

    def plus(self, batch: Part) -> tuple["WarmUp | None", Part | None]:
        """Return the buffer unless it has overflowed, and all its rows if a full fit is due."""
        rows = np.vstack([self.buffer[: self.n_rows], np.column_stack(batch)])
        due = len(rows) >= min(_REFIT_GROWTH * self.n_fitted, len(self.buffer))
        kept = None
        if len(rows) < len(self.buffer):
            buffer = np.pad(rows, ((0, len(self.buffer) - len(rows)), (0, 0)))
            kept = WarmUp(buffer, len(rows), len(rows) if due else self.n_fitted)
        return kept, Part(rows[:, :-1], rows[:, -1]) if due else None


@dataclass(frozen=True, eq=False)
class Online:
    """What online EM needs, besides the model, to carry on."""

    smoothing: Smoothing
    unit: float  #: The weight, as it is given, of one observation.
    packed: list[Statistics]  #: Each member's sums. Their counts are sparse, to stay small.

    @classmethod
    def of(cls, smoothing: Smoothing, unit: float, fits: list[Fit]) -> "Online":
        packed = []
        for _, sums in fits:
            counts = csr_array(sums.leaf_counts * (sums.leaf_counts > _NEGLIGIBLE))
            packed.append(replace(sums, leaf_counts=counts))
        return cls(smoothing, unit, packed)

    def absorb(
        self, model: Model, source: LocalSource, settings: Settings
    ) -> tuple["Online", Model]:
        """Add a batch's statistics to those so far, and update from the total."""
        batch = source.rows.weighted()
        summary = Summary.of(batch)
        check_bounds(settings, source.schema, summary)
        members = members_of(model.tensor, len(self.packed))
        sums = [replace(s, leaf_counts=csr_array(s.leaf_counts).toarray()) for s in self.packed]
        weights = batch.weights / self.unit
        grid, sums = _widened(
            model.grid, sums, Part(batch.values, weights), summary, source.schema, settings
        )
        em, prior = EM(grid.smoother, self.smoothing, source.threads), self.smoothing.prior
        if len(grid.smoother.reference) > len(model.grid.smoother.reference) or not prior:
            # Every row needs some probability, or no component would take it in.
            lenient = replace(em, smoothing=self.smoothing._replace(prior=prior or 1e-3))
            members = [fit.tensor for fit in lenient.update_all(members, sums)]
        fresh = encode_rows(source, grid, self.unit).statistics(members, slice(None))
        sums = [old + new for old, new in zip(sums, fresh, strict=True)]
        fits = em.update_all(members, sums)
        tensor = average([fit.tensor for fit in fits])
        return Online.of(self.smoothing, self.unit, fits), Model(grid, tensor)


def _widened(
    grid: Grid,
    sums: list[Statistics],
    batch: Part,
    summary: Summary,
    schema: Schema,
    settings: Settings,
) -> tuple[Grid, list[Statistics]]:
    """Add bins for a batch's new values and labels, and bring the marginals up to date."""
    offsets, axes, inserted = grid.smoother.offsets, [], []
    so_far = Leaves(sums[0].leaf_counts, offsets).factors()
    for j, (axis, column) in enumerate(zip(grid.axes, schema.columns, strict=True)):
        extent = Extent(0, len(column.labels) - 1, True) if column.has_labels else summary.extent(j)
        axis, before, after = axis.extended(extent)
        inserted += [offsets[j] + 2] * before + [offsets[j + 1] - 1] * after
        known = ~np.isnan(batch.values[:, j])
        counts = np.bincount(
            axis.bins_of(batch.values[known, j]), batch.weights[known], axis.n_bins
        )
        counts = counts + np.pad(so_far[j][1:-1].sum(axis=1, dtype=float), (before, after))
        axes.append(axis.weighed(counts, settings.grid_smoothing))
    if inserted:
        sums = [replace(s, leaf_counts=np.insert(s.leaf_counts, inserted, 0, axis=0)) for s in sums]
    return Grid(axes), sums
