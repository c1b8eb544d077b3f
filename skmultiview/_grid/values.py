"""What a column's values reveal: its distinct values, rounding step and point masses."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

#: Whole numbers that are all multiples of a larger step than this only changed units.
MAX_WHOLE_STEP = 1e6


@dataclass(frozen=True)
class Extent:
    """What must be known of all of a column's rows, however few are sampled."""

    low: float
    high: float
    whole: bool


def rank_values(column: Array) -> tuple[Array, Array]:
    """Return the distinct values, and each row's index into them (-1 if missing).

    Values that differ by rounding error alone, as 0.3 and 0.1 + 0.2 do, are one value.
    """
    known = ~np.isnan(column)
    values, inverse, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    ranks = np.full(len(column), -1)
    if not len(values):
        return values, ranks
    spread = values[3 * len(values) // 4] - values[len(values) // 4]
    noise = 4 * np.spacing(np.abs(values[1:])) + 1e-13 * spread
    whole = (values == np.rint(values)) & (np.abs(values) < 2**51)
    apart = (np.diff(values) > noise) | (whole[1:] & whole[:-1])
    # A long run of close values is no rounding error: they are as fine as floats can be there.
    run = np.cumsum(apart)
    apart |= np.bincount(run, np.diff(values) * ~apart)[run] > noise
    group = np.concatenate([[0], np.cumsum(apart)])
    ranks[known] = group[inverse]
    if apart.all():
        return values, ranks
    commonest = np.lexsort((counts, group))[np.append(apart, True)]
    return values[commonest], ranks


def rounding_step(values: Array) -> float:
    """Return the spacing of the lattice that the distinct values lie on, or 0 if none."""
    gaps = np.diff(values)
    if not len(gaps):
        return 0.0
    ordered = np.sort(gaps)
    for smallest in ordered[[0, len(gaps) // 20, len(gaps) // 4]]:
        step = ordered[(ordered > 0.9 * smallest) & (ordered < 1.1 * smallest)].mean()
        multiples = np.rint(gaps / step)
        fits = (np.abs(gaps / step - multiples) < 0.05) & (multiples > 0)
        near = multiples <= 100  # An error in the step grows with the multiple.
        if near.mean() >= 0.5 and fits[near].mean() >= 0.95:
            return float(gaps[fits & near].sum() / multiples[fits & near].sum())
    return 0.0


def point_masses(values: Array, ties: Array, step: float, limit: int) -> Array:
    """Return the indices of values tied far beyond their neighbours, the heaviest first."""
    total = ties.sum()
    common = ties >= max(np.clip(0.2 * total, 3, 10), total / 1000)
    if step:
        adjacent = np.diff(values) < 1.5 * step
        before, after = np.append(0, ties[:-1] * adjacent), np.append(ties[1:] * adjacent, 0)
        background = np.maximum(before, after)
        common &= (ties > 3 * background + 3 * np.sqrt(background)) | (
            (ties >= 0.2 * total) & (ties >= 10)
        )
    found = np.flatnonzero(common)
    return found[np.argsort(-ties[found], kind="stable")[:limit]]
