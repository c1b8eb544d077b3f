"""The probability that a copula's features lie in intervals, by Genz's method on Sobol points."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._grid import Positions, Ranges
from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, Vector, aligned, inlined, load, store
from .._utils.special import ndtr, ndtri
from .._utils.typing import Array
from .copula import Copula, ScoreTables
from .leaves import Leaves

#: The points that a block's states share, in proportion to their probabilities.
POINTS = 2**13


class Limits(NamedTuple):
    """What keeps a feature in its set: its score's intervals or, whatever the score, an atom.

    The first two axes of each array are the rows and the states, and may be broadcast.
    """

    cuts: Array  #: The scores, less their mean, at which the intervals start and stop.
    atoms: Array  #: The mass of the point masses in the set.
    shares: Array  #: The mass that is not on point masses.


class Region(NamedTuple):
    """The sets that a tree's coupled features are held to, if any."""

    cuts: dict[int, Array]  #: Each held feature's (states, ends) scores, the narrowest set first.
    atoms: Leaves  #: The point masses that are in the sets.
    state_probabilities: list[Array]  #: For each node, given the sets.

    def order(self, features: Array) -> Array:
        """Return the order in which to integrate features: the held ones first."""
        ranks = {j: rank for rank, j in enumerate(self.cuts)}
        return np.argsort([ranks.get(j, len(ranks)) for j in features], kind="stable")


class Integral(NamedTuple):
    masses: Array  #: Shape (rows, states).
    weights: Array  #: Shape (rows, states, points). Their mean is the mass.
    noise: Array  #: Shape (features, rows, states, points): what the Cholesky factor multiplies.


def end_scores(leaves: Leaves, tables: ScoreTables, feature: int, ends: Positions) -> Array:
    """Return the (n, states) scores of one feature's positions; infinite at the axis's ends."""
    scores = tables.scores(leaves, feature, *ends)[:, : leaves.ranks[feature]]
    places = ends.codes + ends.fractions
    scores[places == 1], scores[places == len(leaves.factor(feature)) + 1] = -np.inf, np.inf
    return scores


def box_probabilities(
    copula: Copula, leaves: Leaves, tables: ScoreTables, region: Region, boxes: Ranges, node: int
) -> Array:
    """Return the (boxes, states) probabilities of being in both the boxes and the region."""
    features, (k, m) = copula.features, copula.covariances.shape[:2]
    atoms = region.atoms.below(boxes.high, features) - region.atoms.below(boxes.low, features)
    limits = []
    for a, j in enumerate(features):
        low, high = (
            end_scores(leaves, tables, j, Positions(codes[:, j], fractions[:, j]))[:, :, None]
            for codes, fractions in boxes
        )
        cuts = np.clip(region.cuts.get(j, np.array([-np.inf, np.inf], np.float32)), low, high)
        cuts -= 0 if copula.means is None else copula.means[:, a, None]
        limits.append(
            Limits(cuts, np.maximum(atoms[:, a, :k], 0), 1 / tables.inverse_shares[j, :k])
        )
    counts = np.clip(POINTS * region.state_probabilities[node] * (m > 1), LANES, POINTS)
    return integrate(limits, copula.cholesky, 2 ** np.ceil(np.log2(counts))).masses


def integrate(
    limits: Sequence[Limits],
    cholesky: Array,
    counts: Array | int,
    *,
    points: Array | None = None,
    trace: bool = False,
) -> Integral:
    """Integrate over the leading features of a normal law, with a count of points for each state.

    With ``trace``, all states have one count, and the weighted points are returned too.
    """
    (n, k), m = limits[0].cuts.shape[:2], len(limits)
    cuts, atoms, shares = zip(*limits, strict=True)
    starts = np.cumsum([0, *(own.shape[2] for own in cuts)])
    traced = n * trace, k, int(np.max(counts))
    found = Integral(aligned(n, k), aligned(*traced), aligned(m, *traced))
    tables = (
        np.concatenate(cuts, axis=2),
        np.stack([np.broadcast_to(own, (n, k)) for own in atoms], axis=2),
        np.stack([np.broadcast_to(own, (n, k)) for own in shares], axis=2),
        cholesky,
        _sobol(m) if points is None else points,
    )
    _genz(
        *(np.ascontiguousarray(table, np.float32) for table in tables),
        starts,
        np.full(k, counts, int),
        aligned(m, LANES),
        aligned(np.diff(starts).max() + 1, 3, LANES),
        *found,
    )
    return found


@cache
def _sobol(dimensions: int) -> Array:
    from scipy.stats import qmc

    return np.ascontiguousarray(qmc.Sobol(dimensions, seed=0).random(POINTS).T, np.float32)


@inlined
def both_tails(score: Vector) -> tuple[Vector, Vector]:
    """Return the normal mass below a score and that above, each to its own relative precision."""
    tail = ndtr(0 - simd.absolute(score))
    return simd.if_less(score, 0, tail, 1 - tail), simd.if_less(score, 0, 1 - tail, tail)


@inlined
def mass_between(start: tuple[Vector, Vector], stop: tuple[Vector, Vector]) -> Vector:
    """Return the normal mass between two scores, from `both_tails` of each."""
    return simd.maximum(simd.if_less(start[0], 0.5, stop[0] - start[0], start[1] - stop[1]), 0)


@kernel
def _genz(
    cuts: Array,
    atoms: Array,
    shares: Array,
    cholesky: Array,
    points: Array,
    starts: Array,
    counts: Array,
    white: Array,
    segments: Array,
    masses: Array,
    weights: Array,
    noise: Array,
) -> None:
    """Integrate the scores one after another, each drawn from where it keeps the row in its set.

    The cuts part a score's line into segments, of which every other one is in the set. For each,
    ``segments`` holds both tails at its start, and its mass.
    """
    (n, k, m), trace = atoms.shape, len(weights) > 0
    for r in range(n):
        for s in range(k):
            total, first = simd.splat(0), s * counts[s] % points.shape[1]
            for point in range(0, counts[s], LANES):
                product = simd.splat(1)
                for a in range(m):
                    mean, inverse = simd.splat(0), 1 / simd.splat(cholesky[s, a, a])
                    for b in range(a):
                        mean += load(white, (b, 0)) * cholesky[s, a, b]
                    atom, share, n_cuts = atoms[r, s, a], shares[r, s, a], starts[a + 1] - starts[a]
                    start, within = (simd.splat(0), simd.splat(1)), simd.splat(0)
                    for i in range(n_cuts + 1):
                        stop = simd.splat(1), simd.splat(0)
                        if i < n_cuts:
                            stop = both_tails((cuts[r, s, starts[a] + i] - mean) * inverse)
                        mass = mass_between(start, stop) * (atom + share if i % 2 else atom)
                        store(segments, (i, 0, 0), start[0])
                        store(segments, (i, 1, 0), start[1])
                        store(segments, (i, 2, 0), mass)
                        start, within = stop, within + mass
                    product *= within
                    if not trace and (a + 1 == m or not simd.any_less(1e-25, product)):
                        break
                    rest = load(points, (a, first + point)) * within
                    below, above = simd.splat(0.5), simd.splat(0.5)
                    for i in range(n_cuts + 1):
                        if height := atom + share if i % 2 else atom:
                            mass = load(segments, (i, 2, 0))
                            reached, gone = simd.minimum(rest, mass), rest * (1 / height)
                            below = simd.if_less(
                                0, reached, load(segments, (i, 0, 0)) + gone, below
                            )
                            above = simd.if_less(
                                0, reached, load(segments, (i, 1, 0)) - gone, above
                            )
                            rest -= mass
                    score = ndtri(simd.minimum(below, above)) * simd.copysign(1, above - below)
                    store(white, (a, 0), score)
                    if trace:
                        store(noise, (a, r, s, point), score)
                if trace:
                    store(weights, (r, s, point), product)
                total += product
            masses[r, s] = simd.sum_lanes(total) / counts[s]
