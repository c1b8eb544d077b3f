"""How one feature is laid out along a plot's axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from sklearn.utils.validation import check_is_fitted

from .._estimators.low_rank import LowRankHistogramDensity
from .._table import Column
from .._utils.typing import Array

_MAX_LABELS = 30
#: A kernel estimate has far more bins than a plot can show.
_MAX_KERNEL_BINS = 400
#: The days since 1970 that matplotlib can label: the years 1 to 9999.
_DATE_LIMITS = (-719_162, 2_932_896.99)


@dataclass(frozen=True, eq=False)
class Scale:
    """A feature's bins, continued into its tails, and the stretch that holds nearly all mass."""

    column: Column
    edges: Array
    points: Array
    limits: tuple[float, float]

    @classmethod
    def of(cls, estimator: Any, feature: int) -> "Scale":
        column, model = estimator._schema.columns[feature], estimator._model
        axis, nothing = model.grid.axes[feature], np.full((1, model.n_features), np.nan)
        if column.has_labels:
            return cls(
                column, axis.edges, axis.points, (-0.5, min(axis.edges[-1], _MAX_LABELS - 0.5))
            )
        ends = model.quantiles(nothing, feature, np.array([0.002, 0.998]))[0]
        # A heavy tail's own quantile would leave the rows little of the panel.
        bulk = model.quantiles(nothing, feature, np.array([0.02, 0.98]))[0]
        first, last = np.clip(ends, min(axis.edges[0], bulk[0]), max(axis.edges[-1], bulk[1]))
        margin = 0.12 * (last - first) + axis.whole or np.ptp(axis.edges)
        # Cells in the tails let curves run out and contours close.
        reach = margin + max(axis.edges[0] - first, last - axis.edges[-1], 0)
        steps = np.linspace(0, reach, 41)[1:]
        steps = np.unique(np.ceil(steps)) if axis.whole else steps
        edges, points = axis.edges, axis.points
        if estimator.bandwidth_ is not None:
            edges = np.append(edges[: -1 : axis.n_bins // _MAX_KERNEL_BINS + 1], edges[-1])
            points = points[: len(edges) - 1]
        edges = np.concatenate([edges[0] - steps[::-1], edges, edges[-1] + steps])
        points = np.pad(points, len(steps), constant_values=np.nan)
        limits = first - margin, last + margin
        if column.kind == "dates":
            limits = tuple(np.clip(limits, *_DATE_LIMITS))
        return cls(column, edges, points, limits)

    @property
    def centers(self) -> Array:
        return self.edges[:-1] + np.diff(self.edges) / 2

    @property
    def is_coarse(self) -> bool:
        """Whether its bins are labels or few enough to show as cells, not under contours."""
        return self.column.has_labels or np.diff(self.edges).min() > np.ptp(self.limits) / 25

    def place(self, values: Any) -> Array:
        """Return the plot's coordinates of the model's values."""
        epoch = dates.date2num(np.datetime64("1970-01-01")) if self.column.kind == "dates" else 0
        return np.add(values, epoch)

    def dress(self, ax: Any, side: str) -> None:
        """Give the x or y axis its limits, ticks and name. Names are never read as maths."""
        axis, column = getattr(ax, f"{side}axis"), self.column
        name = column.name if isinstance(column.name, str) else f"feature {column.name}"
        axis.set_label_text(name + " (days)" * (column.kind == "durations"), parse_math=False)
        if column.has_labels:
            labels = [str(label) for label in column.labels[:_MAX_LABELS]]
            slanted = side == "x" and sum(map(len, labels)) > 16
            style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            axis.set_ticks(range(len(labels)), labels, parse_math=False, **style)
        elif column.kind == "dates":
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(
                ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=column.storage.kind in "iu")
            )
        getattr(ax, f"set_{side}lim")(*self.place(self.limits))


def positions(estimator: Any, features: Any, most: int) -> list[int]:
    """Return the features' positions. None stands for the first few that are modelled."""
    if not isinstance(estimator, LowRankHistogramDensity):
        raise TypeError(f"Plots need a LowRankHistogramDensity. Got {type(estimator).__name__}.")
    check_is_fitted(estimator)
    schema = estimator._schema
    if features is None:
        return np.flatnonzero(~schema.ignored)[:most].tolist()
    chosen = schema.positions(features)
    for j in chosen:
        if schema.ignored[j]:
            raise ValueError(
                f"Column {schema.names[j]!r} is an identifier or is empty, so it has no density."
            )
    return chosen
