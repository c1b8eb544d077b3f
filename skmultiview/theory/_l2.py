"""The integral of a squared density, exactly from its factors, and the L2 score built on it."""

from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from .._estimators.low_rank import LowRankHistogramDensity
from .._model import BlockTree, Tensor, Tucker, as_cp
from .._utils.checks import check_weights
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
    grid, mixture = model._model.grid, model._model.mixture
    tensor = as_cp(mixture) or mixture.members[0]
    if tensor.copulas or (len(mixture.members) > 1 and tensor is mixture.members[0]):
        raise ValueError(
            "Copulas and means of differently shaped trees have no closed-form L2 norm. Fit with "
            "decomposition='cp', or give n_components."
        )
    factors = tensor.leaves.factors()
    grams = (f.T * axis.mean_densities() @ f for f, axis in zip(factors, grid.axes, strict=True))
    return float(_contract(tensor, grams))


def l2_scorer(estimator: Any, X: Table, y: None = None, sample_weight: Any = None) -> float:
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
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the mean.

    Returns
    -------
    float
        The score; higher is better.
    """
    if isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return l2_scorer(estimator[-1], X, sample_weight=sample_weight)
    norm = squared_norm(estimator)
    if estimator._schema.has_gaps(X):
        raise ValueError("The L2 score needs complete rows, and X has missing values.")
    densities = np.exp(estimator.score_samples(X))
    weights = check_weights(sample_weight, len(densities))
    if not weights.any():
        raise ValueError("The L2 score needs a row of positive sample_weight.")
    return float(2 * np.average(densities, weights=weights / weights.max()) - norm)


def _request_weights() -> MetadataRequest:
    request = MetadataRequest(owner="l2_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# Metadata routing passes a scorer only what this method asks for.
l2_scorer.get_metadata_routing = _request_weights  # type: ignore[attr-defined]


@singledispatch
def _contract(tensor: Tensor, grams: Any) -> Array:
    """Contract the core with itself, through each feature's Gram matrix of its leaves."""
    raise NotImplementedError


@_contract.register
def _(tensor: Tucker, grams: Any) -> Array:
    core = tensor.core
    for rank, gram in zip(tensor.rank, grams, strict=True):
        core = np.tensordot(core, gram[:rank, :rank], (0, 0))
    return np.sum(core * tensor.core)


@_contract.register
def _(tensor: BlockTree, grams: Any) -> Array:
    steps, below = tensor.conditional_transitions(), [np.ones((k, k)) for k in tensor.ranks]
    for node, gram in zip(tensor.blocks, grams, strict=True):
        below[node] *= gram
    for node in range(len(steps) - 1, 0, -1):
        below[tensor.parents[node]] *= steps[node] @ below[node] @ steps[node].T
    return steps[0][0] @ below[0] @ steps[0][0]
