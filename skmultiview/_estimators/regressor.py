"""Regression by the distribution of the target given the features."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._model.pool import Expert, Pool
from .._utils.checks import check_groups, check_levels
from .._utils.typing import Array, Table
from .supervised import (
    SupervisedJob,
    check_target,
    fit_pool,
    is_automatic,
    joint_density,
    joint_table,
)


class DensityRegressor(RegressorMixin, SupervisedJob):
    """Predict a number's mean and quantiles, from its distribution given the features.

    Joint densities of the target with subsets of the features are chosen, and their predictions
    pooled, by the target's held-out likelihood. One fit serves every quantile, and quantiles never
    cross. Features may hold numbers, labels or dates. A missing cell is integrated out, and that
    it is missing counts too, where that told of the target in `fit`.

    Parameters
    ----------
    estimator : LowRankHistogramDensity, default=None
        The settings of the densities. None is ``LowRankHistogramDensity()``. If it fixes the rank
        or the decomposition, or has ``solver="tensorly"``, that one density is fitted to all
        columns, without regard to the target. Lists and bounds refer to the columns of X.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    See Also
    --------
    LowRankHistogramDensity.quantiles : Quantiles of any column, from one unsupervised fit.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmultiview import DensityRegressor
    >>> X = load_iris().data
    >>> model = DensityRegressor().fit(X[:, :3], X[:, 3])
    >>> model.predict([[6.0, None, 4.2]]).round()
    array([1.])
    >>> model.predict(X[:, :3], quantiles=[0.05, 0.95]).shape
    (150, 2)
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the target's distribution given the features.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets, which must be finite numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        groups : array-like of shape (n_samples,), default=None
            As in `LowRankHistogramDensity.fit`.

        Returns
        -------
        DensityRegressor
            The estimator itself.
        """
        density, groups = self._density(), check_groups(groups)
        automatic, source = is_automatic(density), self._read(density, X, sample_weight)
        y = check_target(y, source, float)
        if automatic:
            state = fit_pool(density, source, y, groups, labels=False)
        else:
            joint, none = joint_density(density, source.schema, 0), np.empty(0, int)
            model = joint._fit(joint_table(source, y, none, labels=False), groups=groups)._model
            expert = Expert(list(range(model.n_features)), model.mixture)
            pool = Pool(model.grid, [expert], np.ones(1))
            state = {"_pool": pool, "_joint": joint, "_indicated": none}
        self._commit(source.schema, **state)
        return self

    def predict(self, X: Table, quantiles: Any = None) -> Array:
        """Return each row's conditional mean, or conditional quantiles.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        quantiles : float or array-like of floats in [0, 1], default=None
            The levels. ``[0.05, 0.95]`` gives 90% prediction intervals, and None the mean.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, len(quantiles))
            It has two dimensions only for a list of levels. Quantiles of a rounded target are
            rounded alike.
        """
        values, threads = self._joint_values(X), self._joint._threads()
        if quantiles is None:
            return self._pool.mean(values, threads)
        found = self._pool.quantiles(values, check_levels(quantiles, "quantiles"), threads)
        return found if np.ndim(quantiles) else found[:, 0]

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², of the conditional means."""
        return super().score(X, y, sample_weight)
