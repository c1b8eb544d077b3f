"""The computable parts of Vandermeulen, *Sample Complexity Using Infinite Multiview Models*.

The paper's estimator is an intractable search over all low-rank histograms. Its bounds
describe that estimator, and are no guarantee for a fit by tensorly or EM.
"""

from .._fit.schedule import schedule
from ._bounds import (
    BestSize,
    class_bias_bound,
    class_bound,
    minimize_bound,
    product_bias_bound,
    rate_exponent,
    sample_size,
    spectrum_bias_bound,
    spectrum_bound,
)
from ._l2 import l2_scorer, squared_norm
from ._minimum_distance import MinimumDistanceSearch
from ._spectrum import NLSpectrum, nl_spectrum

__all__ = [
    "BestSize",
    "MinimumDistanceSearch",
    "NLSpectrum",
    "class_bias_bound",
    "class_bound",
    "l2_scorer",
    "minimize_bound",
    "nl_spectrum",
    "product_bias_bound",
    "rate_exponent",
    "sample_size",
    "schedule",
    "spectrum_bias_bound",
    "spectrum_bound",
    "squared_norm",
]
