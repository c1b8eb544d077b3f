"""The weights of a logarithmic pool, and the calibration of its quantiles, on held-out rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._grid import Positions, Ranges
from .._model import log_masses
from .._model.pool import KNOTS
from .._utils.typing import Array

#: Nats for a squared step from equal weights. Experts are alike, so their weights are ill-posed.
_RIDGE = 10.0
_MAX_STEPS = 40
#: Pseudo-rows that are perfectly calibrated. They decide the levels that few real rows reach.
_CALIBRATION_PRIOR = 20.0


def pooled(log_ratios: Array, marginal: Array, exponents: Array) -> Array:
    """Return the (rows, cells) log-masses, from (experts, rows, cells) log-ratios."""
    evidence = np.einsum("e,erc->rc", exponents.astype(np.float32), log_ratios)
    return log_softmax(log_masses(marginal).astype(np.float32) + evidence, axis=1)


def pooling_weights(log_ratios: Array, marginal: Array, cells: Array, weights: Array) -> Array:
    """Return each expert's weight, by a conditional logit with a ridge toward equal weights.

    ``cells`` holds each row's own cell.
    """
    equal, total = np.full(len(log_ratios), 1 / len(log_ratios)), max(weights.sum(), 1)
    observed = np.arange(len(cells)), cells

    def loss(exponents: Array) -> tuple[float, Array]:
        logs, steps = pooled(log_ratios, marginal, exponents), exponents - equal
        residuals = np.exp(np.maximum(logs, -40))  # Subnormal floats are slow.
        residuals[observed] -= 1
        gradient = np.einsum("erc,rc->er", log_ratios, residuals) @ weights + 2 * _RIDGE * steps
        return (_RIDGE * steps @ steps - logs[observed] @ weights) / total, gradient / total

    options = {"maxfun": _MAX_STEPS, "ftol": 1e-6}
    return minimize(loss, equal, jac=True, method="L-BFGS-B", options=options).x


def coverage(masses: Array, targets: Ranges, weights: Array) -> Array:
    """Return the CDF, at `KNOTS`, of the rows' probability integral transforms.

    Likelihood alone widens every interval for the sake of a few far rows. ``targets`` holds the
    ranges that the values were rounded from, and a row's transform is uniform over its range.
    """
    rows, totals = np.arange(len(masses))[:, None], masses.cumsum(axis=1, dtype=float)

    def cdf(at: Positions) -> Array:
        cells = rows, at.codes - 1
        return totals[cells] - (1 - at.fractions) * masses[cells]

    low, high = cdf(targets.low), cdf(targets.high)
    below = np.clip((KNOTS - low) / np.maximum(high - low, 1e-12), 0, 1)
    shares = (weights @ below + _CALIBRATION_PRIOR * KNOTS) / (weights.sum() + _CALIBRATION_PRIOR)
    return np.concatenate([[0], shares[1:-1], [1]])
