"""Fitting: the grid, EM and tensorly, validation, the search, and online updates."""

from .binning import learn_grid
from .least_squares import to_tensorly
from .solver import Solution, solve
from .specification import Specification
from .survey import Survey

__all__ = ["Solution", "Specification", "Survey", "learn_grid", "solve", "to_tensorly"]
