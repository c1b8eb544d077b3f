"""The paper's bounds on L1 error. Each is three times a bias, plus an estimation error."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._utils.checks import check_count, check_option, check_positive
from .._utils.typing import Array

_MAX_SAMPLE_SIZE = 10**100
#: The ranks that each round of the search over a polynomial class tries.
_RANKS_PER_ROUND = 256


class BestSize(NamedTuple):
    """The rank and bin count that minimise a bound, and the bound there."""

    k: int
    b: int
    bound: float


def rate_exponent(alpha: float, beta: float) -> float:
    """Return the exponent r of Proposition 6's rate ``n ** -r``, log factors aside.

    Parameters
    ----------
    alpha, beta : float
        The exponents of the NL-class, as in `schedule`.

    Returns
    -------
    float
        ``alpha / (3 * alpha + beta + 1)``, which is below 1/3 in every dimension.
    """
    return check_positive(alpha, "alpha") / (3 * alpha + check_positive(beta, "beta") + 1)


def product_bias_bound(L: float, *, d: int, b: int) -> float:
    """Bound the L1 distance from a product density to the nearest rank-1 histogram (Lemma 11).

    Parameters
    ----------
    L : float
        The Lipschitz constant of every marginal.
    d, b : int
        The features, and the bins for each.

    Returns
    -------
    float
        ``d * L / (sqrt(12) * b)``.
    """
    return class_bias_bound(0, check_positive(L, "L", or_zero=True), d=d, b=b)


def spectrum_bias_bound(w: Any, L: Any, *, d: int, k: int, b: int) -> float:
    """Bound the L1 distance from a density to the nearest rank-k histogram (Lemma 12).

    Parameters
    ----------
    w, L : array-like
        The NL-spectrum: each component's weight and Lipschitz constant. Whatever the weights
        lack of 1 belongs to components past the end of the arrays.
    d, k, b : int
        The features, the rank, and the bins for each feature.

    Returns
    -------
    float
        ``d / (sqrt(12) * b) * sum(w[:k] * L[:k]) + 2 * sum(w[k:])``.
    """
    tails, slopes = _terms(w, L, "spectrum")
    last = min(check_count(k, "k"), len(tails)) - 1
    return class_bias_bound(tails[last], slopes[last], d=d, b=b)


def class_bias_bound(W_k: float, L_k: float, *, d: int, b: int) -> float:
    """Bound the L1 distance from an NL-class's densities to rank-k histograms (Lemma 13).

    Parameters
    ----------
    W_k, L_k : float
        The class's envelopes at k: the weight past k components, and their Lipschitz constant.
    d, b : int
        The features, and the bins for each.

    Returns
    -------
    float
        ``d * L_k / (sqrt(12) * b) + 2 * W_k``.
    """
    check_positive(W_k, "W_k", or_zero=True)
    check_positive(L_k, "L_k", or_zero=True)
    return float(_bias(W_k, L_k, check_count(d, "d"), check_count(b, "b")))


def spectrum_bound(w: Any, L: Any, *, n: int, d: int, k: int, b: int, delta: float) -> float:
    """Return Theorem 3's bound on L1 error, for a density with a given NL-spectrum.

    Parameters
    ----------
    w, L : array-like
        The NL-spectrum, as in `spectrum_bias_bound`.
    n, d, k, b : int
        The sample size, the features, the rank, and the bins for each feature.
    delta : float
        The probability, in (0, 1], with which the bound may fail.

    Returns
    -------
    float
        The bound. It says nothing until it is below 2.

    Examples
    --------
    >>> from skmultiview.theory import spectrum_bound
    >>> round(spectrum_bound([0.5, 0.5], [4, 8], n=10**8, d=2, k=2, b=100, delta=0.05), 3)
    0.205
    """
    bias = spectrum_bias_bound(w, L, d=d, k=k, b=b)
    return float(3 * bias + _estimation_error(n, d, k, b, delta))


def class_bound(W_k: float, L_k: float, *, n: int, d: int, k: int, b: int, delta: float) -> float:
    """Return Theorem 5's bound on L1 error, for every density of an NL-class.

    Parameters
    ----------
    W_k, L_k : float
        The class's envelopes at k, as in `class_bias_bound`.
    n, d, k, b : int
        The sample size, the features, the rank, and the bins for each feature.
    delta : float
        The probability, in (0, 1], with which the bound may fail.

    Returns
    -------
    float
        The bound. It says nothing until it is below 2.
    """
    bias = class_bias_bound(W_k, L_k, d=d, b=b)
    return float(3 * bias + _estimation_error(n, d, check_count(k, "k"), b, delta))


def minimize_bound(
    w: Any = None,
    L: Any = None,
    *,
    n: int,
    d: int,
    delta: float,
    kind: str = "spectrum",
    alpha: float | None = None,
    beta: float | None = None,
) -> BestSize:
    """Return the rank and bin count at which a bound is least.

    Parameters
    ----------
    w, L : array-like or float, default=None
        An NL-spectrum or, for a class, the envelopes W and L at k = 1, 2, and so on. W must not
        rise, nor L fall (Definition 4). Ranks up to their length are tried. With ``alpha`` and
        ``beta`` they are the two numbers W_1 and L_1, and None is 1.
    n, d : int
        The sample size and the features.
    delta : float
        The probability, in (0, 1], with which the bound may fail.
    kind : {"spectrum", "class"}, default="spectrum"
        Whether to minimise Theorem 3's bound or Theorem 5's.
    alpha, beta : float, default=None
        The exponents of the class ``W_k = w * k ** -alpha`` and ``L_k = L * k ** beta``. They
        imply ``kind="class"``, and no limit on the rank.

    Returns
    -------
    BestSize
        The named tuple ``(k, b, bound)``.

    Examples
    --------
    >>> from skmultiview.theory import minimize_bound
    >>> minimize_bound(alpha=1, beta=1, n=10**12, d=2, delta=0.05).k
    93
    """
    check_option(kind, "kind", ("spectrum", "class"))
    sizes = check_count(n, "n"), check_count(d, "d"), delta
    if alpha is None and beta is None:
        tails, slopes = _terms(w, L, kind)
        return _least_bound(np.arange(1.0, len(tails) + 1), tails, slopes, *sizes)

    decay, growth = check_positive(alpha, "alpha"), check_positive(beta, "beta")
    W_1 = check_positive(1 if w is None else w, "With alpha and beta, w", or_zero=True)
    L_1 = check_positive(1 if L is None else L, "With alpha and beta, L", or_zero=True)
    # The bound falls and then rises with k, so each round closes in on the last one's best.
    low, high = 1.0, min(float(n), 1e100 ** (1 / max(growth, 1)))
    while True:
        ranks = np.unique(np.rint(np.geomspace(low, high, _RANKS_PER_ROUND)))
        best = _least_bound(ranks, W_1 * ranks**-decay, L_1 * ranks**growth, *sizes)
        if len(ranks) > high - low or high - low < 1e-9 * high:
            return best
        at = np.searchsorted(ranks, float(best.k))
        low, high = ranks[np.clip([at - 8, at + 8], 0, len(ranks) - 1)]


def sample_size(
    error: float,
    w: Any = None,
    L: Any = None,
    *,
    d: int,
    delta: float,
    kind: str = "spectrum",
    alpha: float | None = None,
    beta: float | None = None,
) -> int:
    """Return the least sample size at which a bound, at its best k and b, reaches an error.

    Parameters
    ----------
    error : float
        The L1 error to reach.
    w, L, d, delta, kind, alpha, beta
        As in `minimize_bound`.

    Returns
    -------
    int
        The sample size.

    Raises
    ------
    ValueError
        If the weight past the end of the arrays keeps the bound above the error.
    """
    check_positive(error, "error")

    def reached(n: int) -> bool:
        best = minimize_bound(w, L, n=n, d=d, delta=delta, kind=kind, alpha=alpha, beta=beta)
        return best.bound <= error

    if not reached(_MAX_SAMPLE_SIZE):
        advice = " Give more components." if alpha is None else ""
        raise ValueError(f"No sample size up to 1e100 brings the bound to {error}.{advice}")
    low, high = 0, _MAX_SAMPLE_SIZE
    while high - low > 1:
        middle = math.isqrt(low * high) + 1 if high > 4 * low + 4 else (low + high) // 2
        low, high = (low, middle) if reached(middle) else (middle, high)
    return high


def _least_bound(
    ranks: Array, tails: Array, slopes: Array, n: int, d: int, delta: float
) -> BestSize:
    """Return the best of some ranks, each at its best bin count."""
    # At each rank the bound falls and then rises with b, so bisect on the sign of its slope.
    low, high = np.zeros(len(ranks)), np.full(len(ranks), 128.0)
    for _ in range(64):
        middle = (low + high) / 2
        bins = np.exp(middle)
        logarithm = np.log(4 * bins * d * ranks * float(n))
        rise = 3.5 * np.sqrt(2 * bins * d * ranks / float(n) / logarithm) * (logarithm + 1)
        falling = rise < 3 * _bias(0, slopes, d, bins)
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    bins = np.floor(np.exp(low)) + np.array([[0], [1]])
    bounds = 3 * _bias(tails, slopes, d, bins) + _estimation_error(n, d, ranks, bins, delta)
    side, best = np.unravel_index(bounds.argmin(), bounds.shape)
    return BestSize(int(ranks[best]), int(bins[side, best]), float(bounds.min()))


def _bias(tail: Any, slope: Any, d: int, b: Any) -> Any:
    return d * slope / (math.sqrt(12) * b) + 2 * tail


def _estimation_error(n: int, d: int, k: Any, b: Any, delta: float) -> Any:
    """Return Proposition 10's two terms."""
    if check_positive(delta, "delta") > 1:
        raise ValueError(f"delta must be in (0, 1]. Got {delta!r}.")
    size, parameters = float(check_count(n, "n")), 1.0 * b * d * k
    search = np.sqrt(2 * parameters * np.log(4 * parameters * size) / size)
    return 7 * (search + math.sqrt(math.log(3 / delta) / (2 * size)))


def _terms(w: Any, L: Any, kind: str) -> tuple[Array, Array]:
    """Return, for each rank, the weight left out and the slope that binning pays for."""
    w, L = np.asarray(w, float), np.asarray(L, float)
    if w.ndim != 1 or w.shape != L.shape or not len(w) or not np.isfinite([w, L]).all():
        raise ValueError("w and L must be finite 1-D arrays of the same length.")
    if min(w.min(), L.min()) < 0:
        raise ValueError("w and L must be non-negative.")
    if kind == "class":
        if (w[1:] > w[:-1] * (1 + 1e-12)).any() or (L[1:] < L[:-1] * (1 - 1e-12)).any():
            raise ValueError(
                "A class needs monotone envelopes (Definition 4): w must be non-increasing, and "
                "L non-decreasing."
            )
        return w, L
    if w.sum() > 1 + 1e-6:
        raise ValueError(f"The weights w sum to {w.sum():g}, which is more than 1.")
    return np.maximum(1 - np.cumsum(w), 0), np.cumsum(w * L)
