"""Belief propagation over a tree of hidden states: the one kernel behind scores and EM's E-step.

Rows go through in short chunks, node after node, so that a node's tables stay in the cache.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, Vector, inlined, load, store
from .._utils.special import exp2
from .._utils.typing import Array
from .copula import add_log2_factors

#: The exponent of an impossible state.
IMPOSSIBLE = -1e30
_HEADROOM = 124
#: A state this much less likely than the likeliest adds nothing to a message.
_NEGLIGIBLE_EVIDENCE = 1e-14
#: A state's share of a row is counted only above this.
_NEGLIGIBLE_SHARE = 1e-6
#: In the E-step, a parent's state reaches its children only above this share.
_NEGLIGIBLE_PAIR = 2e-5


class Topology(NamedTuple):
    """A tree's shape in flat arrays. Nodes are numbered with parents before children."""

    parents: Array
    ranks: Array
    features: Array  #: The features, node after node.
    feature_starts: Array
    children: Array  #: The nodes' children, node after node.
    child_starts: Array
    copula_of: Array  #: The index of each node's copula, or -1.
    downward_starts: Array  #: Each node's first row in `TreeTables.downward`.
    upward_starts: Array


@lru_cache(maxsize=256)  # EM makes thousands of trees of a few shapes.
def topology(*structure: tuple[int, ...]) -> Topology:
    """Lay out a tree from the features' nodes, the parents, the ranks and the copulas' nodes."""
    blocks, parents, ranks, coupled = (np.array(part, int) for part in structure)
    features, children = blocks.argsort(kind="stable"), parents.argsort(kind="stable")
    nodes, copula_of = np.arange(len(parents) + 1), np.full(len(parents), -1)
    copula_of[coupled] = range(len(coupled))
    return Topology(
        parents,
        ranks,
        features,
        blocks[features].searchsorted(nodes),
        children,
        parents[children].searchsorted(nodes),
        copula_of,
        np.cumsum([0, 0, *ranks[parents[1:]]]),
        np.cumsum([0, 0, *ranks[1:]]),
    )


class TreeTables(NamedTuple):
    log2_weights: Array  #: Shape (nodes, states).
    downward: Array  #: The transitions, node after node, with a row for each parent's state.
    upward: Array  #: Their transposes.


class Workspace(NamedTuple):
    """Arrays for a chunk of rows, which hold their results afterwards."""

    beliefs: Array  #: (nodes, rows, states): the evidence from below, and later the posterior.
    messages: Array  #: (nodes, rows, the parent's states).
    scores: Array  #: (coupled features, rows, states), as in `add_log2_factors`.
    variances: Array
    exponents: Array
    basis: Array
    indices: Array


@inlined
def _rescale(product: Vector, exponent: Vector) -> tuple[Vector, Vector]:
    """Move a float's exponent into a sum of its own, and the float to the top of its range.

    A product of many probabilities underflows float32, and logarithms are slow.
    """
    exponent = simd.if_less(product, 2e-38, IMPOSSIBLE, exponent + simd.exponent(product))
    return simd.mantissa(product) * 2.0**_HEADROOM, exponent - _HEADROOM


@kernel
def propagate(
    table: Array,
    offsets: Array,
    tree: Topology,
    core: TreeTables,
    score_tables: tuple[Array, ...],
    copulas: tuple[Array, ...],
    codes: Array,
    fractions: Array,
    noise: Array,
    work: Workspace,
    log_prob: Array,
    downward: bool,
    weights: Array,
    counts: Array,
    pair_counts: Array,
    moments: Array,
) -> None:
    """Add each row's log-probability to ``log_prob``.

    The ``downward`` pass leaves posteriors in the workspace. Given weights, it also adds to the
    expected counts of cells and of pairs of states, and to the moments of the normal scores.
    """
    beliefs, messages, scores, variances, exponents, basis, indices = work
    coupled, starts, pair_starts, whitening, means, determinants = copulas
    is_spread, outside, inverse_shares = score_tables
    ranks, chunk = tree.ranks, beliefs.shape[1]
    for first in range(0, len(codes), chunk):
        count = min(chunk, len(codes) - first)
        rows = slice(first, first + count)
        for node in range(len(ranks) - 1, -1, -1):
            width, c = -(-ranks[node] // LANES) * LANES, tree.copula_of[node]
            for r in range(count):
                for s in range(0, width, LANES):
                    product, exponent, due = simd.splat(2.0**_HEADROOM), simd.splat(0), 5
                    for i in range(tree.child_starts[node], tree.child_starts[node + 1]):
                        product *= load(messages, (tree.children[i], r, s))
                        product, exponent = _rescale(product, exponent)
                    for i in range(tree.feature_starts[node], tree.feature_starts[node + 1]):
                        if not due:
                            (product, exponent), due = _rescale(product, exponent), 5
                        j, due = np.uint64(tree.features[i]), due - 1
                        product *= load(table, (offsets[j] + codes[np.uint64(first + r), j], s))
                    product, exponent = _rescale(product, exponent)
                    store(beliefs, (node, r, s), product * 2.0**-_HEADROOM)
                    store(exponents, (r, s), exponent + load(core.log2_weights, (node, s)))
            if c >= 0:
                own = slice(starts[c], starts[c + 1])
                add_log2_factors(
                    table,
                    offsets,
                    is_spread,
                    outside,
                    inverse_shares,
                    coupled[own],
                    whitening[pair_starts[c] :],
                    means[own],
                    determinants[c, :width],
                    codes[rows],
                    fractions[rows],
                    noise[first % max(len(noise), 1) :],
                    exponents,
                    scores[own],
                    variances[own],
                    basis,
                    indices,
                )
            row = tree.upward_starts[node]
            for r in range(count):
                tops, totals = simd.splat(IMPOSSIBLE), simd.splat(0)
                for s in range(0, width, LANES):
                    tops = simd.maximum(tops, load(exponents, (r, s)))
                top = simd.max_lanes(tops)
                for s in range(0, width, LANES):
                    evidence = load(beliefs, (node, r, s)) * exp2(load(exponents, (r, s)) - top)
                    store(beliefs, (node, r, s), evidence)
                    totals += evidence
                log_prob[first + r] += top * math.log(2) if top > IMPOSSIBLE / 2 else -np.inf
                if not node:
                    messages[0, r, 0] = simd.sum_lanes(totals)
                    continue
                n_likely = 0
                for t in range(ranks[node]):
                    indices[np.uint64(n_likely)] = t
                    n_likely += beliefs[node, r, t] > _NEGLIGIBLE_EVIDENCE
                for s in range(0, ranks[tree.parents[node]], LANES):
                    message = simd.splat(0)
                    for i in range(n_likely):
                        t = indices[i]
                        message += load(core.upward, (row + t, s)) * beliefs[node, r, t]
                    store(messages, (node, r, s), message)
        for r in range(count):  # Apart from the rest, the logarithms overlap one another.
            log_prob[first + r] += math.log(messages[0, r, 0])

        for node in range(len(ranks) if downward else 0):
            parent, row, c = tree.parents[node], tree.downward_starts[node], tree.copula_of[node]
            for r in range(count):
                weight = weights[first + r] if len(weights) else np.float32(0)
                if not node:
                    inverse = 1 / simd.splat(messages[0, r, 0])
                    for s in range(0, ranks[0], LANES):
                        store(beliefs, (0, r, s), load(beliefs, (0, r, s)) * inverse)
                else:
                    n_likely, least = 0, _NEGLIGIBLE_PAIR if weight else _NEGLIGIBLE_EVIDENCE
                    for s in range(0, ranks[parent], LANES):
                        message = simd.maximum(load(messages, (node, r, s)), 1e-30)
                        store(messages, (node, r, s), load(beliefs, (parent, r, s)) / message)
                    for t in range(ranks[parent]):
                        indices[np.uint64(n_likely)] = t
                        n_likely += beliefs[parent, r, t] > least
                    for s in range(0, ranks[node], LANES):
                        evidence, above = load(beliefs, (node, r, s)), simd.splat(0)
                        if simd.any_less(_NEGLIGIBLE_EVIDENCE, evidence):
                            for i in range(n_likely):
                                t = indices[i]
                                ratio = messages[node, r, t]
                                above += load(core.downward, (row + t, s)) * ratio
                                if weight:
                                    pairs = evidence * (ratio * weight) + load(
                                        pair_counts, (row + t, s)
                                    )
                                    store(pair_counts, (row + t, s), pairs)
                        posterior = evidence * above
                        store(beliefs, (node, r, s), simd.if_less(posterior, 1e-19, 0, posterior))
                for s in range(0, ranks[node] if weight else 0, LANES):
                    shares = load(beliefs, (node, r, s))
                    if not simd.any_less(_NEGLIGIBLE_SHARE, shares):
                        continue
                    shares *= weight
                    for i in range(tree.feature_starts[node], tree.feature_starts[node + 1]):
                        j = np.uint64(tree.features[i])
                        cell = offsets[j] + codes[np.uint64(first + r), j]
                        store(counts, (cell, s), load(counts, (cell, s)) + shares)
                    if c >= 0:
                        pair = pair_starts[c]
                        for a in range(starts[c], starts[c + 1]):
                            weighted = shares * load(scores, (a, r, s))
                            for b in range(starts[c], a + 1):
                                moment = weighted * load(scores, (b, r, s))
                                store(moments, (pair, s), load(moments, (pair, s)) + moment)
                                pair += 1
