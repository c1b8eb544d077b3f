"""Low-rank histograms in learned frames of coordinates: the model behind the rotated estimator."""

from .fitting import Aligned, fit_rotated
from .model import Blend

__all__ = ["Aligned", "Blend", "fit_rotated"]
