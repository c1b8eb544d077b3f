"""Values to bin codes and back: edges, tails, point masses and smoothing."""

from .axis import OPEN, Axis, label_axis, number_axis
from .edges import Warp
from .grid import Grid
from .sample import Sample
from .smoothing import Smoother, Smoothing
from .values import Extent, rank_values

__all__ = [
    "OPEN",
    "Axis",
    "Extent",
    "Grid",
    "Sample",
    "Smoother",
    "Smoothing",
    "Warp",
    "label_axis",
    "number_axis",
    "rank_values",
]
