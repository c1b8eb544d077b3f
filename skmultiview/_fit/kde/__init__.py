"""Kernel density estimates, as CP tensors.

Close rows are merged into weighted centres, and the centres are shared out among states. A state's
factor for a feature is the kernel estimate of its own centres, so every marginal is exact.
"""

from .centers import Centers
from .estimate import KernelSpecification, kernel_estimate
from .kernels import PROFILES, RULES

__all__ = ["PROFILES", "RULES", "Centers", "KernelSpecification", "kernel_estimate"]
