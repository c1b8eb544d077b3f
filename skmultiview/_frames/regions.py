"""Soft regions of the warped rows, each with the frame of coordinates that whitens it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.parallel import kernel, summing_kernel
from .._utils.typing import Array

#: The least variance in any direction, of a warped column's 1. It gives collinear columns a width.
_RIDGE = 1e-7
LEAST_WIDTH = _RIDGE**0.5


@dataclass(frozen=True, eq=False)
class Regions:
    """A Gaussian mixture that grows by splitting, each covariance shrunk toward its parent's."""

    weights: Array
    means: Array
    covariances: Array
    parents: Array  #: The covariance that each region is shrunk toward.
    n_rotated: int  #: The columns past these shape the regions, but correlate with no other.

    @classmethod
    def whole(cls, d: int, n_rotated: int) -> "Regions":
        return cls(np.ones(1), np.zeros((1, d)), np.eye(d)[None], np.eye(d)[None], n_rotated)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def frames(self) -> "Frames":
        """Whiten by the inverse root of the correlations, whose axes stay nearest the columns'."""
        deviations = np.sqrt(np.einsum("rii->ri", self.covariances))
        variances, axes = np.linalg.eigh(
            self.covariances / deviations[:, None] / deviations[..., None]
        )
        matrices = (
            axes / np.sqrt(variances)[:, None] @ axes.transpose(0, 2, 1) / deviations[:, None]
        )
        shifts = -np.einsum("rji,ri->jr", matrices, self.means)
        maps = np.concatenate([matrices.transpose(1, 2, 0), shifts[:, None]], axis=1)
        return Frames(np.ascontiguousarray(maps, np.float32))

    def log_density(self, warped: Array) -> Array:
        return self._expect(warped, np.empty(0, np.float32))[0]

    def refined(self, warped: Array, weights: Array, passes: int) -> "Regions":
        regions = self
        for _ in range(passes):
            regions = regions._updated(regions._expect(warped, weights)[1])
        return regions

    def split(self, rng: np.random.Generator) -> "Regions":
        """Halve each region along a random direction, keeping its mean and covariance."""
        directions = rng.normal(size=self.means.shape)
        directions *= 0.6 / np.linalg.norm(directions, axis=1, keepdims=True)
        steps = np.einsum("rij,rj->ri", np.linalg.cholesky(self.covariances), directions)
        narrowed = self.covariances - steps[:, None] * steps[..., None]
        return Regions(
            np.tile(self.weights / 2, 2),
            np.vstack([self.means + steps, self.means - steps]),
            np.tile(narrowed, (2, 1, 1)),
            np.tile(self.covariances, (2, 1, 1)),
            self.n_rotated,
        )

    def _expect(self, warped: Array, weights: Array) -> tuple[Array, Array]:
        d = self.means.shape[1]
        peaks = np.log(self.weights) + self.frames.log_volumes - d / 2 * np.log(2 * np.pi)
        return _expect(warped, weights, self.frames.maps, peaks.astype(np.float32))

    def _updated(self, moments: Array) -> "Regions":
        d = self.means.shape[1]
        counts = moments[:, d, d]
        means = (moments[:, d, :d] + 1e-6 * self.means) / (counts[:, None] + 1e-6)
        scatter = moments[:, :d, :d] - moments[:, d, :d, None] * means[:, None]
        scatter = (scatter + scatter.transpose(0, 2, 1)) / 2
        # The parent lends its shape; the size is the region's own.
        sizes = (np.einsum("rij,rji->r", np.linalg.inv(self.parents), scatter) / d + 2) / (
            counts + 2
        )
        parents = self.parents * np.clip(sizes, 0.3, 3)[:, None, None] + _RIDGE / 100 * np.eye(d)
        # The root's parent is mere independence, which many rows soon overrule.
        prior = 0.7 * d * (1 if len(self) > 1 else min(1, d / counts[0]) ** 2)
        covariances = (scatter + prior * parents) / (counts + prior)[:, None, None]
        coupled = np.eye(d)
        coupled[: self.n_rotated, : self.n_rotated] = 1
        covariances = covariances * coupled + _RIDGE * np.eye(d)
        return Regions(
            (counts + 1) / (counts + 1).sum(), means, covariances, parents, self.n_rotated
        )


@dataclass(frozen=True, eq=False)
class Frames:
    """An affine map for each region."""

    #: Shape (d, d + 1, regions): each coordinate's coefficients and shift, laid out for SIMD.
    maps: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.maps,)  # Leave the cached arrays behind.

    def __len__(self) -> int:
        return self.maps.shape[2]

    @cached_property
    def log_volumes(self) -> Array:
        return np.linalg.slogdet(self._matrices)[1]

    def leading(self, count: int) -> "Frames":
        """Return the maps of the first columns, which must not depend on the others."""
        return Frames(self.maps[:count].take([*range(count), -1], axis=1))

    def restore(self, regions: Array, coordinates: Array) -> Array:
        """Return the warped values at coordinates, each row in its own region's frame."""
        return _restore(self._inverses, regions, coordinates - self.maps[:, -1, regions].T)

    @property
    def _matrices(self) -> Array:
        return self.maps[:, :-1].transpose(2, 0, 1).astype(float)

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self._matrices)


@summing_kernel
def project(warped: Array, r: int, maps: Array, out: Array) -> np.uint64:
    """Return the half of ``out`` that holds row r's coordinates in every frame.

    Reading the maps is what takes the time, so each trip serves five terms and two rows: an even
    row does the next one's work too. Call it on the rows in order.
    """
    if r % 2:
        return np.uint64(1)
    (d, _, n_regions), following = maps.shape, min(r + 1, len(warped) - 1)
    for j in range(d):
        for k in range(n_regions):
            out[0, j, k] = out[1, j, k] = maps[j, d, k]
        for i in range(0, d, 5):
            x, y = _five(warped, r, i), _five(warped, following, i)
            a, b, c = np.uint64(i), np.uint64(min(i + 1, d)), np.uint64(min(i + 2, d))
            e, f = np.uint64(min(i + 3, d)), np.uint64(min(i + 4, d))
            for k in range(n_regions):
                m = maps[j, a, k], maps[j, b, k], maps[j, c, k], maps[j, e, k], maps[j, f, k]
                out[0, j, k] += m[0] * x[0] + m[1] * x[1] + m[2] * x[2] + m[3] * x[3] + m[4] * x[4]
                out[1, j, k] += m[0] * y[0] + m[1] * y[1] + m[2] * y[2] + m[3] * y[3] + m[4] * y[4]
    return np.uint64(0)


@kernel
def _five(warped: Array, r: int, i: int) -> tuple[np.float32, ...]:
    """Return five of a row's values, with zeros past its end."""
    left, zero = warped.shape[1] - i, np.float32(0)
    return (
        warped[r, i],
        warped[r, i + 1] if left > 1 else zero,
        warped[r, i + 2] if left > 2 else zero,
        warped[r, i + 3] if left > 3 else zero,
        warped[r, i + 4] if left > 4 else zero,
    )


@summing_kernel
def _expect(warped: Array, weights: Array, maps: Array, peaks: Array) -> tuple[Array, Array]:
    """Return the Gaussian mixture's log-density and, given weights, each region's moments."""
    (n, d), n_regions = warped.shape, len(peaks)
    log_density, moments = np.empty(n), np.zeros((n_regions, d + 1, d + 1))
    coordinates, logs = np.empty((2, d, n_regions), np.float32), np.empty(n_regions, np.float32)
    near, shares, row = np.empty(n_regions, np.uint32), np.empty(n_regions), np.ones(d + 1)
    for r in range(n):
        side = project(warped, r, maps, coordinates)
        for k in range(n_regions):
            logs[k] = peaks[k]
        for j in range(d):
            for k in range(n_regions):
                logs[k] -= np.float32(0.5) * coordinates[side, j, k] * coordinates[side, j, k]
        top, n_near, total = logs[0], np.uint64(0), 0.0
        for k in range(n_regions):
            top = max(top, logs[k])
        for k in range(n_regions):
            near[n_near] = k
            n_near += np.uint64(logs[k] >= top - np.float32(6))
        for m in range(n_near):
            shares[m] = math.exp(logs[near[m]] - top)
            total += shares[m]
        log_density[r] = top + math.log(total)
        for i in range(d):
            row[i] = warped[r, i]
        for m in range(n_near if len(weights) else np.uint64(0)):
            k, weight = near[m], shares[m] / total * weights[r]
            for i in range(d + 1):
                scaled = weight * row[i]
                for j in range(d + 1):
                    moments[k, i, j] += scaled * row[j]
    return log_density, moments


@kernel
def _restore(inverses: Array, regions: Array, shifted: Array) -> Array:
    warped = np.zeros(shifted.shape)
    for r in range(len(shifted)):
        for i in range(shifted.shape[1]):
            for j in range(shifted.shape[1]):
                warped[r, i] += inverses[regions[r], i, j] * shifted[r, j]
    return warped
