"""The shape of one column's marginal, learned from all rows."""

import numpy as np
from scipy.special import xlogy

from .._utils.simd import LANES
from .._utils.typing import Array
from .diffusion import Cells, smooth

#: The marginal's first smooth is wider, since its details are put back afterwards.
_GENEROUS = 2.0
#: A feature of the marginal is kept once its deviance passes this: about 3.5 standard errors.
_SIGNIFICANT = 12.0


def marginal_shape(counts: Array, widths: Array, smoothing: float, open_sides: Array) -> Array:
    """Estimate the bins' masses: a generous smooth, then the details that are significant."""
    # Where the rows thin out toward an open side, empty cells let the smooth fade out too.
    # Where they end abruptly, the side reflects it, as a bound does.
    places, masses = (np.append(0, np.cumsum(c)) / c.sum() for c in (widths, counts))
    outermost = np.abs(np.interp([0.1, 0.9], places, masses) - [0, 1])
    before, after = 8 * (open_sides & (outermost < 0.06))
    flat = np.pad(widths / widths.sum(), (1 + before, after), constant_values=1 / 32)
    flat /= flat.sum()
    # A vague prior keeps empty stretches possible.
    table, bins = np.zeros((len(flat), LANES), np.float32), slice(1 + before, len(flat) - after)
    table[bins, 0] = counts + 0.5 / len(counts)
    offsets, width = np.array([0, len(flat)]), np.array([_GENEROUS * smoothing])
    cells, none = Cells.of(flat, flat, 0 * flat, 0 * flat), np.zeros(1)
    fitted = smooth(table, offsets, np.ones(1, int), cells, width, none, none)[bins, 0]
    fitted = np.maximum(fitted * (counts.sum() / fitted.sum(dtype=float)), 1e-12, dtype=float)
    windows = 2 ** np.arange(int(np.log2(max(len(counts) / 8, 1))) + 1)
    for window in [*windows, *windows[-2::-1]]:
        taper = np.bartlett(2 * window + 1)
        seen, expected = (np.convolve(c, taper)[window:-window] for c in (counts, fitted))
        deviance = 2 * (xlogy(seen, seen / expected) - seen + expected) * window / (taper @ taper)
        trust = 1 - (_SIGNIFICANT / np.maximum(deviance, _SIGNIFICANT)) ** 2
        fitted = fitted * (1 + trust * ((seen + 0.5) / (expected + 0.5) - 1))
    return fitted / fitted.sum()
