"""The predictive law of a coupled feature, where it or others of its copula are held to sets."""

from dataclasses import dataclass

import numpy as np

from .._grid import Positions
from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, load
from .._utils.typing import Array
from .copula import ScoreTables
from .predictive import NEGLIGIBLE, CellValues, Part
from .rectangles import both_tails, end_scores, mass_between


@dataclass(frozen=True, eq=False)
class TruncatedScores(Part):
    """In each state, a sum of truncated normal laws: one for each point of the other scores."""

    tables: ScoreTables
    allowed: Array  #: For each cell, whether it is in the feature's set.
    cuts: Array  #: Shape (states, ends): that set's intervals of scores.
    heights: Array  #: Shape (rows, states, points): the laws' weights before truncation.
    means: Array  #: Of the same shape.
    deviations: Array  #: Shape (rows, states).

    @staticmethod
    def within(cuts: Array, means: Array, deviations: Array, weights: Array) -> Array:
        """Return the weighted sum over the points of the mass within the cuts, for each state."""
        ends = np.full((len(means), 1, len(cuts)), np.inf, np.float32)
        return _masses_below(ends, cuts, weights, means, deviations, np.ones_like(deviations))[:, 0]

    def add_cdf(self, at: Positions, out: Array) -> None:
        # A position outside the set stands for the last one inside, so that the CDF is flat there.
        latest = np.maximum.accumulate(self.allowed * np.arange(1, len(self.allowed) + 1))
        codes = latest[at.codes.ravel() - 1]
        fractions = np.where(codes == at.codes.ravel(), at.fractions.ravel(), codes > 0)
        ends = Positions(np.maximum(codes, 1), fractions)
        scores = np.ascontiguousarray(end_scores(self.leaves, self.tables, self.feature, ends))
        laws = self.heights, self.means, self.deviations
        below = _masses_below(scores.reshape(*out.shape, -1), self.cuts, *laws, self.weights)
        out += np.einsum("ris,rs->ri", below, self.weights, dtype=float)

    def mean(self, values: CellValues) -> Array:
        below = self.below(values.cuts)
        total = self.below(Positions(np.array([len(self.allowed)]), np.ones(1)))
        return np.where(values.steps > 0, total - below, below) @ values.steps


@kernel
def _masses_below(
    scores: Array, cuts: Array, heights: Array, means: Array, deviations: Array, weights: Array
) -> Array:
    """Return the mass within the cuts and below (rows, positions, states) scores."""
    out = np.zeros(scores.shape, np.float32)
    for r in range(len(scores)):
        for s in range(len(cuts)):
            inverse = 1 / simd.splat(deviations[r, s])
            for point in range(0, means.shape[2] if weights[r, s] > NEGLIGIBLE else 0, LANES):
                mean, height = load(means, (r, s, point)), load(heights, (r, s, point))
                for c in range(0, cuts.shape[1], 2):
                    start = both_tails((cuts[s, c] - mean) * inverse)
                    for i in range(scores.shape[1]):
                        if scores[r, i, s] > cuts[s, c]:
                            end = min(scores[r, i, s], cuts[s, c + 1])
                            mass = mass_between(start, both_tails((end - mean) * inverse))
                            out[r, i, s] += simd.sum_lanes(mass * height)
    return out
