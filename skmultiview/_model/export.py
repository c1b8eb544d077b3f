"""The public forms of a fitted factorisation."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from .._utils.typing import Array
from .block_tree import BlockTree
from .leaves import Leaves
from .mixture import Mixture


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


def describe_trees(mixture: Mixture) -> TreeFactorization:
    """Describe trees that have one feature a block, and one rank."""
    described = TreeFactorization(mixture.weights, [], [], [])
    for tree in cast(tuple[BlockTree, ...], mixture.members):
        nodes = np.append(tree.blocks, np.setdiff1d(range(len(tree.parents)), tree.blocks))
        steps, shape = tree.conditional_transitions(), (tree.ranks[0],) * 2
        described.parents.append(np.append(nodes.argsort(), -1)[tree.parents[nodes]])
        described.transitions.append(np.array([np.broadcast_to(steps[i], shape) for i in nodes]))
        described.factors.append([factor[1:-1].astype(float) for factor in tree.leaves.factors()])
    return described


def as_cp(mixture: Mixture) -> BlockTree | None:
    """Return a mean of CP tensors as one CP tensor, and None for any other mixture."""
    members = [m for m in mixture.members if isinstance(m, BlockTree) and m.is_cp]
    if len(members) < len(mixture.members):
        return None
    weights = [share * m.weights for share, m in zip(mixture.weights, members, strict=True)]
    factors = zip(*(member.leaves.factors() for member in members), strict=True)
    return BlockTree.cp(np.hstack(weights), Leaves.stack([np.hstack(own) for own in factors]))
