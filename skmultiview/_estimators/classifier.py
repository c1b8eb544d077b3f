"""Classification by the distribution of the class given the features."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets

from .._fit import Survey, learn_grid
from .._model import log_masses, normalized
from .._model.pool import TARGET
from .._table.sources import LocalSource, Part
from .._utils.checks import check_groups, generator
from .._utils.typing import Array, Table
from .low_rank import LowRankHistogramDensity
from .rotated import RotatedHistogramDensity
from .supervised import SupervisedJob, check_target, fit_pool, is_automatic


class DensityClassifier(ClassifierMixin, SupervisedJob):
    """Classify by densities that are chosen for how well they tell the class.

    Joint densities of the class with subsets of the features are chosen, and their predictions
    pooled, by held-out log-loss. Features may hold numbers, labels or dates. A missing cell is
    integrated out, and that it is missing counts too, where that told the class in `fit`.

    Parameters
    ----------
    estimator : LowRankHistogramDensity or RotatedHistogramDensity, default=None
        The settings of the densities. None is ``LowRankHistogramDensity()``. If it fixes the rank
        or the decomposition, has ``solver="tensorly"`` or is rotated, that density is fitted to
        each class, and Bayes' rule classifies. All classes then share one grid, unless they are
        rotated.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    class_prior_ : ndarray of shape (n_classes,)
        Their shares of the weight.
    estimators_ : list
        Their fitted densities, or None for a class without weight. Where predictions are pooled,
        these come from the best density of all features, and are new objects on each access.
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
    _by_class: list[Any] | None

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the class's distribution given the features.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in the densities and in the priors.
        groups : array-like of shape (n_samples,), default=None
            As in `LowRankHistogramDensity.fit`. A rotated density takes none.

        Returns
        -------
        DensityClassifier
            The estimator itself.
        """
        density, groups = self._density(), check_groups(groups)
        automatic, source = is_automatic(density), self._read(density, X, sample_weight)
        y, weights = check_target(y, source, None), source.rows.weights
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if automatic:
            state = fit_pool(density, source, codes, groups, labels=True) | {"_by_class": None}
        else:
            state = dict.fromkeys(["_pool", "_joint", "_indicated"])
            state["_by_class"] = _fit_each_class(density, source, codes, groups)
        prior = normalized(np.bincount(codes, weights / weights.max()))
        self._commit(source.schema, classes_=classes, class_prior_=prior, **state)
        return self

    @property
    def estimators_(self) -> list[Any]:
        """Each class's fitted density, or None for a class without weight."""
        self._check_fitted()
        return self._by_class or list(map(self._given_class, range(len(self.classes_))))

    def predict_log_proba(self, X: Table) -> Array:
        """Return the log-probability of each class, with shape (n_samples, n_classes)."""
        self._check_fitted()
        if self._by_class:
            return self._bayes_rule(self._values(X))
        values = self._joint_values(X)
        logs = np.full((len(values), len(self.classes_)), -np.inf)
        codes = self._joint.categories_[TARGET].astype(int)
        logs[:, codes] = self._pool.log_probabilities(values, self._joint._threads())
        return logs

    def predict_proba(self, X: Table) -> Array:
        """Return the probability of each class, with shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Table) -> Array:
        """Return each row's likeliest class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _given_class(self, code: int) -> LowRankHistogramDensity | None:
        if code not in self._joint.categories_[TARGET]:
            return None
        density = self._joint.conditional({self._joint._schema.names[TARGET]: code})
        return density.marginal(density._schema.names[: self.n_features_in_])

    def _bayes_rule(self, values: Array) -> Array:
        nothing = np.full(len(values), -np.inf)
        scores = np.column_stack(
            [own._log_density(values) if own else nothing for own in self.estimators_]
        )
        scores[np.isneginf(scores).all(axis=1)] = 0  # A row outside every class tells nothing.
        return log_softmax(scores + log_masses(self.class_prior_), axis=1)


def _fit_each_class(density: Any, source: LocalSource, codes: Array, groups: Any) -> list[Any]:
    survey, shared = Survey.of(source, generator(density.random_state), groups), {}
    if isinstance(density, LowRankHistogramDensity):
        spec = density._parameters().resolve(source.schema, survey)
        shared["grid"] = learn_grid(spec, source.schema, survey, source.threads)
    elif groups is not None:
        raise ValueError("RotatedHistogramDensity takes no groups. Use LowRankHistogramDensity.")
    values, weights = source.rows.values[:], source.rows.weights

    def fit(rows: Array) -> Any:
        own = shared if groups is None else shared | {"groups": groups[rows]}
        return clone(density)._fit(replace(source, rows=Part(values[rows], weights[rows])), **own)

    masks = (codes == code for code in range(codes.max() + 1))
    return [fit(rows) if weights[rows].any() else None for rows in masks]
