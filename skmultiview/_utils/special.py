"""Special functions of SIMD vectors, by Chebyshev interpolation to nearly float32's precision."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from . import simd
from .simd import Vector, inlined
from .typing import Array

LOG2_E = math.log2(math.e)
#: Normal scores stop at the level of this tail probability, about 7 deviations out.
LEAST_TAIL = 1e-12


def _interpolant(function: Callable[[Array], Array], degree: int, low: float, high: float) -> Array:
    """Return a polynomial's coefficients, highest first, in x less the interval's middle."""
    half = (high - low) / 2
    series = Chebyshev.interpolate(lambda x: function(x + low + half), degree, [-half, half])
    return series.convert(kind=Polynomial).coef[::-1].astype(np.float32)


def _score_ratio(root: Array) -> Array:
    """Return ``ndtri(u) / (2u - 1)``, which is nearly linear in ``sqrt(3 - log2(4u(1 - u)))``."""
    product = 2 ** (3 - root**2)
    gap = np.sqrt(1 - product)
    return -special.ndtri(product / (2 + 2 * gap)) / gap


_ROOTS = math.sqrt(3), math.sqrt(3 - math.log2(4 * LEAST_TAIL))
_MIDDLE_ROOT = sum(_ROOTS) / 2
_EXP2 = _interpolant(np.exp2, 5, 0, 1)
_LOG2 = _interpolant(lambda x: np.log2(x) / (x - 1), 7, 1, 2)
_NDTRI = _interpolant(_score_ratio, 11, *_ROOTS)
_NDTR = _interpolant(lambda t: special.erfcx((1 / t - 1) * 8**0.5) / (2 * t), 7, 0.2, 1)


@inlined
def _horner(coefficients: Array, x: Vector) -> Vector:
    """Evaluate a polynomial of odd degree as two chains in x**2, which overlap in time."""
    square, odd, even = x * x, simd.splat(coefficients[0]), simd.splat(coefficients[1])
    for i in range(2, len(coefficients), 2):
        odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
    return odd * x + even


@inlined
def exp2(x: Vector) -> Vector:
    """Return ``2 ** x``. Below ``2 ** -64`` it is 0, so that products do not become denormal."""
    whole = simd.floor(simd.maximum(x, -64))
    return simd.if_less(x, -64, 0, _horner(_EXP2, x - whole - 0.5) * simd.power_of_two(whole))


@inlined
def log2(x: Vector) -> Vector:
    mantissa = simd.mantissa(x)
    return simd.exponent(x) + (mantissa - 1) * _horner(_LOG2, mantissa - 1.5)


@inlined
def ndtri(u: Vector) -> Vector:
    """Return the standard normal quantile."""
    root = simd.sqrt(1 - log2(simd.maximum(u * (1 - u), LEAST_TAIL)))
    return (2 * u - 1) * _horner(_NDTRI, root - _MIDDLE_ROOT)


@inlined
def ndtr(z: Vector) -> Vector:
    """Return the standard normal CDF. The lower tail keeps its relative precision."""
    t = 4 / (4 + simd.absolute(z))
    tail = t * _horner(_NDTR, t - 0.6) * exp2(z * z * (-LOG2_E / 2))
    return simd.if_less(z, 0, tail, 1 - tail)
