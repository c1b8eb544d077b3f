"""The jobs that densities are used for, as thin estimators round them."""

from .classifier import DensityClassifier
from .imputer import DensityImputer
from .outliers import DensityOutlierDetector

__all__ = ["DensityClassifier", "DensityImputer", "DensityOutlierDetector"]
