"""The non-negative Lipschitz spectrum of a mixture of products."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.low_rank import LowRankHistogramDensity
from .._model import as_cp
from .._utils.typing import Array

_EXPONENT_RANGE = (0.01, 10.0)


@dataclass(frozen=True, eq=False)
class NLSpectrum:
    """An NL-spectrum (Definition 1), with the tightest class that holds it (Definition 4).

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
    alpha, beta : float or None
        The exponents in ``W ~ k ** -alpha`` and ``L ~ k ** beta``, for a density that is known
        exactly. They are its `slopes`, clipped to [0.01, 10]. Below rank 4 they take the values
        nearest to a finite rank: 10 for alpha and 0.01 for beta. For a fit they are None.
    """

    weights: Array
    lipschitz: Array
    W: Array
    L: Array
    alpha: float | None = None
    beta: float | None = None

    @property
    def slopes(self) -> tuple[float, float]:
        """The least-squares slopes of log W and log L against log k, or NaN below rank 4.

        They run to half the rank: near the full rank, W falls to zero whatever the density.
        """
        if (half := np.count_nonzero(self.weights) // 2) < 2:
            return np.nan, np.nan
        logs = np.log(np.maximum([self.W[:half], self.L[:half]], 1e-300))
        return tuple(np.polyfit(np.log(np.arange(1, half + 1)), logs.T, 1)[0].tolist())


def spectrum_of(weights: Array, lipschitz: Array) -> NLSpectrum:
    order = np.argsort(-weights, kind="stable")
    weights, lipschitz = weights[order], lipschitz[order]
    W, L = np.append(np.cumsum(weights[:0:-1])[::-1], 0), np.maximum.accumulate(lipschitz)
    return NLSpectrum(weights, lipschitz, W, L)


def with_exponents(spectrum: NLSpectrum) -> NLSpectrum:
    """Add the exponents to a density's exact spectrum."""
    fall, rise = spectrum.slopes
    least, most = _EXPONENT_RANGE
    alpha, beta = (most, least) if np.isnan(fall) else np.clip([-fall, rise], least, most).tolist()
    return replace(spectrum, alpha=alpha, beta=beta)


def nl_spectrum(model: Any) -> NLSpectrum:
    """Return the NL-spectrum of a fitted CP model.

    A histogram's Lipschitz constant is taken as its steepest slope between neighbouring bin
    centres, with the bins' range scaled to [0, 1] and the tails left out. The density is zero
    outside that range, so a jump at either side counts as a slope over one bin. The result
    describes this fit: a density has many spectra.

    Parameters
    ----------
    model : LowRankHistogramDensity
        Fitted with ``decomposition="cp"``, on features without labels.

    Returns
    -------
    NLSpectrum
        It has no ``alpha`` and ``beta``. A fit merges the light components and smooths the
        sharp ones, so its slopes do not estimate the density's exponents.
    """
    check_is_fitted(model)
    tensor = as_cp(model._model.mixture) if isinstance(model, LowRankHistogramDensity) else None
    if tensor is None:
        raise ValueError("nl_spectrum needs a LowRankHistogramDensity with decomposition='cp'.")
    lipschitz = np.zeros(tensor.ranks[0])
    for column, edges, factor in zip(
        model._schema.columns, model.bin_edges_, tensor.leaves.factors(), strict=True
    ):
        if column.ignored:
            continue
        if column.has_labels:
            raise ValueError(
                f"Column {column.name!r} holds labels, which have no slope. Take the marginal of "
                "the other features."
            )
        widths = np.diff(edges)[:, None] / np.ptp(edges)
        heights = np.pad(factor[1:-1] / widths, ((1, 1), (0, 0)))
        widths = np.pad(widths, ((1, 1), (0, 0)), "edge")
        slopes = np.diff(heights, axis=0) / ((widths[1:] + widths[:-1]) / 2)
        lipschitz = np.maximum(lipschitz, np.abs(slopes).max(axis=0))
    return spectrum_of(tensor.weights, lipschitz)
