"""Values to bin codes and back: edges, tails, point masses and smoothing."""

from .axis import OPEN, Axis, label_axis, number_axis
from .grid import Grid
from .sample import Sample
from .smoothing import Smoother, Smoothing
from .values import Extent

__all__ = [
    "OPEN",
    "Axis",
    "Extent",
    "Grid",
    "Sample",
    "Smoother",
    "Smoothing",
    "label_axis",
    "number_axis",
]
