"""Density estimation with low-rank histograms."""

from importlib import import_module
from types import ModuleType

from . import datasets, theory
from ._estimators.classifier import DensityClassifier
from ._estimators.comparison import Comparison
from ._estimators.imputer import DensityImputer
from ._estimators.low_rank import LowRankHistogramDensity
from ._estimators.outliers import DensityOutlierDetector
from ._estimators.regressor import DensityRegressor
from ._estimators.rotated import RotatedHistogramDensity
from ._estimators.synthesizer import DensitySynthesizer
from ._model import TreeFactorization

__version__ = "0.2.0.dev0"

__all__ = [
    "Comparison",
    "DensityClassifier",
    "DensityImputer",
    "DensityOutlierDetector",
    "DensityRegressor",
    "DensitySynthesizer",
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
