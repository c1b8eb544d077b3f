"""Classification by Bayes' rule."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from .._fit import Survey, learn_grid
from .._model import log_masses, normalized
from .._table.sources import Part
from .._utils.checks import generator
from .._utils.typing import Array, Table
from .low_rank import LowRankHistogramDensity
from .rotated import RotatedHistogramDensity
from .wrapper import DensityJob


class DensityClassifier(ClassifierMixin, DensityJob):
    """Classify by Bayes' rule, with a density for each class.

    All classes share one grid, so a column that is constant or missing within a class does no
    harm. A row's missing values are integrated out.

    Parameters
    ----------
    estimator : LowRankHistogramDensity or RotatedHistogramDensity, default=None
        The density to fit to each class. None is ``LowRankHistogramDensity()``. Rotated
        densities learn their own coordinates, and share no grid.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    class_prior_ : ndarray of shape (n_classes,)
        Their shares of the weight.
    estimators_ : list
        Their fitted densities, or None for a class without weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmultiview import DensityClassifier
    >>> DensityClassifier().fit(*load_iris(return_X_y=True)).predict([[5, None, 1.4, None]])
    array([0])
    """

    _accepts = (LowRankHistogramDensity, RotatedHistogramDensity)

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit each class's density.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in the densities and in the priors.

        Returns
        -------
        DensityClassifier
            The estimator itself.
        """
        density = self._density()
        source = self._read(density, X, sample_weight)
        survey = Survey.of(source, generator(density.random_state))
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        check_consistent_length(source.rows.weights, y)
        values, weights = source.rows.values[:], source.rows.weights
        classes, shared = np.unique(y), {}
        if isinstance(density, LowRankHistogramDensity):
            spec = density._parameters().resolve(source.schema, survey)
            shared["grid"] = learn_grid(spec, source.schema, survey, source.threads)
        parts = [Part(values[y == label], weights[y == label]) for label in classes]
        prior = normalized(np.array([np.sum(part.weights / weights.max()) for part in parts]))
        fitted = [
            clone(density)._fit(replace(source, rows=part), **shared)
            if part.weights.any()
            else None
            for part in parts
        ]
        self._commit(source.schema, classes_=classes, class_prior_=prior, estimators_=fitted)
        return self

    def predict_log_proba(self, X: Table) -> Array:
        """Return the log-probability of each class, with shape (n_samples, n_classes)."""
        values = self._values(X)
        nothing = np.full(len(values), -np.inf)
        scores = np.column_stack(
            [own._log_density(values) if own else nothing for own in self.estimators_]
        )
        scores[np.isneginf(scores).all(axis=1)] = 0  # A row outside every class tells nothing.
        return log_softmax(scores + log_masses(self.class_prior_), axis=1)

    def predict_proba(self, X: Table) -> Array:
        """Return the probability of each class, with shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Table) -> Array:
        """Return each row's likeliest class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _default(self) -> LowRankHistogramDensity:
        return LowRankHistogramDensity()
