"""The non-negative Lipschitz spectrum of a mixture of products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._model import CP
from .._utils.typing import Array

_EXPONENT_RANGE = (0.01, 10.0)


@dataclass(frozen=True, eq=False)
class NLSpectrum:
    """An NL-spectrum (Definition 1), with the tightest class that holds it (Definition 4).

    The exponents are least-squares slopes against log k, over k from 1 to half the rank: near
    the full rank, W falls to zero whatever the density. They are clipped to [0.01, 10]. Below
    rank 4 there is no slope to fit, and they take the values nearest to a finite rank:
    10 for alpha and 0.01 for beta.

    Attributes
    ----------
    weights : ndarray of shape (k,)
        The components' weights, largest first.
    lipschitz : ndarray of shape (k,)
        For each component, the largest Lipschitz constant among its marginals.
    W : ndarray of shape (k,)
        The weight past the first 1, 2, ... components.
    L : ndarray of shape (k,)
        The largest constant among the first 1, 2, ... components.
    alpha, beta : float
        The exponents in ``W ~ k ** -alpha`` and ``L ~ k ** beta``.
    """

    weights: Array
    lipschitz: Array
    W: Array
    L: Array
    alpha: float
    beta: float


def spectrum_of(weights: Array, lipschitz: Array) -> NLSpectrum:
    order = np.argsort(-weights, kind="stable")
    weights, lipschitz = weights[order], lipschitz[order]
    W, L = np.append(np.cumsum(weights[:0:-1])[::-1], 0), np.maximum.accumulate(lipschitz)
    beta, alpha = _EXPONENT_RANGE
    if (half := np.count_nonzero(weights) // 2) >= 2:
        logs = np.log(np.maximum([W[:half], L[:half]], 1e-300))
        slopes = np.polyfit(np.log(np.arange(1, half + 1)), logs.T, 1)[0]
        alpha, beta = np.clip(slopes * [-1, 1], *_EXPONENT_RANGE).tolist()
    return NLSpectrum(weights, lipschitz, W, L, alpha, beta)


def nl_spectrum(model: Any) -> NLSpectrum:
    """Return the NL-spectrum of a fitted CP model.

    A histogram's Lipschitz constant is taken as its steepest slope between neighbouring bin
    centres, with the bins' range scaled to [0, 1] and the tails left out. The result describes
    this fit: a density has many spectra.

    Parameters
    ----------
    model : LowRankHistogramDensity
        Fitted with ``decomposition="cp"``, on features without labels.

    Returns
    -------
    NLSpectrum
        Its exponents can be passed back as the estimator's ``alpha`` and ``beta``.
    """
    check_is_fitted(model)
    tensor = getattr(getattr(model, "_model", None), "tensor", None)
    if not isinstance(tensor, CP):
        raise ValueError("nl_spectrum needs a LowRankHistogramDensity with decomposition='cp'.")
    lipschitz = np.zeros(tensor.rank)
    for column, edges, factor in zip(
        model._schema.columns, model.bin_edges_, tensor.leaves.factors(), strict=True
    ):
        if column.has_labels:
            raise ValueError(
                f"Column {column.name!r} holds labels, which have no slope. Take the marginal of "
                "the other features."
            )
        widths = np.diff(edges)[:, None] / np.ptp(edges)
        slopes = np.diff(factor[1:-1] / widths, axis=0) / ((widths[1:] + widths[:-1]) / 2)
        lipschitz = np.maximum(lipschitz, np.abs(slopes).max(axis=0, initial=0))
    return spectrum_of(tensor.weights, lipschitz)
