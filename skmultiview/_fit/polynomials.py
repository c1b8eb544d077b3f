"""Polynomial regression of each column on the others."""

import math
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from .._model.shears import fill_terms
from .._utils.parallel import kernel
from .._utils.typing import Array

_MAX_TERMS = 1024
_ROWS_PER_TERM = 8
_MAX_DEGREE = 4
#: A bell's entropy, less the log of its mean absolute deviation.
_BELL = 1.65


class Regression:
    """Fits of ``columns[-1]`` on all the columns that are not in ``columns``.

    They use only the first rows, and share one matrix of the terms' inner products.
    """

    def __init__(self, values: Array, weights: Array, least_widths: Array) -> None:
        self._least_widths = least_widths
        few = slice(_ROWS_PER_TERM * _MAX_TERMS)
        (n, d), self.weights = values[few].shape, weights[few] / weights[few].mean()
        degree = max(_affordable_degree(n, d), 1)
        terms = [t for g in range(degree + 1) for t in combinations_with_replacement(range(d), g)]
        index = {term: i for i, term in enumerate(terms)}
        self.steps = np.array([(index[term[:-1]], term[-1]) for term in terms[1:]], np.uint32)
        self._involves = np.array([[j in term for j in range(d)] for term in terms])
        #: The constant, then the columns themselves, then their products.
        self._basis = _basis(values[few], self.steps)
        scaled = self._basis * np.sqrt(self.weights)[:, None]
        self._gram = scaled.T @ scaled

    def entropy(self, columns: list[int]) -> float:
        """Estimate the entropy of new rows' residuals."""
        used, coefficients = self._usable(columns), np.zeros(len(self._gram))
        if 2 * used.sum() > len(self._basis):
            return np.inf
        root = _root(self._gram[np.ix_(used, used)])
        coefficients[used] = linalg.cho_solve((root, False), self._gram[used, 1 + columns[-1]])
        errors = np.abs(self._basis[:, 1 + columns[-1]] - self._basis @ coefficients)
        spread = np.average(errors, weights=self.weights) / (1 - used.sum() / len(errors))
        return math.log(spread + self._least_widths[columns[-1]]) + _BELL

    def robust_fit(self, columns: list[int]) -> tuple[Array, Array]:
        """Return coefficients that outliers barely sway, and each row's leverage."""
        used, coefficients = self._usable(columns), np.zeros(len(self._gram))
        basis, target, trust = self._basis[:, used], self._basis[:, 1 + columns[-1]], self.weights
        for _ in range(3):
            scaled = basis * np.sqrt(trust)[:, None]
            root = _root(scaled.T @ scaled)
            coefficients[used] = linalg.cho_solve((root, False), (trust * target) @ basis)
            errors = np.abs(target - basis @ coefficients[used])
            trust = self.weights / (
                1 + (errors / (3 * np.median(errors) + self._least_widths[columns[-1]])) ** 2
            )
        whitened = linalg.solve_triangular(root, scaled.T, "T", overwrite_b=True)
        return coefficients, np.einsum("tr,tr->r", whitened, whitened)

    def _usable(self, columns: list[int]) -> Array:
        return self._involves[:, columns].sum(axis=1) == 0


def _affordable_degree(n: int, d: int) -> int:
    return sum(_ROWS_PER_TERM * math.comb(d + g, g) <= n for g in range(1, _MAX_DEGREE + 1))


def _root(gram: Array) -> Array:
    """Return the Cholesky factor, under a ridge that lets terms be collinear."""
    return linalg.cholesky(gram + np.diag(1e-3 + 1e-10 * gram.diagonal()))


@kernel
def _basis(values: Array, steps: Array) -> Array:
    basis = np.empty((len(values), len(steps) + 1))
    for r in range(len(values)):
        fill_terms(values, r, steps, basis[r])
    return basis
