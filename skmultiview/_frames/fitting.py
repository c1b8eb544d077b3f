"""Fitting the blend's members, and weighing them on held-out rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy

from .._fit import Solution, average
from .._grid import Axis, Grid, Sample
from .._model.density import Model
from .._utils.parallel import thread_map
from .._utils.typing import Array
from .atlas import Rows
from .committee import MAX_FEATURES, WORTHWHILE, Committee
from .model import Blend, Flattened, encode_upright
from .shears import Shears
from .warps import Warps


class Aligned(NamedTuple):
    """An axis-aligned fit."""

    grid: Grid
    solution: Solution

    def model(self, share: float = 1) -> Model:
        """Return its density. With a small share of the blend, fewer members do as well."""
        members = [fit.tensor for fit in self.solution.fits]
        return Model(self.grid, average(members[: math.ceil(3 * share * len(members))]))

    def held_out_scores(self, held_values: Array) -> Array:
        return self.solution.held_out.scores + self.grid.encode(held_values)[1]


def fit_rotated(
    aligned: Aligned,
    refit: Callable[[Array, list[Any]], Aligned],
    sample: Sample,
    rng: np.random.Generator,
    threads: int,
    tick: Callable[[], object],
) -> Blend:
    """Blend an axis-aligned fit with further members, judged on the rows that it held out.

    ``refit(values, bounds)`` fits other values of the sample's rows, on the same folds.
    """
    grid, folds = aligned.grid, aligned.solution.held_out.shares
    rotated = np.array([_is_continuous(axis) for axis in grid.axes])
    if rotated.sum() < 2 or len(rotated) > MAX_FEATURES or not folds.any():
        return Blend(aligned.model())
    held = np.concatenate([np.flatnonzero(share) for share in folds.T])
    scores = [aligned.held_out_scores(sample.values[held])]

    # Rounded values are spread over their step, so that no region collapses onto a tie.
    steps = np.array([axis.step for axis in grid.axes]) * rotated
    spread = (sample.values + steps * (rng.random(sample.values.shape) - 0.5))[:, rotated]
    warps = Warps.learn(spread, sample.weights)
    warped, log_slopes = warps(spread)

    entropies = np.array([_entropy(grid.axes[j]) for j in np.flatnonzero(rotated)])
    entropies += np.average(log_slopes, axis=0, weights=sample.weights)
    shears, residuals = Shears.learn(warped, sample.weights, entropies, rng)
    if len(sheared := np.flatnonzero(rotated)[shears.columns]):
        flat = sample.values.copy()
        flat[:, sheared] = residuals
        second = refit(flat, _bounds(flat, sheared))
        scores.append(second.held_out_scores(flat[held]) + shears.log_jacobian(log_slopes[held]))

    codes, within_cells = encode_upright(grid, rotated, sample.values)
    upright_axes = [grid.axes[j] for j in np.flatnonzero(~rotated)]
    levels = [_normal_scores(*both, rng) for both in zip(upright_axes, codes.T, strict=True)]
    placed = np.column_stack([warped, *levels]).astype(np.float32)
    rows = Rows(warped, placed, codes, sample.weights.astype(np.float32))
    committee = Committee(rows, folds, upright_axes, threads, tick)
    groups, log_scale = committee.groups(rng), (within_cells + log_slopes.sum(axis=1))[held]
    scores += [committee.score(group) + log_scale for group in groups]

    shares = _blend(np.array(scores), committee.held_weights)
    if not shares[1:].any():
        return Blend(aligned.model())
    flattened, tasks, weights = None, [], [shares[0]]
    if len(sheared) and shares[1]:
        flattened = Flattened(second.model(shares[1]), shears, sheared)
        weights.append(shares[1])
    for group, share in zip(groups, shares[-len(groups) :], strict=True):
        # Each member takes as long to score, however small its share of the blend.
        members = group.members[: math.ceil(share * group.kept)]
        tasks += [(regions, group.reach) for regions in members]
        weights += [share / len(members) for _ in members]
    atlases = tuple(thread_map(lambda task: committee.finish(*task), tasks, threads))
    return Blend(aligned.model(shares[0]), flattened, atlases, np.array(weights), warps, rotated)


def _is_continuous(axis: Axis) -> bool:
    """Whether a column may be rotated. Few values and point masses need their own axis."""
    return axis.n_bins > 12 and axis.reference[1:-1][~np.isnan(axis.points)].sum() < 0.02


def _entropy(axis: Axis) -> float:
    """Return a column's entropy, down to the spikes and gaps that a shear would smear."""
    masses = axis.reference[1:-1]
    return -xlogy(masses, masses / np.diff(axis.edges)).sum()


def _bounds(flat: Array, sheared: Array) -> list[Any]:
    """Close the sheared columns' sides: undoing a warp would make a tail's variance infinite."""
    margins = 0.1 * np.ptp(flat, axis=0)
    pairs = zip(flat.min(axis=0) - margins, flat.max(axis=0) + margins, strict=True)
    return [pair if j in sheared else None for j, pair in enumerate(pairs)]


def _normal_scores(axis: Axis, codes: Array, rng: np.random.Generator) -> Array:
    """Spread each cell over its share of a normal law."""
    levels = np.cumsum(axis.reference)[codes - 1] - axis.reference[codes - 1] * rng.random(
        len(codes)
    )
    return ndtri(np.clip(levels, 1e-6, 1 - 1e-6))


def _blend(scores: Array, weights: Array) -> Array:
    """Return the shares of the aligned model, which is first, and of the others worth keeping."""
    kept = np.ones(len(scores), bool)
    best, shares = _stack(scores, weights)
    for member in range(1, len(scores)):
        kept[member] = False
        merit, fewer = _stack(scores[kept], weights)
        if merit > best - WORTHWHILE:
            shares = np.zeros(len(scores))
            shares[kept] = fewer
        else:
            kept[member] = True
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
