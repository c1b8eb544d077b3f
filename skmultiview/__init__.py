"""Density estimation with low-rank histograms."""

from importlib import import_module
from types import ModuleType

from . import datasets, theory
from ._jobs import DensityClassifier, DensityImputer, DensityOutlierDetector
from ._low_rank import LowRankHistogramDensity
from ._rotated import RotatedHistogramDensity
from ._tensors import TreeFactorization

__version__ = "0.1.0"

__all__ = [
    "DensityClassifier",
    "DensityImputer",
    "DensityOutlierDetector",
    "LowRankHistogramDensity",
    "RotatedHistogramDensity",
    "TreeFactorization",
    "datasets",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # Imported on use, since matplotlib is optional.
        return import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
