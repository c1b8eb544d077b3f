"""A density on even pixels, blurred just enough for clean contours."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .._utils.typing import Array
from ._scale import Scale

_PIXELS = 240
#: The blurs to try, as shares of an axis. The least hides the bins' corners.
_LEAST_BLUR, _MOST_BLUR, _BLUR_STEPS = 0.008, 0.025, 7
_MOVED_MASS = 0.035
#: An island or a hole is a speck if it covers less of the panel than this.
_SPECK_AREA, _MOST_SPECKS = 0.002, 3


def region_levels(density: Array, volumes: Array | float, masses: Array) -> Array:
    """Return the density at the border of the highest-density region of each mass."""
    order = np.argsort(-density, axis=None)
    inside = np.searchsorted(np.cumsum((density * volumes).ravel()[order]), masses)
    return density.ravel()[order[np.minimum(inside, len(order) - 1)]]


@dataclass(frozen=True, eq=False)
class Raster:
    """The mass of each pixel. A label has one pixel."""

    centers: list[Array]
    masses: Array
    numeric: list[bool]

    @classmethod
    def of(cls, scales: list[Scale], masses: Array) -> "Raster":
        """Share the bins' masses out among the pixels that they overlap."""
        centers = []
        for axis, scale in enumerate(scales):
            edges = scale.edges
            if not scale.column.has_labels:
                edges = np.linspace(*scale.limits, _PIXELS + 1)
                below = (edges[:, None] - scale.edges[:-1]) / np.diff(scale.edges)
                overlaps = np.diff(np.clip(below, 0, 1), axis=0)
                masses = np.moveaxis(np.tensordot(overlaps, masses, (1, axis)), 0, axis)
            centers.append(edges[:-1] + np.diff(edges) / 2)
        return cls(centers, masses, [not scale.column.has_labels for scale in scales])

    def blurred(self, blur: float) -> Array:
        return ndimage.gaussian_filter(self.masses, np.multiply(self.numeric, blur * _PIXELS))

    def clean_blur(self, masses: Array) -> float:
        """Return the most blur that moves little mass, or more if the regions have specks."""
        least = self.blurred(_LEAST_BLUR)
        for blur in np.geomspace(_LEAST_BLUR, _MOST_BLUR, _BLUR_STEPS):
            image = self.blurred(blur)
            if np.abs(image - least).sum() / 2 < _MOVED_MASS:
                continue
            if not all(self.numeric):
                break
            regions = [image >= level for level in region_levels(image, 1, masses)]
            if sum(_specks(region) + _specks(~region) for region in regions) <= _MOST_SPECKS:
                break
        return float(blur)


def _specks(region: Array) -> int:
    areas = np.bincount(ndimage.label(region)[0].ravel())[1:]
    return int(np.sum(areas < _SPECK_AREA * region.size))
