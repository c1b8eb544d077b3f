"""The marginals of a tree of blocks, and its conditionals on values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from .._grid import Positions
from .leaves import log_masses

if TYPE_CHECKING:
    from .block_tree import BlockTree


def restrict(tree: "BlockTree", given: Positions, keep: Sequence[int]) -> "BlockTree":
    """Return the distribution of the features in ``keep``, given one row."""
    # Log space keeps states that later evidence could revive.
    log_weights, leaves = [weights.copy() for weights in tree.log_weights], tree.leaves
    cells = leaves.offsets[:-1] + given.codes[0]
    for j in np.flatnonzero(given.codes[0]):
        log_weights[tree.blocks[j]] += log_masses(leaves.table[cells[j], : leaves.ranks[j]])
    copulas, renumbered = [], np.full(leaves.n_features, -1)
    renumbered[keep] = np.arange(len(keep))
    for copula in tree.copulas:
        known, k = tree.is_spread[cells[copula.features]], len(copula.covariances)
        scores = [
            tree.score_tables.scores(leaves, j, given.codes[:, j], given.fractions[:, j])[0, :k]
            for j in copula.features[known]
        ]
        rest, log_factors = copula.conditional(known, np.array(scores, float).reshape(-1, k).T)
        log_weights[tree.blocks[copula.features[0]]] += log_factors
        rest = rest.marginal(renumbered[rest.features] >= 0)
        if len(rest.features) > (rest.means is None):
            copulas.append(replace(rest, features=renumbered[rest.features]))
    log_weights[0] -= tree.log_prob(given)[0]

    # Sum out the subtrees that keep no feature, and then the chain of empty nodes at the root.
    needed = np.isin(np.arange(len(tree.parents)), tree.blocks[keep])
    for node, parent in reversed(list(enumerate(tree.parents))[1:]):
        needed[parent] |= needed[node]
        if not needed[node]:
            steps = log_masses(tree.transition(node))
            log_weights[parent] += logsumexp(steps + log_weights[node], axis=1)
    nodes = np.flatnonzero(needed)
    while nodes[0] not in tree.blocks[keep] and np.sum(tree.parents[nodes] == nodes[0]) == 1:
        steps = log_masses(tree.transition(nodes[1]))
        log_weights[nodes[1]] += logsumexp(steps.T + log_weights[nodes[0]], axis=1)
        nodes = nodes[1:]
    spread = np.split(tree.is_spread, leaves.offsets[1:-1])
    return tree.of(
        leaves.select(keep),
        np.searchsorted(nodes, tree.blocks[keep]),
        np.append(-1, np.searchsorted(nodes, tree.parents[nodes[1:]])),
        [log_weights[node] for node in nodes],
        [tree.transition(node) for node in nodes[1:]],
        tuple(copulas),
        np.concatenate([spread[j] for j in keep]),
    )
