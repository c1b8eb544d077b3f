"""Growing the regions, charting them, and weighing the results on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._grid import Axis, Grid, Sample
from .._model import Model
from .._parallel import thread_map
from .._solvers import Solution, average, divide, pool
from .._typing import Array
from .atlas import Atlas, Rows
from .model import Blend
from .regions import Regions
from .warps import Warps

#: The regions of all members together, and the floats in their frames, set scoring's cost.
_MAX_REGIONS = 1024
_MAX_FLOATS = 2**19
_MEMBERS = 4
#: A group of atlases must add this many nats a row to earn its time in scoring.
_WORTHWHILE = 0.02


class _Group(NamedTuple):
    """Members with equally many regions, and how far their histograms reach."""

    members: list[Regions]
    reach: int
    kept: int  #: How many of the members go into the model.


def fit_rotated(
    grid: Grid,
    solution: Solution,
    sample: Sample,
    rng: np.random.Generator,
    threads: int,
    tick: Callable[[], object],
) -> Blend:
    """Blend an axis-aligned fit with atlases, judged on the rows that its search held out."""
    aligned, held_out = Model(grid, solution.tensor), solution.held_out
    axes, n_folds = grid.axes, held_out.shares.shape[1]
    rotated = np.array([_is_continuous(axis) for axis in axes])
    if rotated.sum() < 2 or _MEMBERS * len(axes) ** 2 > _MAX_FLOATS or not len(held_out.scores):
        return Blend(aligned)
    # Rounded values are spread over their step, so that no region collapses onto a tie.
    steps = np.array([axis.step for axis in axes]) * rotated
    values = sample.values + steps * (rng.random(sample.values.shape) - 0.5)
    warps = Warps.learn(values[:, rotated], sample.weights)
    warped, log_jacobian = warps(values[:, rotated])
    codes = grid.encode(sample.values)[0].compress(~rotated, axis=1)
    upright_axes = [axis for axis, turns in zip(axes, rotated, strict=True) if not turns]
    scores = [_normal_scores(*both, rng) for both in zip(upright_axes, codes.T, strict=True)]
    placed = np.column_stack([warped, *scores]).astype(np.float32)
    rows = Rows(warped, placed, codes, sample.weights.astype(np.float32))
    committee = _Committee(rows, held_out.shares, upright_axes, threads, tick)

    levels = committee.grow(rng)
    # Coarser atlases reach further, for the rows that fall between or beyond the fine ones.
    groups = [_Group(levels[0][:n_folds], 12, 1)]
    groups += [_Group(level[:n_folds], 6, 1) for level in levels[1:-3][-1:]]
    # Scoring takes time for every region, so a small table's finest level keeps fewer members.
    kept = int(np.clip(sample.weights.sum() / 24 / len(levels[-1][0]), 2, _MEMBERS))
    groups += [_Group(level[: max(kept, n_folds)], 4, kept) for level in levels[1:][-1:]]
    held = np.concatenate([np.flatnonzero(share) for share in held_out.shares.T])
    within_cells = grid.encode(np.where(rotated, sample.values[held], np.nan))[1]
    baseline = held_out.scores + within_cells - log_jacobian[held]
    shares = _blend(np.array([baseline, *map(committee.score, groups)]), committee.held_weights)

    tasks, weights = [], [shares[0]]
    for group, share in zip(groups, shares[1:], strict=True):
        if share:
            tasks += [(regions, group.reach) for regions in group.members[: group.kept]]
            weights += [share / group.kept] * group.kept
    if not tasks:
        return Blend(aligned)
    atlases = thread_map(lambda task: committee.finish(*task), tasks, threads)
    # With a small share, the aligned model only supplies tails, which one member does as well.
    members = [fit.tensor for fit in solution.fits]
    aligned = Model(grid, average(members[: math.ceil(3 * shares[0] * len(members))]))
    return Blend(aligned, tuple(atlases), np.array(weights), warps, rotated)


@dataclass(eq=False)
class _Committee:
    """Members that each leave out one fold, as those of the axis-aligned search do."""

    rows: Rows
    shares: Array
    upright_axes: list[Axis]
    threads: int
    tick: Callable[[], object]

    def __post_init__(self) -> None:
        parts = divide(self.rows.weights, self.shares, *self.rows[:-1])
        self.folds = [(Rows(*training), Rows(*held)) for training, held in parts]
        self.held_weights = np.concatenate([held.weights for _, held in self.folds], dtype=float)

    def grow(self, rng: np.random.Generator) -> list[list[Regions]]:
        """Return the members at 1, 2, 4, ... regions, for as long as doubling pays."""
        d, n_rotated = self.rows.placed.shape[1], self.rows.warped.shape[1]
        limit = min(_MAX_REGIONS, _MAX_FLOATS / d**2) / _MEMBERS
        limit = min(limit, self.rows.weights.sum() / (d + 4))
        members, levels = [Regions.whole(d, n_rotated)] * _MEMBERS, []
        merits: list[float] = []
        while True:
            results = thread_map(self._refine, list(enumerate(members)), self.threads)
            levels.append([regions for regions, _ in results])
            scores = pool([scores for _, scores in results], len(self.folds))
            # The blend's tails will be heavier than a Gaussian's, so outliers are capped.
            capped = np.maximum(scores, np.quantile(scores, 0.01))
            merits.append(np.average(capped, weights=self.held_weights) - _WORTHWHILE * len(merits))
            self.tick()
            best = int(np.argmax(merits))
            if 2 * len(members[0]) > limit or len(levels) - best > 2:
                return levels[: best + 1]
            members = [regions.split(rng) for regions in levels[-1]]

    def score(self, group: _Group) -> Array:
        """Return the held-out rows' log-densities under a group's atlases."""

        def run(member: int) -> Array:
            training, held = self.folds[member % len(self.folds)]
            atlas = Atlas.fit(group.members[member], training, self.upright_axes, group.reach)
            self.tick()
            return atlas.log_density(held.warped, held.upright)

        return pool(thread_map(run, range(len(group.members)), self.threads), len(self.folds))

    def finish(self, regions: Regions, reach: int) -> Atlas:
        """Refit a member on all rows."""
        regions = regions.refined(self.rows.placed, self.rows.weights, 3)
        self.tick()
        return Atlas.fit(regions, self.rows, self.upright_axes, reach)

    def _refine(self, task: tuple[int, Regions]) -> tuple[Regions, Array]:
        member, regions = task
        training, held = self.folds[member % len(self.folds)]
        regions = regions.refined(training.placed, training.weights, 6 if len(regions) > 1 else 1)
        return regions, regions.log_density(held.placed)


def _is_continuous(axis: Axis) -> bool:
    """Whether a column may be rotated. Few values and point masses need their own axis."""
    return axis.n_bins > 12 and axis.reference[1:-1][~np.isnan(axis.points)].sum() < 0.02


def _normal_scores(axis: Axis, codes: Array, rng: np.random.Generator) -> Array:
    """Spread each cell over its share of a normal law."""
    levels = np.cumsum(axis.reference)[codes - 1] - axis.reference[codes - 1] * rng.random(
        len(codes)
    )
    return ndtri(np.clip(levels, 1e-6, 1 - 1e-6))


def _blend(scores: Array, weights: Array) -> Array:
    """Return the shares of the aligned model, which is first, and of the groups worth keeping."""
    kept = np.ones(len(scores), bool)
    best, shares = _stack(scores, weights)
    for group in range(1, len(scores)):
        kept[group] = False
        merit, fewer = _stack(scores[kept], weights)
        if merit > best - _WORTHWHILE:
            shares = np.zeros(len(scores))
            shares[kept] = fewer
        else:
            kept[group] = True
    return shares


def _stack(scores: Array, weights: Array) -> tuple[float, Array]:
    """Return the best mean log-density of a mixture, and its shares, by EM.

    The first member keeps at least one row's worth.
    """
    top, shares = scores.max(axis=0), np.full(len(scores), 1 / len(scores))
    densities = np.exp(np.maximum(scores - top, -300))
    for _ in range(50):
        mixed = np.einsum("m,mr->r", shares, densities)
        counts = shares * np.einsum("mr,r->m", densities, weights / mixed)
        counts[0] += 1
        shares = counts / counts.sum()
    return float(np.average(np.log(mixed) + top, weights=weights)), shares
