"""Sharing centres out among nodes along an axis, and among the states of a CP tensor."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from ..._utils.parallel import kernel
from ..._utils.typing import Array
from .centers import systematic_sample

_LLOYD_STEPS = 4
#: The coarser clusterings have this many times fewer states, and up to this weight together.
_COARSENINGS, _COARSE_SHARE = (16, 128), 0.3


class Nodes(NamedTuple):
    """Linear binning: each value is split between the two nodes around it."""

    positions: Array
    shares: csr_array  #: Shape (values, nodes).

    @classmethod
    def covering(cls, values: Array, step: float) -> "Nodes":
        """Choose few of the values as nodes, so that the others lie between nodes a step apart."""
        return cls.at(_cover(np.sort(values), step), values)

    @classmethod
    def at(cls, positions: Array, values: Array) -> "Nodes":
        nodes, shares = _split_between(positions, np.ascontiguousarray(values))
        entries = shares.ravel(), nodes.ravel(), np.arange(0, nodes.size + 1, 2, dtype=np.int32)
        return cls(positions, csr_array(entries, shape=(len(values), len(positions))))


def memberships(
    points: Array, weights: Array, nodes: list[Nodes], most: int, scales: Array
) -> csr_array:
    """Return the (centres, states) shares of at most ``most`` states.

    A state treats its features as independent. That loses nothing if all its centres agree in all
    features but one, so a plane is cut into strips, and more features into tight clusters.
    """
    if len(nodes) == 2 and most > 1:
        j = int(np.argmin([len(own.positions) for own in nodes]))
        positions, shares = nodes[j]
        if len(positions) <= most:
            return shares
        kept = systematic_sample(np.sqrt(weights @ shares), most)[0]
        return Nodes.at(positions[kept], points[:, j]).shares
    points, most = points / scales, most if len(nodes) > 1 else 1
    # Clusters of several centres blur them. Larger clusters make up for that, since they reach
    # rows that lie between centres. They take no weight while each centre has its own state.
    coarse_share = _COARSE_SHARE * max(1 - most / len(points), 0)
    counts = [count for ratio in _COARSENINGS if coarse_share and (count := most // ratio)]
    shares = [coarse_share / len(_COARSENINGS)] * len(counts)
    levels = zip([most - sum(counts), *counts], [1 - sum(shares), *shares], strict=True)
    return hstack([share * _clusters(points, weights, count) for count, share in levels], "csr")


def _clusters(points: Array, weights: Array, most: int) -> csr_array:
    clusters = _bisect(points, weights, most)
    return csr_array((np.ones(len(points)), clusters, np.arange(len(points) + 1)))


@kernel
def _cover(ordered: Array, step: float) -> Array:
    nodes, count = np.empty(len(ordered)), 1
    nodes[0] = ordered[0]
    for i in range(1, len(ordered)):
        last = nodes[count - 1]
        if ordered[i] > last and (i + 1 == len(ordered) or ordered[i + 1] > last + step):
            nodes[count], count = ordered[i], count + 1
    return nodes[:count].copy()


@kernel
def _split_between(positions: Array, values: Array) -> tuple[Array, Array]:
    """Return the (values, 2) nodes around each value, and their shares of it."""
    below, span = np.zeros(len(values), np.uint32), len(positions)
    while span > 1:  # The values take each step of the binary search together.
        half = span // 2
        for r, value in enumerate(values):
            below[r] += half * (positions[below[r] + np.uint32(half)] <= value)
        span -= half
    nodes, shares = np.empty((len(values), 2), np.int32), np.empty((len(values), 2))
    for r, value in enumerate(values):
        low, high = below[r], min(below[r] + 1, len(positions) - 1)
        gap = positions[high] - positions[low]
        share = max(value - positions[low], 0) / gap if gap else 0.0
        nodes[r, 0], nodes[r, 1], shares[r, 0], shares[r, 1] = low, high, 1 - share, share
    return nodes, shares


@kernel
def _bisect(points: Array, weights: Array, most: int) -> Array:
    """Return each point's cluster under bisecting k-means, which splits the most scattered."""
    clusters, members = np.zeros(len(points), np.int64), [np.arange(len(points))]
    scatters = np.zeros(most)
    scatters[0] = 1
    while len(members) < most and scatters.max() > 0:
        i = scatters.argmax()
        own, scatters[i] = members[i], 0
        upper = _two_means(points, weights, own)
        if upper.any() and not upper.all():
            members[i], clusters[own[upper]] = own[~upper], len(members)
            members.append(own[upper])
            for k in (i, len(members) - 1):
                scatters[k] = _moments(points, weights, members[k])[1].sum()
    return clusters


@kernel
def _two_means(points: Array, weights: Array, rows: Array) -> Array:
    """Cut some rows across their widest feature, and refine the cut by Lloyd's steps."""
    mean, squares = _moments(points, weights, rows)
    widest = squares.argmax()
    upper = points[rows, widest] > mean[widest]
    for _ in range(_LLOYD_STEPS if upper.any() and not upper.all() else 0):
        low, high = _moments(points, weights, rows[~upper]), _moments(points, weights, rows[upper])
        normal, middle = high[0] - low[0], (high[0] + low[0]) / 2
        for i, r in enumerate(rows):
            side = 0.0
            for j in range(len(normal)):
                side += (points[r, j] - middle[j]) * normal[j]
            upper[i] = side > 0
    return upper


@kernel
def _moments(points: Array, weights: Array, rows: Array) -> tuple[Array, Array]:
    """Return some rows' mean, and their sums of squared deviations."""
    first, second, total = np.zeros(points.shape[1]), np.zeros(points.shape[1]), 0.0
    for r in rows:
        total += weights[r]
        for j in range(len(first)):
            offset = points[r, j] - points[rows[0], j]
            first[j] += weights[r] * offset
            second[j] += weights[r] * offset * offset
    return points[rows[0] if len(rows) else 0] + first / total, second - first * first / total
