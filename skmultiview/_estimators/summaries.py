"""What a fitted low-rank histogram says of its columns as a whole."""

from itertools import compress
from typing import Any

import numpy as np

from .._model import Density, moments
from .._table import Column, reports
from .._utils.typing import Array, Table
from .base import BaseDensity
from .comparison import Comparison, compare
from .notebook import html_table


class Summaries(BaseDensity):
    """Moments, dependence, a description of the fit, and its comparison with rows."""

    _model: Density
    validation_score_: float
    independence_score_: float

    def mean(self) -> Table:
        """Return the mean of each feature.

        A boolean's is its share of True. Other labels and ignored columns have NaN.

        Returns
        -------
        series, frame or ndarray of shape (n_features,)
            A series if the model was fitted on pandas, and one row of any other kind of frame. An
            array has dates and durations in days.
        """
        self._check_fitted()
        means = moments.moments(self._model).means
        return reports.vector(self._schema, np.where(self._has_moments(), means, np.nan))

    def correlation(self) -> Table:
        """Return Pearson's correlation of each pair of features.

        It comes from seeded draws, with a standard error of about 0.002, or more where tails are
        heavy. A feature without a `mean`, or without spread, has NaN.

        Returns
        -------
        frame or ndarray of shape (n_features, n_features)
            A frame if the model was fitted on one.
        """
        self._check_fitted()
        return self._matrix(moments.correlation(self._model, self._threads()), self._has_moments())

    def mutual_information(self) -> Table:
        """Return the mutual information of each pair of features, in nats.

        It comes from seeded draws, with each feature cut into at most 64 classes of like mass.
        The diagonal holds the entropy of those, which is the most that a feature can share.

        Returns
        -------
        frame or ndarray of shape (n_features, n_features)
            A frame if the model was fitted on one. Ignored columns have NaN.
        """
        self._check_fitted()
        found = moments.mutual_information(self._model, self._threads())
        return self._matrix(found, ~self._schema.ignored)

    def describe(self) -> Table:
        """Return a table of how each column was read, and of what the model makes of it.

        Returns
        -------
        frame
            A row for each column, with these entries. Times are in days, dates' since 1970.

            - ``kind``: numbers, labels, ordered labels, booleans, dates, durations, identifier or
              empty. The last two are ignored.
            - ``step``, ``low``, ``high``: the rounding step, or 0, and the limits that draws and
              quantiles keep to.
            - ``missing``: the share of missing cells in the fitted rows.
            - ``mean``, ``std``: those of the density.
            - ``labels``, ``mode``: the count of labels, and the likeliest as text.
            - ``grouped_with``: the columns that share its hidden state in most of the mixture.
        """
        self._check_fitted()
        return reports.table(self._schema, {"column": self._schema.names}, self._description())

    def compare(self, X: Table) -> Comparison:
        """Measure how far rows are from the density, in each column and each pair of columns.

        On held-out rows this checks the fit, and on later rows it shows drift.

        Parameters
        ----------
        X : frame, array-like of shape (n_samples, n_features) or list of dicts
            The rows. A frame may have only some features, in any order.

        Returns
        -------
        Comparison
            A table of the columns, one of the pairs, and the names of the flagged columns.
        """
        values, schema = self._partial(X), self._schema
        features = schema.features_of(X) or range(len(schema.columns))
        features = sorted(j for j in features if not schema.ignored[j])
        if not (len(values) and features):
            raise ValueError("compare needs at least one row, and one column that is modelled.")
        return compare(schema, self._model, values, features, self._threads())

    @property
    def _repr_html_(self) -> Any:
        diagram = super()._repr_html_  # It is absent unless scikit-learn's display is "diagram".
        return lambda: diagram() + self._fit_html()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._fit_html()
        return bundle

    def _fit_html(self) -> str:
        if not self.__sklearn_is_fitted__():
            return ""
        caption = "The columns, as the density has them."
        if not np.isnan(self.validation_score_):
            caption = (
                f"Held-out rows have a mean log-density of {self.validation_score_:.3f}, against "
                f"{self.independence_score_:.3f} were the columns independent."
            )
        shown = self._description()
        for j, column in enumerate(self._schema.columns):
            for name in ("low", "high", "mean") if column.time_step else ():
                finite = np.isfinite(days := shown[name][j])
                shown[name][j] = column.to_exact_time(days) if finite else None
        return html_table(caption, {"column": self._schema.names, **shown})

    def _description(self) -> dict[str, list[Any]]:
        schema, found = self._schema, moments.moments(self._model)
        lattices = [(a.lattice.step, a.lattice.low, a.lattice.high) for a in self._model.grid.axes]
        step, low, high = np.where(schema.labelled | schema.ignored, np.nan, np.transpose(lattices))
        means, deviations = np.where(self._has_moments(), found[:2], np.nan)
        groups = moments.grouped(self._model) & np.outer(~schema.ignored, ~schema.ignored)
        return {
            "kind": [_kind(column) for column in schema.columns],
            "step": step.tolist(),
            "low": low.tolist(),
            "high": high.tolist(),
            "missing": [column.missing for column in schema.columns],
            "mean": means.tolist(),
            "std": deviations.tolist(),
            "labels": [len(column.labels) for column in schema.columns],
            "mode": [
                str(column.labels[int(mode)]) if column.has_labels else None
                for column, mode in zip(schema.columns, found.modes, strict=True)
            ],
            "grouped_with": [list(compress(schema.names, own)) for own in groups],
        }

    def _has_moments(self) -> Array:
        return np.array([c.kind not in ("labels", "nothing") for c in self._schema.columns])

    def _matrix(self, numbers: Array, defined: Array) -> Table:
        return reports.matrix(self._schema, np.where(np.outer(defined, defined), numbers, np.nan))


def _kind(column: Column) -> str:
    if column.ignored:
        return "identifier" if column.identifier else "empty"
    return "ordered labels" if column.kind == "labels" and column.ordered else column.kind
