"""The exact queries of a fitted low-rank histogram, in the user's names and types."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._model import Density
from .._table import fill
from .._utils.checks import check_levels, check_option, generator_for_rows
from .._utils.typing import Array, Table
from .base import BaseDensity


class Queries(BaseDensity):
    """Marginals, conditionals, boxes, quantiles and imputation."""

    _model: Density

    def marginal(self, features: Hashable | Sequence[Hashable]) -> Self:
        """Return the density of some features, with the others integrated out.

        Parameters
        ----------
        features : str, int or a list of them
            The features to keep, by name or position, in the order wanted.

        Returns
        -------
        LowRankHistogramDensity
            A fitted estimator over those features.
        """
        self._check_fitted()
        keep = self._schema.positions(features)
        return self._derived(
            self._model.restrict(np.full(self._model.n_features, np.nan), keep), keep
        )

    def conditional(self, given: Mapping[Hashable, Any]) -> Self:
        """Return the density of the remaining features, given the values of some.

        Parameters
        ----------
        given : dict
            A value for each of some features, by name or position. A missing value
            integrates its feature out.

        Returns
        -------
        LowRankHistogramDensity
            A fitted estimator over the other features, in their order.

        Raises
        ------
        ValueError
            If the values have probability zero.
        """
        self._check_fitted()
        if not isinstance(given, Mapping) or any(map(np.ndim, given.values())):
            raise ValueError(f"given must be a dict with one value a feature. Got {given!r}.")
        values = self._schema.rows(given)
        self._check_values(values)
        fixed = {self._schema.position(feature) for feature in given}
        keep = [j for j in range(self._model.n_features) if j not in fixed]
        if not keep:
            raise ValueError("given fixes every feature, so none remains. Use score_samples.")
        return self._derived(self._model.restrict(values[0], keep), keep)

    def cdf(self, X: Table) -> Array:
        """Return the probability that every feature is at most the row's value.

        Parameters
        ----------
        X : frame, dict or array-like of shape (n_samples, n_features)
            The upper corners. A missing value, or a feature absent from a dict, sets no limit.
            An unordered category must equal its label.

        Returns
        -------
        ndarray of shape (n_samples,)
            The joint CDF.
        """
        self._check_fitted()
        high = self._schema.rows(X)
        return self._box_mass(np.broadcast_to(np.nan, high.shape), high)

    def probability(self, low: Table, high: Table) -> Array:
        """Return the mass of boxes, ends included.

        Parameters
        ----------
        low, high : frame, dict or array-like of shape (n_boxes, n_features) or (n_features,)
            The corners; a single one serves every box. An infinite or missing value, or a
            feature absent from a dict, leaves that side open. An unordered category takes
            one label, or none. A box whose low exceeds its high is empty.

        Returns
        -------
        ndarray of shape (n_boxes,)
            The probability of each box.
        """
        self._check_fitted()
        lows, highs = self._schema.rows(low), self._schema.rows(high)
        if len(lows) != len(highs):
            if 1 not in (len(lows), len(highs)):
                raise ValueError(f"low has {len(lows)} rows, but high has {len(highs)}.")
            lows, highs = np.broadcast_arrays(lows, highs)
        return self._box_mass(lows, highs)

    def quantiles(self, X: Table, target: Hashable, q: Any) -> Array:
        """Return quantiles of one feature, given each row's other known values.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows. The target's own column is ignored, and a frame may leave it out.
        target : str or int
            The feature, by name or position.
        q : float or array-like of floats in [0, 1]
            The levels.

        Returns
        -------
        ndarray of shape (n_samples, len(q))
            Floats, or the labels of an ordered category, or datetime64 values in UTC.
        """
        self._check_fitted()
        j, levels = self._schema.position(target), check_levels(q, "q")
        column = self._schema.columns[j]
        if column.has_labels and not column.ordered:
            raise ValueError(
                f"Column {column.name!r} is an unordered category: it has no quantiles."
            )
        values = self._schema.matrix(X, optional=j)
        self._check_values(values)
        found = self._model.quantiles(values, j, levels, self._threads())
        found = np.full_like(found, np.nan) if column.ignored else found
        return (
            column.representable(found) if column.kind == "numbers" else column.from_numbers(found)
        )

    def impute(self, X: Table, method: str = "mean", random_state: Any = None) -> Table:
        """Fill the missing cells, given each row's known ones.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows. They are left unchanged.
        method : {"mean", "sample"}, default="mean"
            ``"mean"`` fills in the conditional mean, rounded where the dtype is an integer, and
            the mode for a category. ``"sample"`` makes one joint draw a row.
        random_state : int, RandomState or Generator, default=None
            The seed for ``"sample"``.

        Returns
        -------
        frame or ndarray
            A filled copy, in the kind of container that X is.
        """
        values = self._values(X)
        self._check_values(values)
        if check_option(method, "method", ("mean", "sample")) == "mean":
            filled = self._model.fill_means(values, self._threads())
        else:
            rng = generator_for_rows(random_state, values)
            filled = self._model.fill_draws(values, rng, self._threads())
        return fill(self._schema.columns, X, np.isnan(values), filled)

    def _derived(self, model: Density, keep: list[int]) -> Self:
        raise NotImplementedError

    def _box_mass(self, low: Array, high: Array) -> Array:
        if self._schema.labelled.any():
            low, high = low.astype(float), high.astype(float)
        for j in np.flatnonzero(self._schema.labelled):
            column = self._schema.columns[j]
            if column.ordered:
                if len(column.labels) in low[:, j] or len(column.labels) in high[:, j]:
                    raise ValueError(
                        f"Column {column.name!r} got a label that is not in its order."
                    )
                continue
            ends = [np.where(np.isinf(side[:, j]), np.nan, side[:, j]) for side in (low, high)]
            if (abs(ends[0] - ends[1]) > 0).any():
                raise ValueError(
                    f"Column {column.name!r} is an unordered category, so it takes one label or a "
                    "missing value, and no range."
                )
            low[:, j] = high[:, j] = np.fmax(*ends)
        return self._model.probability(low, high, self._threads())
