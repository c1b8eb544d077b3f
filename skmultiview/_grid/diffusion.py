"""Kernel smoothing of histograms, by diffusion toward a reference histogram.

The result is the reference times a smooth ratio. Each column of a table is a histogram, and gets
a width from its own spread and count.
"""

from typing import NamedTuple

import numpy as np

from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, Vector, load, store
from .._utils.special import exp2, log2
from .._utils.typing import Array

#: Masses no smaller than this cannot underflow in the model's products.
LEAST_MASS = 1e-14
#: The rows at which a point mass's own count weighs as much as the smooth.
_POINT_PRIOR = 3.0


class Cells(NamedTuple):
    """What the smoother knows of each code, in float32."""

    reference: Array  #: The cell's mass in the reference.
    lengths: Array  #: Its length along the diffusion; 0 for labels.
    conductances: Array  #: To the next cell.
    points: Array  #: 1 for a point mass, and otherwise 0.
    reserved: Array  #: A mass that it gets whatever the counts.

    @classmethod
    def of(cls, reference: Array, lengths: Array, points: Array, reserved: Array) -> "Cells":
        with np.errstate(divide="ignore", invalid="ignore"):
            resistances = np.where(reference > 0, lengths**2 / reference, np.inf)
            conductances = 2 / (resistances + np.append(resistances[1:], np.inf))
        return cls(*np.array([reference, lengths, conductances, points, reserved], np.float32))


def smooth(
    counts: Array,
    offsets: Array,
    ranks: Array,
    cells: Cells,
    widths: Array,
    priors: Array,
    discounts: Array,
) -> Array:
    """Return each feature's counts, smoothed, shrunk toward the reference and normalised.

    Feature j owns rows ``offsets[j]:offsets[j + 1]`` and the first ``ranks[j]`` columns. Its first
    row, for missing values, comes back as ones.

    For each feature, ``widths`` holds the kernel's deviation, in units of a histogram's over
    ``count ** (1 / 5)``. A histogram takes ``priors`` pseudo-rows from the reference, and each of
    its cells hands up to ``discounts`` rows over to the reference, as in absolute discounting.
    """
    table = simd.aligned(*counts.shape)
    scratch = simd.aligned(4, np.diff(offsets).max(), LANES, allocate=np.empty)
    _smooth(counts, offsets, ranks, *cells, widths, priors, discounts, table, *scratch)
    return table


@kernel
def _eliminate(
    reference: Array, conductances: Array, time: Vector, inverse_pivots: Array, carries: Array
) -> None:
    """Factorise the tridiagonal system. Only positive terms add, so float32 is stable."""
    excess = simd.splat(0)
    for b in range(len(reference)):
        own, flow = simd.maximum(reference[b], 1e-20) + excess, conductances[b] * time
        inverse = 1 / (own + flow)
        store(inverse_pivots, (b, 0), inverse)
        store(carries, (b, 0), flow * inverse)
        excess = own * flow * inverse


@kernel
def _diffuse(
    masses: Array, reference: Array, inverse_pivots: Array, carries: Array, out: Array
) -> None:
    """Take two implicit diffusion steps. They conserve mass."""
    for step in range(2):
        source, carried = out if step else masses, simd.splat(0)
        for b in range(len(reference)):
            value = load(source, (b, 0)) + carried
            store(out, (b, 0), value)
            carried = value * load(carries, (b, 0))
        for b in range(len(reference) - 1, -1, -1):
            own = load(out, (b, 0)) * load(inverse_pivots, (b, 0))
            carried = load(carries, (b, 0)) * carried + own
            store(out, (b, 0), carried * reference[b])


@kernel
def _spread(counts: Array, s: int, lengths: Array) -> tuple[Vector, Vector]:
    """Return the total of some columns, and their sum of squared deviations along the axis."""
    total, first, second, position = simd.splat(1e-12), simd.splat(0), simd.splat(1e-30), 0.0
    for b in range(len(lengths)):
        total += load(counts, (b, s))
        first += load(counts, (b, s)) * (position + lengths[b] / 2)
        position += lengths[b]
    mean, position = first / total, 0.0
    for b in range(len(lengths)):
        gap = position + lengths[b] / 2 - mean
        second += load(counts, (b, s)) * (gap * gap + lengths[b] * lengths[b] / 12)
        position += lengths[b]
    return total, second


@kernel
def _roughness(smoothed: Array, reference: Array, conductances: Array) -> Vector:
    """Return the Fisher information of the ratio to the reference, times the count."""
    information = simd.splat(1e-30)
    for b in range(len(reference) - 1):
        if conductances[b] > 0:
            low = load(smoothed, (b, 0)) * (1 / reference[b])
            high = load(smoothed, (b + 1, 0)) * (1 / reference[b + 1])
            information += (high - low) / (high + low) * (high - low) * (2 * conductances[b])
    return information


@kernel
def _smooth(
    counts: Array,
    offsets: Array,
    ranks: Array,
    references: Array,
    all_lengths: Array,
    all_conductances: Array,
    points: Array,
    reserved: Array,
    widths: Array,
    priors: Array,
    discounts: Array,
    table: Array,
    masses: Array,
    spare: Array,
    inverse_pivots: Array,
    carries: Array,
) -> None:
    for j in range(len(ranks)):
        start, stop, width, prior = offsets[j] + 1, offsets[j + 1], widths[j], priors[j]
        own, reference = counts[start:stop], references[start:stop]
        lengths, conductances = all_lengths[start:stop], all_conductances[start:stop]
        diffuses, pooled, rows = width > 0 and lengths[0] > 0, 0.0, 0.0
        for s in range(0, ranks[j] if diffuses else 0, LANES):
            total, squares = _spread(own, s, lengths)
            pooled += simd.sum_lanes(total * log2(squares / total))
            rows += simd.sum_lanes(total)
        for s in range(0, ranks[j], LANES):
            total = simd.splat(0)
            for b in range(len(own)):
                # A trace of the reference keeps the solves clear of denormals.
                mass = load(own, (b, s)) + (1e-12 * reference[b] if width > 0 else 0.0)
                store(masses, (b, 0), mass)
                total += mass
            if diffuses:
                # A few rows say little of their own spread, so it is shrunk toward the
                # geometric mean of all states', which a few wide ones cannot sway.
                squares = _spread(own, s, lengths)[1] + 2 * 2.0 ** (pooled / rows)
                variance = squares / (total + 1)
                time = variance * exp2(-0.4 * log2(total + 1)) / 4
                # A variance overstates the scale of a histogram with several modes. The roughness
                # of a trial smooth corrects it, as far as the rows can tell roughness from noise.
                _eliminate(reference, conductances, time / 2, inverse_pivots, carries)
                _diffuse(masses, reference, inverse_pivots, carries, spare)
                ratio = (total / _roughness(spare, reference, conductances) - 2 * time) / variance
                ratio = simd.minimum(simd.maximum(ratio, 0.05), 1)
                time *= width * width * exp2(log2(ratio) * total / (total + 60))
                _eliminate(reference, conductances, time, inverse_pivots, carries)
                _diffuse(masses, reference, inverse_pivots, carries, masses)
                _diffuse(masses, reference, inverse_pivots, carries, spare)
                # Dividing out what a second smoothing does cancels the first one's leading bias.
                for b in range(len(own)):
                    mass = load(masses, (b, 0))
                    store(masses, (b, 0), mass * (mass / simd.maximum(load(spare, (b, 0)), 1e-36)))
            # A point mass need not be like its neighbours, so its own count corrects the smooth,
            # as a gamma prior on a Poisson rate would. So does that of all other cells together.
            expected, seen = simd.splat(1e-36), simd.splat(0)
            for b in range(len(own)):
                expected += load(masses, (b, 0)) * (1 - points[start + b])
                seen += load(own, (b, s)) * (1 - points[start + b])
            rest = (seen + _POINT_PRIOR) / (expected + _POINT_PRIOR)
            kept, handed, spare_share = simd.splat(1e-36), simd.splat(prior), 0.0
            for b in range(len(own)):
                mass = load(masses, (b, 0))
                if diffuses:
                    mass *= (
                        (load(own, (b, s)) + _POINT_PRIOR) / (mass + _POINT_PRIOR)
                        if points[start + b]
                        else rest
                    )
                if discounts[j]:
                    discount = mass * discounts[j] / (mass + discounts[j])
                    mass, handed = simd.maximum(mass - discount, 0), handed + discount
                store(masses, (b, 0), mass)
                kept, spare_share = kept + mass, spare_share + reserved[start + b]
            share = simd.if_less(0, total, handed / (total + prior), 1)
            scale, share = (1 - share) / kept * (1 - spare_share), share * (1 - spare_share)
            store(table, (start - 1, s), 1)
            for b in range(len(own)):
                mass = load(masses, (b, 0)) * scale + share * reference[b] + reserved[start + b]
                mass = simd.maximum(mass, LEAST_MASS if prior * reference[b] > 0 else 0.0)
                store(table, (start + b, s), simd.if_less(mass, 1e-30, 0, mass))
