"""The integral of a squared density, exactly from its factors, and the L2 score built on it."""

from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators.low_rank import LowRankHistogramDensity
from .._model import CP, Tensor, Tree, Tucker
from .._utils.typing import Array, Table


def squared_norm(model: LowRankHistogramDensity) -> float:
    """Return the integral of the squared density, tails included.

    Over labels and whole numbers it is a sum, in which the unseen labels count as one.

    Parameters
    ----------
    model : LowRankHistogramDensity
        A fitted CP model, Tucker model or single tree.

    Returns
    -------
    float
        The integral.
    """
    if not isinstance(model, LowRankHistogramDensity):
        raise TypeError(f"Expected a LowRankHistogramDensity. Got {type(model).__name__}.")
    check_is_fitted(model)
    grid, tensor = model._model.grid, model._model.tensor
    factors = tensor.leaves.factors()
    grams = (f.T * axis.mean_densities() @ f for f, axis in zip(factors, grid.axes, strict=True))
    return float(_contract(tensor, grams))


def l2_scorer(estimator: Any, X: Table, y: None = None) -> float:
    """Score by L2 error: pass this as ``scoring`` to ``GridSearchCV``.

    The score is ``2 * mean(p(x)) - integral(p ** 2)``. On held-out rows it estimates minus the
    squared L2 error, up to a constant. Unlike the likelihood, it is finite where p is zero.

    Parameters
    ----------
    estimator : LowRankHistogramDensity, or a Pipeline that ends in one
        The fitted density. After a Pipeline, the score is in the transformed coordinates.
    X : frame or array-like of shape (n_samples, n_features)
        Held-out rows, without missing values.
    y : None
        Ignored.

    Returns
    -------
    float
        The score; higher is better.
    """
    if isinstance(estimator, Pipeline):
        return l2_scorer(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    norm = squared_norm(estimator)
    if np.isnan(estimator._values(X)).any():
        raise ValueError("The L2 score needs complete rows, and X has missing values.")
    return float(2 * np.exp(estimator.score_samples(X)).mean() - norm)


@singledispatch
def _contract(tensor: Tensor, grams: Any) -> Array:
    """Contract the core with itself, through each feature's Gram matrix of its leaves."""
    raise ValueError(
        "A mean of differently shaped trees has no closed-form L2 norm. Give n_components, "
        "which fits a single tree."
    )


@_contract.register
def _(tensor: CP, grams: Any) -> Array:
    products = np.outer(tensor.weights, tensor.weights)
    for gram in grams:
        products *= gram
    return products.sum()


@_contract.register
def _(tensor: Tucker, grams: Any) -> Array:
    core = tensor.core
    for rank, gram in zip(tensor.rank, grams, strict=True):
        core = np.tensordot(core, gram[:rank, :rank], (0, 0))
    return np.sum(core * tensor.core)


@_contract.register
def _(tensor: Tree, grams: Any) -> Array:
    below = np.ones(tensor.transitions.shape)
    for node, gram in enumerate(grams):
        below[node] = gram
    for node in tensor.order[:0:-1]:
        step = tensor.transitions[node]
        below[tensor.parents[node]] *= step @ below[node] @ step.T
    prior = tensor.transitions[tensor.order[0], 0]
    return prior @ below[tensor.order[0]] @ prior
