"""The haversine metric, as product kernels over latitude and longitude in radians."""

import numpy as np

from ..._table import Schema
from ..._utils.typing import Array

LATITUDE, LONGITUDE = 0, 1
#: A kernel this wide is all but even around a circle of latitude.
_WIDEST = np.pi
#: Radians that were rounded, say to float32, may pass a limit by this much.
_SLACK = 1e-6


def bounds(values: Array, schema: Schema) -> list[tuple[float, float]]:
    """Return the sphere's extent. Longitudes start at -π, or at 0 if some pass π."""
    if not (schema.numeric and len(schema.columns) == 2):
        raise ValueError(
            "metric='haversine' needs two numeric columns, latitude and longitude in radians. "
            f"Got {schema.names}."
        )
    lows, highs = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    west = -np.pi if highs[LONGITUDE] <= np.pi + _SLACK else 0.0
    limits = np.add([[-np.pi / 2, np.pi / 2], [west, west + 2 * np.pi]], [-_SLACK, _SLACK])
    for name, low, high, (least, most) in zip(schema.names, lows, highs, limits, strict=True):
        if low < least or high > most:
            raise ValueError(
                "metric='haversine' needs latitude and then longitude, in radians, but column "
                f"{name!r} runs from {low:.4g} to {high:.4g}. Use np.radians for degrees."
            )
    return [(least, most) for least, most in limits.tolist()]


def longitude_bandwidths(bandwidth: float, latitudes: Array) -> Array:
    """Return the angles of longitude that span a bandwidth at each latitude."""
    return bandwidth / np.maximum(np.cos(latitudes), min(bandwidth / _WIDEST, 1))


def images(longitudes: Array) -> list[Array]:
    """Return the longitudes, and the same places some turns away."""
    return [longitudes + 2 * np.pi * turns for turns in range(-2, 3)]


def latitude_weights(edges: Array) -> Array:
    """Return the factor by which integrating over longitude tilts a kernel, in each bin.

    The area goes as the latitude's cosine, and the kernel's span of longitude as 1 over its root.
    """
    return np.sqrt(np.abs(np.cos((edges[1:] + edges[:-1]) / 2)))
