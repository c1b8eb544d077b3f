"""Probability tensors. They see bin codes, never values."""

from .cp import CP
from .export import TreeFactorization, describe_trees
from .leaves import CODE, LEAST_MASS, MISSING, Leaves, Positions, Ranges
from .mixture import Mixture
from .protocol import Statistics, Tensor, Trainable, normalized
from .tree import Tree
from .tucker import Tucker

__all__ = [
    "CODE",
    "CP",
    "LEAST_MASS",
    "MISSING",
    "Leaves",
    "Mixture",
    "Positions",
    "Ranges",
    "Statistics",
    "Tensor",
    "Trainable",
    "Tree",
    "TreeFactorization",
    "Tucker",
    "describe_trees",
    "normalized",
]
