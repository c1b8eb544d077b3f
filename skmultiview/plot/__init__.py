"""Plots of a fitted `~skmultiview.LowRankHistogramDensity`. They need the extra ``plot``."""

from ._components import ComponentsDisplay, SpectrumDisplay
from ._marginals import MarginalDisplay, PairDisplay

__all__ = ["ComponentsDisplay", "MarginalDisplay", "PairDisplay", "SpectrumDisplay"]
