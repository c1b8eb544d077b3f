"""Imputation from a joint density."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from .._utils.checks import check_option
from .._utils.typing import Table
from .low_rank import LowRankHistogramDensity
from .wrapper import DensityJob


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

    Attributes
    ----------
    estimator_ : LowRankHistogramDensity
        The fitted density.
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

    def __init__(
        self, estimator: Any = None, *, method: str = "mean", random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.random_state = random_state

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
        density = self._density()
        if isinstance(self.estimator, FrozenEstimator):
            density._values(X)  # Refuse other columns now, not in transform.
        else:
            density._fit(self._read(density, X, sample_weight))
        self._commit(density._schema, estimator_=density)
        return self

    def transform(self, X: Table) -> Table:
        """Return a copy of X with its missing cells filled."""
        self._check_fitted()
        return self.estimator_.impute(X, self.method, self.random_state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _default(self) -> LowRankHistogramDensity:
        return LowRankHistogramDensity()
