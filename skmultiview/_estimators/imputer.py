"""Imputation from a joint density."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from .._table import is_frame
from .._table.sources import LocalSource
from .._utils.checks import check_option
from .._utils.typing import Array, Table
from .wrapper import DensityJob, incomplete_features


class DensityImputer(OneToOneFeatureMixin, TransformerMixin, DensityJob):
    """Fill missing cells from their distribution given the rest of the row.

    A frame comes back as a frame with its dtypes, and an array as an array, unless
    ``set_output`` asks otherwise.

    Parameters
    ----------
    estimator : LowRankHistogramDensity, default=None
        The density. None is ``LowRankHistogramDensity()``. One that is
        fitted and wrapped in a ``FrozenEstimator`` is used as it is.
    method : {"mean", "sample"}, default="mean"
        The conditional mean (the mode for a category), or one joint draw a row.
    random_state : int, RandomState or Generator, default=None
        The seed for ``"sample"``. An integer is mixed with the rows' values, so the same call
        repeats, and calls on different rows draw independently.
    add_indicator : bool, default=False
        Whether to append a column ``missingindicator_<name>`` for each feature that had missing
        cells in `fit`, as ``SimpleImputer`` does. In a frame these hold booleans.

    Attributes
    ----------
    estimator_ : LowRankHistogramDensity
        The fitted density.
    indicator_features_ : ndarray of int
        The positions of the features that get an indicator. A column that the density ignores,
        such as an identifier, gets none.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmultiview import DensityImputer
    >>> imputer = DensityImputer().fit(load_iris().data)
    >>> round(imputer.transform([[5, 3.4, 1.5, None]])[0, 3])
    0
    """

    _reuses_frozen = True
    indicator_features_: Array

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "mean",
        random_state: Any = None,
        add_indicator: bool = False,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.random_state = random_state
        self.add_indicator = add_indicator

    def fit(self, X: Table, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the density to rows that may themselves be incomplete.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        DensityImputer
            The estimator itself.
        """
        check_option(self.method, "method", ("mean", "sample"))
        if not isinstance(self.add_indicator, bool | np.bool_):
            raise ValueError(f"add_indicator must be True or False. Got {self.add_indicator!r}.")
        density = self._density()
        if isinstance(self.estimator, FrozenEstimator):
            density._check_fitted()
            source = LocalSource.conforming(X, sample_weight, density._schema, density._threads())
        else:
            source = self._read(density, X, sample_weight)
            density._fit(source)
        indicated = incomplete_features(source) if self.add_indicator else np.empty(0, int)
        self._commit(density._schema, estimator_=density, indicator_features_=indicated)
        return self

    def transform(self, X: Table) -> Table:
        """Return a copy of X with its missing cells filled, and any indicators appended."""
        self._check_fitted()
        self._schema.refuse_partial(X)
        filled = self.estimator_.impute(X, self.method, self.random_state)
        if not len(self.indicator_features_):
            return filled
        missing = np.isnan(self._values(X)[:, self.indicator_features_])
        if not is_frame(filled):
            return np.hstack(
                [
                    filled,
                    missing.astype(object if np.asarray(filled).dtype.kind in "USmM" else bool),
                ]
            )
        frame = nw.from_native(filled, eager_only=True)
        names = self.get_feature_names_out()[self.n_features_in_ :]
        flags = (
            nw.new_series(*named, backend=frame.implementation)
            for named in zip(names, missing.T, strict=True)
        )
        return frame.with_columns(*flags).to_native()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output's columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The features' names, where `fit` saw none.

        Returns
        -------
        ndarray of str objects
            The features' names, then the indicators'.
        """
        names = super().get_feature_names_out(input_features)
        flags = [f"missingindicator_{name}" for name in names[self.indicator_features_]]
        return np.array([*names, *flags], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
