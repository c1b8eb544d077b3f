"""Fitting a tensor to bin codes, by tensorly and by EM."""

from .dense import MAX_DENSE_CELLS, to_tensorly
from .em import EM, CodedRows, Fit, Rows, effective_size
from .solve import Recipe, Solution, average, solve

__all__ = [
    "EM",
    "MAX_DENSE_CELLS",
    "CodedRows",
    "Fit",
    "Recipe",
    "Rows",
    "Solution",
    "average",
    "effective_size",
    "solve",
    "to_tensorly",
]
