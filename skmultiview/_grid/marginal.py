"""The shape of one column's marginal, learned from all rows."""

import numpy as np
from scipy.special import xlogy

from .._utils.simd import LANES
from .._utils.typing import Array
from .diffusion import Cells, smooth

#: The marginal's first smooth is wider, since its details are put back afterwards.
_GENEROUS = 2.2
#: A feature of the marginal is kept once its deviance passes this: about 3.5 standard errors.
_SIGNIFICANT = 12.0
#: The blur that a larger smoothing adds. The states widen theirs too.
_BLUR = 1.2
#: The evidence, in rows spilled past the last one, from which the rows count as ending abruptly.
_ABRUPT = 3.0
#: The share of the rows, and the most rows, that show whether they thin out toward a side.
_OUTER_SHARE, _OUTER_ROWS = 0.15, 60
#: One new row in n + 1 falls past the last of n, and seldom more than this many do.
_MOST_SPILLED = 2.0
#: The empty cells past an open side, and the share of the axis that each takes.
_MARGIN_CELLS, _MARGIN_WIDTH = 8, 1 / 32


def marginal_shape(counts: Array, widths: Array, smoothing: float, open_sides: Array) -> Array:
    """Estimate the rows in each bin, between those past each side.

    A generous smooth comes first, then the details that are significant. A ``smoothing`` above 1
    blurs the result, details and all.
    """
    width = _GENEROUS * min(smoothing, 1)
    # A vague prior keeps empty stretches possible.
    padded = counts + 0.5 / len(counts)
    fading = _smoothed(padded, widths, width, open_sides)
    reflected = _smoothed(padded, widths, width, np.zeros(2, bool))
    # The smooth fades out where the rows thin out, and is reflected where they end abruptly.
    spilled = fading[[0, -1]]
    abrupt = _trust(spilled * np.exp(-_thinning(padded, widths)), _ABRUPT)
    fading[[0, -1]] = np.minimum(spilled, _MOST_SPILLED)
    fitted = fading + np.linspace(abrupt[0], abrupt[1], len(fading)) * (reflected - fading)
    fitted[1:-1] = _with_details(counts, fitted[1:-1] * (counts.sum() / fitted[1:-1].sum()))
    if smoothing > 1:
        spilled = fitted[[0, -1]]
        fitted = _smoothed(fitted[1:-1], widths, _BLUR * np.sqrt(smoothing**2 - 1), open_sides)
        fitted[[0, -1]] += spilled
    return fitted * (counts.sum() / fitted[1:-1].sum())


def _thinning(counts: Array, widths: Array) -> Array:
    """Return by how many standard errors each side's outer rows lie further in than even ones."""
    places, ranks = (np.append(0, np.cumsum(c)) for c in (widths, counts))
    outer = np.linspace(0, min(_OUTER_SHARE * ranks[-1], _OUTER_ROWS), 33)
    inward = np.interp([outer, ranks[-1] - outer], ranks, places)
    inward = np.abs(inward - inward[:, :1]) + 1e-300
    return (inward.mean(axis=1) / inward[:, -1] - 0.5) * np.sqrt(12 * outer[-1])


def _smoothed(counts: Array, widths: Array, width: float, open_sides: Array) -> Array:
    """Return the smoothed counts, between the counts that spill past each open side."""
    before, after = _MARGIN_CELLS * open_sides
    margin = np.full(_MARGIN_CELLS + 1, _MARGIN_WIDTH)
    flat = np.concatenate([margin[: 1 + before], widths / widths.sum(), margin[:after]])
    flat /= flat.sum()
    table, bins = np.zeros((len(flat), LANES), np.float32), slice(1 + before, len(flat) - after)
    table[bins, 0] = counts
    cells, none = Cells.of(flat, flat, 0 * flat, 0 * flat), np.zeros(1)
    layout = np.array([0, len(flat)]), np.ones(1, int)
    masses = smooth(table, *layout, cells, np.array([width]), none, none)[:, 0].astype(float)
    masses = np.hstack([masses[1 : bins.start].sum(), masses[bins], masses[bins.stop :].sum()])
    return np.maximum(masses * counts.sum(), 1e-12)


def _with_details(counts: Array, fitted: Array) -> Array:
    """Move toward the counts, in windows of every size, wherever they differ significantly."""
    windows = 2 ** np.arange(int(np.log2(max(len(counts) / 8, 1))) + 1)
    for window in [*windows, *windows[-2::-1]]:
        taper = np.bartlett(2 * window + 1)
        seen, expected = (np.convolve(c, taper)[window:-window] for c in (counts, fitted))
        deviance = 2 * (xlogy(seen, seen / expected) - seen + expected) * window / (taper @ taper)
        trust = _trust(deviance, _SIGNIFICANT)
        fitted = fitted * (1 + trust * ((seen + 0.5) / (expected + 0.5) - 1))
    return fitted


def _trust(evidence: Array, threshold: float) -> Array:
    """Rise from 0 at the threshold toward 1."""
    return 1 - (threshold / np.maximum(evidence, threshold)) ** 2
