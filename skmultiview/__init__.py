"""Density estimation with low-rank histograms."""

from . import datasets, theory
from ._low_rank import LowRankHistogramDensity
from ._rotated import RotatedHistogramDensity
from ._tensors import TreeFactorization

__version__ = "0.1.0"

__all__ = [
    "LowRankHistogramDensity",
    "RotatedHistogramDensity",
    "TreeFactorization",
    "datasets",
    "theory",
]
