"""Values to bin codes and back: edges, steps, tails and point masses."""

from .axis import OPEN, Axis, empty_axis, label_axis, number_axis
from .codes import CODE, MISSING, Positions, Ranges
from .diffusion import LEAST_MASS, smooth
from .edges import Warp
from .grid import Grid
from .sample import Sample
from .values import Extent, rank_values

__all__ = [
    "CODE",
    "LEAST_MASS",
    "MISSING",
    "OPEN",
    "Axis",
    "Extent",
    "Grid",
    "Positions",
    "Ranges",
    "Sample",
    "Warp",
    "empty_axis",
    "label_axis",
    "number_axis",
    "rank_values",
    "smooth",
]
