"""Smoothing of the components' histograms, by diffusion toward the column's own shape.

A histogram is the column's marginal, called the reference, times a smooth ratio. So spikes,
gaps and bounds are learned once from all rows, and each component pays only for its ratio.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from .._model import LEAST_MASS, Leaves
from .._utils.parallel import kernel
from .._utils.typing import Array

#: The rule of thumb: a kernel's deviation is this times a component's, over count ** (1 / 5).
_RULE_OF_THUMB = 1.4
#: The marginal's first smooth is wider, since its details are put back afterwards.
_GENEROUS = 2.0
#: A feature of the marginal is kept once its deviance passes this: about 3.5 standard errors.
_SIGNIFICANT = 12.0


class Smoothing(NamedTuple):
    """Multiples of the rule-of-thumb kernel width and pseudo-count."""

    width: float
    prior: float
    #: A further multiple of each feature's width. Above 1 it raises the prior too, by its square.
    by_feature: Array | float = 1.0


@dataclass(frozen=True, eq=False)
class Smoother:
    """Turns counts into leaves. Its arrays are laid out as the leaves' rows are."""

    offsets: Array
    reference: Array  #: The mass of each cell in its column's marginal.
    lengths: Array  #: Each cell's length along the diffusion's coordinate; 0 for labels.
    priors: Array  #: For each feature, the pseudo-rows that a component takes from the reference.

    def references(self) -> list[Array]:
        return [part[1:] for part in np.split(self.reference, self.offsets[1:-1])]

    def __call__(self, counts: Array, smoothing: Smoothing) -> Leaves:
        width, prior, by_feature = smoothing
        widths = np.full(len(self.priors), _RULE_OF_THUMB * width) * by_feature
        priors = self.priors * prior * np.maximum(by_feature, 1) ** 2
        table = _smooth(counts, self.offsets, self.reference, self.lengths, widths, priors)
        return Leaves(table, self.offsets)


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
    padded = np.pad(counts + 0.5 / len(counts), (1 + before, after)).astype(np.float32)[:, None]
    offsets, width = np.array([0, len(flat)]), np.array([_GENEROUS * smoothing])
    fitted = _smooth(padded, offsets, flat, flat, width, np.zeros(1))[1 + before :, 0]
    fitted = fitted[: len(counts)]
    fitted = np.maximum(fitted * (counts.sum() / fitted.sum(dtype=float)), 1e-12, dtype=float)
    windows = 2 ** np.arange(int(np.log2(max(len(counts) / 8, 1))) + 1)
    for window in [*windows, *windows[-2::-1]]:
        taper = np.bartlett(2 * window + 1)
        seen, expected = (np.convolve(c, taper)[window:-window] for c in (counts, fitted))
        deviance = 2 * (xlogy(seen, seen / expected) - seen + expected) * window / (taper @ taper)
        trust = 1 - (_SIGNIFICANT / np.maximum(deviance, _SIGNIFICANT)) ** 2
        fitted = fitted * (1 + trust * ((seen + 0.5) / (expected + 0.5) - 1))
    return fitted / fitted.sum()


@kernel
def _eliminate(
    reference: Array, conductances: Array, times: Array, inverse_pivots: Array, carries: Array
) -> None:
    """Factorise each column's tridiagonal system. Only positive terms add, so float32 is stable."""
    excess = np.zeros(len(times), np.float32)
    for b in range(len(reference)):
        mass, conductance = np.float32(max(reference[b], 1e-20)), conductances[b]
        for s in range(len(times)):
            own, flow = mass + excess[s], conductance * times[s]
            inverse_pivots[b, s] = np.float32(1) / (own + flow)
            carries[b, s] = flow * inverse_pivots[b, s]
            excess[s] = own * carries[b, s]


@kernel
def _diffuse(
    masses: Array, reference: Array, inverse_pivots: Array, carries: Array, out: Array
) -> None:
    """Take two implicit diffusion steps for all columns at once. They conserve mass."""
    size, k = len(reference), masses.shape[1]
    carried = np.empty(k, np.float32)
    for source in (masses, out):
        for s in range(k):
            carried[s] = 0
        for b in range(size):
            for s in range(k):
                value = source[b, s] + carried[s]
                out[b, s], carried[s] = value, value * carries[b, s]
        for b in range(size - 1, -1, -1):
            mass = np.float32(reference[b])
            for s in range(k):
                carried[s] = out[b, s] * inverse_pivots[b, s] + carries[b, s] * carried[s]
                out[b, s] = carried[s] * mass


@kernel
def _variances(counts: Array, lengths: Array, totals: Array) -> Array:
    """Return each column's variance along the axis."""
    k = counts.shape[1]
    first, second = np.zeros(k), np.zeros(k)
    position = 0.0
    for b in range(len(lengths)):
        center = position + lengths[b] / 2
        square = center * center + lengths[b] ** 2 / 12
        position += lengths[b]
        for s in range(k):
            first[s] += counts[b, s] * center
            second[s] += counts[b, s] * square
    pooled, rows = 0.0, 0.0
    for s in range(k):
        second[s] = max(second[s] - first[s] ** 2 / totals[s], 1e-30)
        pooled += totals[s] * math.log(second[s] / totals[s])
        rows += totals[s]
    typical = math.exp(pooled / rows)  # A geometric mean, which a few wide columns cannot sway.
    for s in range(k):
        # A few rows say little of their own spread, so they borrow the other components'.
        second[s] = (second[s] + 2 * typical) / (totals[s] + 1) + 1e-30
    return second


@kernel
def _roughness(smoothed: Array, reference: Array, conductances: Array) -> Array:
    """Return the Fisher information of each column's ratio to the reference, times its count."""
    information = np.zeros(smoothed.shape[1], np.float32)
    for b in range(len(reference) - 1):
        if conductances[b] > 0:
            here, ahead = np.float32(1 / reference[b]), np.float32(1 / reference[b + 1])
            conductance = 2 * conductances[b]
            for s in range(smoothed.shape[1]):
                low, high = smoothed[b, s] * here, smoothed[b + 1, s] * ahead
                information[s] += (high - low) / (high + low) * (high - low) * conductance
    return information


@kernel
def _smooth_feature(
    counts: Array, totals: Array, reference: Array, lengths: Array, width: float, scratch: Array
) -> None:
    """Smooth one feature's columns in place, each with a width from its own shape and count."""
    size, k = counts.shape
    inverse_pivots, carries, spare = scratch[0], scratch[1], scratch[2]
    conductances, times = np.zeros(size, np.float32), np.empty(k, np.float32)
    for b in range(size - 1):
        if reference[b] > 0 and reference[b + 1] > 0:
            resistance = lengths[b] ** 2 / reference[b] + lengths[b + 1] ** 2 / reference[b + 1]
            conductances[b] = 2 / resistance
    variances, rates = _variances(counts, lengths, totals), np.empty(k)
    for s in range(k):
        rates[s] = (totals[s] + 1) ** -0.4
        times[s] = 0.5 * variances[s] * rates[s] / 4
    # A variance overstates the scale of a column with several modes. The roughness of a trial
    # smooth corrects it, as far as the column has the rows to tell roughness from noise.
    _eliminate(reference, conductances, times, inverse_pivots, carries)
    _diffuse(counts, reference, inverse_pivots, carries, spare)
    information = _roughness(spare, reference, conductances)
    for s in range(k):
        ratio = (totals[s] / (information[s] + 1e-30) - 4 * times[s]) / variances[s]
        ratio = min(max(ratio, 0.05), 1.0) ** (totals[s] / (totals[s] + 60))
        times[s] = width**2 * ratio * variances[s] * rates[s] / 4
    _eliminate(reference, conductances, times, inverse_pivots, carries)
    _diffuse(counts, reference, inverse_pivots, carries, counts)
    _diffuse(counts, reference, inverse_pivots, carries, spare)
    # Dividing out what a second smoothing does cancels the first one's leading bias.
    for b in range(size):
        for s in range(k):
            counts[b, s] *= counts[b, s] / max(spare[b, s], np.float32(1e-36))


@kernel
def _smooth(
    counts: Array, offsets: Array, reference: Array, lengths: Array, widths: Array, priors: Array
) -> Array:
    k, longest = counts.shape[1], 0
    for j in range(len(priors)):
        longest = max(longest, offsets[j + 1] - offsets[j])
    table, scratch = np.empty(counts.shape, np.float32), np.empty((3, longest, k), np.float32)
    totals, scales, shares = np.empty(k), np.empty(k), np.empty(k)
    for j in range(len(priors)):
        start, stop, width = offsets[j] + 1, offsets[j + 1], widths[j]
        out, masses = table[start:stop], reference[start:stop]
        for s in range(k):
            table[start - 1, s], totals[s], scales[s] = 1, 0, 0
        for b in range(len(out)):
            # A trace of the reference keeps the solves clear of denormals.
            trace = np.float32(1e-12 * masses[b] if width > 0 else 0)
            for s in range(k):
                out[b, s] = counts[start + b, s] + trace
                totals[s] += out[b, s]
        if width > 0 and lengths[start] > 0:
            _smooth_feature(out, totals, masses, lengths[start:stop], width, scratch)
        for b in range(len(out)):
            for s in range(k):
                scales[s] += out[b, s]
        for s in range(k):
            shares[s] = priors[j] / (totals[s] + priors[j]) if totals[s] > 0 else 1.0
            scales[s] = (1 - shares[s]) / max(scales[s], 1e-300)
        for b in range(len(out)):
            floor = LEAST_MASS if priors[j] * masses[b] > 0 else 0.0
            for s in range(k):
                value = max(out[b, s] * scales[s] + shares[s] * masses[b], floor)
                out[b, s] = value if value > 1e-30 else 0
    return table
