"""Learning the grid from a survey of the rows."""

import numpy as np

from .._grid import Axis, Grid, empty_axis, label_axis, number_axis
from .._table import Column, Schema
from .._utils.parallel import thread_map
from .specification import Specification
from .survey import Survey, Totals

#: Only sorting and searching release the GIL, and they matter only in columns this long.
_ROWS_FOR_THREADS = 20_000


def check_bounds(bounds: list[tuple[float, float]], schema: Schema, totals: Totals) -> None:
    for name, (low, high), least, most in zip(
        schema.names, bounds, totals.lows, totals.highs, strict=True
    ):
        if least < low or most > high:
            raise ValueError(
                f"Column {name!r} runs from {least:g} to {most:g}, outside its bounds "
                f"({low:g}, {high:g}). Widen the bounds or drop those rows."
            )
        if max(-least, most) > 1e300:
            raise ValueError(f"Column {name!r} has values beyond 1e300. Rescale it.")


def unseen_share(column: Column, smoothing: float) -> float:
    """Return Good and Turing's probability of a new label: the share of labels seen once."""
    if not (smoothing and column.has_labels):
        return 0.0
    if column.ordered:  # The labels are a declared list.
        return 1e-9
    rows = np.fromiter(column.counts.values(), int, len(column.counts))
    return min((np.sum(rows == 1) + 0.25) / (rows.sum() + 1), 0.9)


def learn_grid(spec: Specification, schema: Schema, survey: Survey, threads: int) -> Grid:
    check_bounds(spec.bounds, schema, survey.totals)

    def learn(j: int) -> Axis:
        column, extent = schema.columns[j], survey.totals.extent(j)
        if extent.low > extent.high and not (column.has_labels and len(column.labels)):
            return empty_axis()
        values, weights, ties = survey.sample.column(j)
        if not len(values) and not column.has_labels:  # A sparse column can escape the sample.
            values = np.unique([extent.low, extent.high])
            weights = ties = np.ones(len(values))
        if column.has_labels:
            counts = np.bincount(values.astype(int), weights, len(column.labels))
            unseen = unseen_share(column, spec.initial_smoothing)
            return label_axis(counts[: len(column.labels)], column.ordered, unseen)
        return number_axis(
            values,
            weights,
            ties,
            extent,
            n_bins=spec.bins[j],
            adaptive=spec.adaptive,
            bounds=spec.bounds[j],
            smoothing=spec.initial_smoothing,
        )

    long = len(survey.sample.values) > _ROWS_FOR_THREADS
    return Grid(thread_map(learn, range(len(schema.columns)), threads if long else 1))
