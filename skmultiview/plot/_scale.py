"""How one feature is laid out along a plot's axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from sklearn.utils.validation import check_is_fitted

from .._low_rank import LowRankHistogramDensity
from .._table import Column
from .._typing import Array

_MAX_LABELS = 30


@dataclass(frozen=True, eq=False)
class Scale:
    """A feature's bins, and the stretch of them that holds nearly all the mass."""

    column: Column
    edges: Array
    points: Array
    limits: tuple[float, float]

    @classmethod
    def of(cls, estimator: Any, feature: int) -> "Scale":
        column, model = estimator._schema.columns[feature], estimator._model
        axis, nothing = model.grid.axes[feature], np.full((1, model.n_features), np.nan)
        low, high = axis.edges[0], axis.edges[-1]
        if column.has_labels:
            high = min(high, _MAX_LABELS - 0.5)
        else:
            ends = model.quantiles(nothing, feature, np.array([0.002, 0.998]))[0]
            margin = 0.1 * np.ptp(ends) + axis.whole or np.inf
            low, high = max(low, ends[0] - margin), min(high, ends[1] + margin)
        return cls(column, axis.edges, axis.points, (low, high))

    @property
    def centers(self) -> Array:
        return self.edges[:-1] + np.diff(self.edges) / 2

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
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=column.storage.kind in "iu"))
        getattr(ax, f"set_{side}lim")(*self.place(self.limits))


def positions(estimator: Any, features: Any, most: int) -> list[int]:
    """Return the features' positions. None stands for the first few."""
    if not isinstance(estimator, LowRankHistogramDensity):
        raise TypeError(f"Plots need a LowRankHistogramDensity. Got {type(estimator).__name__}.")
    check_is_fitted(estimator)
    if features is None:
        return list(range(min(estimator.n_features_in_, most)))
    return estimator._schema.positions(features)
