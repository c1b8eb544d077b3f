"""An atlas: for each region, a low-rank histogram over the region's own coordinates."""

import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from .._grid import Axis, Grid, Smoothing, Warp
from .._model import CODE, CP, Leaves, normalized
from .._utils.parallel import blocks, kernel
from .._utils.typing import Array
from .regions import Frames, Regions, project

#: A histogram's components start at these scales and weights, so that they can have heavy tails.
_SCALES = np.array([0.6, 0.85, 1.1, 1.6])
_WEIGHTS = np.array([0.15, 0.4, 0.35, 0.1])
_RANK = len(_SCALES)
_BINS_PER_DEVIATION = 6
#: The rows that each component of each region borrows from its kin in all regions.
_BORROWED = 30


class Rows(NamedTuple):
    """Training rows in an atlas's terms."""

    warped: Array  #: The columns that frames rotate.
    placed: Array  #: Those, then the others as normal scores: what the regions divide.
    upright: Array  #: The codes of the other columns, which keep their own axes.
    weights: Array


class _Pairs(NamedTuple):
    """Each row with each region that reaches it."""

    rows: Array
    codes: Array
    log_scales: Array  #: What turns the cell's probability into a density of the warped values.


@dataclass(frozen=True, eq=False)
class Atlas:
    """All regions share a grid, and their components stand side by side in one CP tensor.

    A histogram ends a few deviations out. So a row meets few regions, and skipping the
    others is exact.
    """

    frames: Frames
    grid: Grid
    tensor: CP

    def __reduce__(self) -> tuple[Any, ...]:
        return Atlas, (self.frames, self.grid, self.tensor)  # Leave the cached tensor behind.

    @classmethod
    def fit(cls, regions: Regions, rows: Rows, upright_axes: list[Axis], reach: int) -> "Atlas":
        """Fit the histograms by EM over the whole mixture, with the frames held still."""
        d, axis = rows.warped.shape[1], _standard_axis(reach)
        grid = Grid([axis] * d + upright_axes)
        bells = np.exp(-((grid.means(0)[:, None] / _SCALES) ** 2) / 2) + 1e-5
        factors = [normalized(bells * (axis.reference > 0)[:, None], axis=0)] * d
        factors += [np.outer(upright.reference, np.ones(_RANK)) for upright in upright_axes]
        leaves = Leaves.stack([np.tile(factor, len(regions)) for factor in factors])
        atlas = cls(
            regions.frames.leading(d), grid, CP(np.outer(regions.weights, _WEIGHTS).ravel(), leaves)
        )
        parts = [Rows(*(array[part] for array in rows)) for part in blocks(len(rows.warped), 8192)]
        pairs = [atlas._likely_pairs(part) for part in parts]
        for _ in range(3):
            atlas = atlas._updated(reduce(operator.add, map(atlas._counts, pairs, parts)))
        return atlas

    def log_density(self, warped: Array, upright: Array) -> Array:
        """Return the log of a density in the warped values, and a probability in the codes."""
        return self._weigh(self._pairs(warped, upright), len(warped))[0]

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the warped and the upright values of n draws."""
        states = self.tensor.draw_states(np.zeros((1, len(self.grid.axes)), CODE), n, rng)
        values, d = self.grid.decode(self.tensor.leaves.draw(states, rng)), len(self.frames.maps)
        return self.frames.restore(states[:, 0] // _RANK, values[:, :d]), values[:, d:]

    @cached_property
    def _by_region(self) -> CP:
        """The same numbers, read as a tensor of small rank whose cells are (cell, region) pairs.

        One more feature, whose cell is the region, holds the components' weights.
        """
        leaves, weights = self.tensor.leaves, self.tensor.weights
        table = np.vstack([leaves.table, weights], dtype=np.float32).reshape(-1, _RANK)
        return CP(np.ones(_RANK), Leaves(table, leaves.offsets * len(self.frames)))

    def _pairs(self, warped: Array, upright: Array) -> _Pairs:
        maps, reach = self.frames.maps, np.float32(self.grid.axes[0].edges[-1])
        log_scales = self.frames.log_volumes + len(maps) * math.log(_BINS_PER_DEVIATION)
        rows, codes = _find_pairs(warped, upright, maps, reach)
        return _Pairs(rows, codes, log_scales[codes[:, -1]])

    def _likely_pairs(self, rows: Rows) -> _Pairs:
        pairs = self._pairs(rows.warped, rows.upright)
        likely = self._weigh(pairs, len(rows.warped))[1] > 1e-3
        return _Pairs(*(array[likely] for array in pairs))

    def _weigh(self, pairs: _Pairs, n_rows: int) -> tuple[Array, Array]:
        """Return each row's log-density, and each pair's share of it."""
        logs = self._by_region.log_prob(pairs.codes) + pairs.log_scales
        return _sum_by_row(logs, pairs.rows, n_rows)

    def _counts(self, pairs: _Pairs, rows: Rows) -> Array:
        weights = self._weigh(pairs, len(rows.warped))[1] * rows.weights[pairs.rows]
        return self._by_region.statistics(pairs.codes, weights).leaf_counts

    def _updated(self, counts: Array) -> "Atlas":
        """Smooth each region's counts, after lending them some of all regions' together."""
        n_regions, smoother = len(self.frames), self.grid.smoother
        totals, counts = counts[-n_regions:], counts[:-n_regions].reshape(-1, n_regions, _RANK)
        shared = smoother(counts.sum(axis=1), Smoothing(1.0, 1.0)).table
        # Whitened coordinates look alike in all regions. Upright columns need not.
        shared[: smoother.offsets[len(self.frames.maps)]] *= _BORROWED
        lent = (counts + shared[:, None]).reshape(len(counts), -1)
        weights = totals + 1e-9 + 2 * normalized(totals.sum(axis=0, dtype=float))
        leaves = smoother(lent, Smoothing(1.2, 0.1))
        return replace(self, tensor=CP(normalized(weights.ravel()), leaves))


def _standard_axis(reach: int) -> Axis:
    """Return even bins for whitened values, with no tails and a bell-shaped reference."""
    edges = np.linspace(-reach, reach, 2 * reach * _BINS_PER_DEVIATION + 1)
    reference = np.pad(normalized(np.diff(stdtr(8, edges))), 1)
    points = np.full(len(edges) - 1, np.nan)
    return Axis(edges, points, Warp(0, 3), whole=False, step=0, reference=reference)


@kernel
def _find_pairs(
    warped: Array, upright: Array, maps: Array, reach: np.float32
) -> tuple[Array, Array]:
    """Return the row and the codes of each pair. Even bins make a code one multiplication."""
    (n, d), n_regions, n_upright = warped.shape, maps.shape[2], upright.shape[1]
    rows, count = np.empty(16 * n + n_regions, np.int32), 0
    codes = np.empty((len(rows), d + n_upright + 1), np.int32)
    coordinates, sizes = np.empty((2, d, n_regions), np.float32), np.empty(n_regions, np.float32)
    near = np.empty(n_regions, np.uint32)
    density, last = np.float32(_BINS_PER_DEVIATION), np.int32(2 * reach * _BINS_PER_DEVIATION - 1)
    r = 0
    while r < n:
        # Growing the arrays out here keeps the loops below free of reference counting.
        if count + n_regions > len(rows):
            rows, codes = np.concatenate((rows, rows)), np.concatenate((codes, codes))
        while r < n and count + n_regions <= len(rows):
            side = project(warped, r, maps, coordinates)
            for k in range(n_regions):
                sizes[k] = 0
            for j in range(d):
                for k in range(n_regions):
                    size = abs(coordinates[side, j, k])
                    sizes[k] = size if size > sizes[k] else sizes[k]
            n_near = np.uint64(0)
            for k in range(n_regions):
                near[n_near] = k
                n_near += np.uint64(sizes[k] < reach)
            for m in range(n_near):
                p, region = np.uint64(count), near[m]
                for j in range(d):
                    cell = min(np.int32((coordinates[side, j, region] + reach) * density), last)
                    codes[p, j] = (cell + 2) * n_regions + region
                for j in range(n_upright):
                    codes[p, d + j] = upright[r, j] * n_regions + region
                rows[p], codes[p, d + n_upright] = r, region
                count += 1
            r += 1
    return rows[:count], codes[:count]


@kernel
def _sum_by_row(logs: Array, rows: Array, n_rows: int) -> tuple[Array, Array]:
    tops, totals = np.full(n_rows, -1e300), np.zeros(n_rows)
    shares = np.empty(len(logs), np.float32)
    for p in range(len(logs)):
        tops[rows[p]] = max(tops[rows[p]], logs[p])
    for p in range(len(logs)):
        shares[p] = math.exp(np.float32(max(logs[p] - tops[rows[p]], -60.0)))
        totals[rows[p]] += shares[p]
    for p in range(len(logs)):
        shares[p] /= totals[rows[p]]
    for r in range(n_rows):
        tops[r] += math.log(totals[r])
    return tops, shares
