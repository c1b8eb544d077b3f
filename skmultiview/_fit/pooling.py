"""The weights of a logarithmic pool, by held-out likelihood."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._model import log_masses
from .._utils.typing import Array

#: Nats for a squared step from equal weights. Experts are alike, so their weights are ill-posed.
_RIDGE = 10.0
_MAX_STEPS = 40


def pooling_weights(log_ratios: Array, marginal: Array, cells: Array, weights: Array) -> Array:
    """Return each expert's weight, by a conditional logit with a ridge toward equal weights.

    ``log_ratios`` has shape (experts, rows, cells), and ``cells`` holds each row's own cell.
    """
    equal, total = np.full(len(log_ratios), 1 / len(log_ratios)), max(weights.sum(), 1)
    offsets, observed = log_masses(marginal).astype(np.float32), (np.arange(len(cells)), cells)

    def loss(exponents: Array) -> tuple[float, Array]:
        logits = offsets + np.einsum("e,erc->rc", exponents.astype(np.float32), log_ratios)
        logs, steps = log_softmax(logits, axis=1), exponents - equal
        residuals = np.exp(np.maximum(logs, -40))  # Subnormal floats are slow.
        residuals[observed] -= 1
        gradient = np.einsum("erc,rc->er", log_ratios, residuals) @ weights + 2 * _RIDGE * steps
        return (_RIDGE * steps @ steps - logs[observed] @ weights) / total, gradient / total

    options = {"maxfun": _MAX_STEPS, "ftol": 1e-6}
    return minimize(loss, equal, jac=True, method="L-BFGS-B", options=options).x
