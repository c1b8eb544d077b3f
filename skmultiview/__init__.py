"""Density estimation with low-rank histograms."""

from . import datasets, theory
from ._low_rank import LowRankHistogramDensity
from ._tensors import TreeFactorization

__version__ = "0.1.0"

__all__ = ["LowRankHistogramDensity", "TreeFactorization", "datasets", "theory"]
