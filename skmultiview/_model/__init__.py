"""The model: leaves, copulas and cores over a grid's cells, their mixture, and the queries."""

from .block_tree import BlockTree
from .copula import Copula, ScoreTables
from .density import Density
from .export import TreeFactorization, as_cp, describe_trees
from .leaves import Leaves, log_masses, normalized
from .mixture import Mixture, log_mixture
from .protocol import LEAST_SCORE, Statistics, Tensor
from .tucker import Tucker

__all__ = [
    "LEAST_SCORE",
    "BlockTree",
    "Copula",
    "Density",
    "Leaves",
    "Mixture",
    "ScoreTables",
    "Statistics",
    "Tensor",
    "TreeFactorization",
    "Tucker",
    "as_cp",
    "describe_trees",
    "log_masses",
    "log_mixture",
    "normalized",
]
