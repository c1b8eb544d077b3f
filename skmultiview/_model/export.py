"""The public form of a fitted tree decomposition."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .mixture import Mixture
from .protocol import Tensor
from .tree import Tree


@dataclass(frozen=True, eq=False)
class TreeFactorization:
    """The bins' probabilities under ``decomposition="tree"``: a weighted mean of trees.

    Node j of a tree holds the hidden state of feature j. Nodes past the features are those
    that a marginal or conditional has dropped.

    Attributes
    ----------
    weights : ndarray of shape (n_trees,)
        The weight of each tree.
    parents : list of ndarray of shape (n_nodes,)
        For each tree, each node's parent; -1 for the root.
    transitions : list of ndarray of shape (n_nodes, k, k)
        For each tree and node, P(state | parent's state), a row for each of the parent's states.
        The root's rows all hold its distribution.
    factors : list of list of ndarray of shape (n_bins, k)
        For each tree and feature, P(bin | state).
    """

    weights: Array
    parents: list[Array]
    transitions: list[Array]
    factors: list[list[Array]]


def describe_trees(tensor: Tensor) -> TreeFactorization:
    mixture = tensor if isinstance(tensor, Mixture) else Mixture(np.ones(1), (tensor,))
    trees = [member for member in mixture.members if isinstance(member, Tree)]
    return TreeFactorization(
        mixture.weights.copy(),
        [tree.parents.copy() for tree in trees],
        [tree.transitions.astype(float) for tree in trees],
        [[factor[1:-1].astype(float) for factor in tree.leaves.factors()] for tree in trees],
    )
