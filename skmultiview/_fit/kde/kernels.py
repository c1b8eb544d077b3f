"""scikit-learn's kernels and bandwidth rules, and the convolution of weights with a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from ..._utils.parallel import kernel as compiled
from ..._utils.typing import Array

#: The bandwidth for n rows of d features. Like scikit-learn's, these ignore the data's scale.
RULES: dict[str, Callable[[int, int], float]] = {
    "scott": lambda n, d: n ** (-1 / (d + 4)),
    "silverman": lambda n, d: (n * (d + 2) / 4) ** (-1 / (d + 4)),
}
_TABLE_STEPS, _QUADRATURE_NODES = 8192, 256
#: An unbounded kernel is tabulated until it has fallen by this many nats, as float32 can.
_DEPTH = 85
_NEGLIGIBLE_MASS = 1e-12
#: Sums are scaled by this, since denormal floats are slow.
_HEADROOM = 1e30


class Profile(NamedTuple):
    """A radial kernel, at a bandwidth of 1."""

    log_height: Callable[[Array], Array]
    power: int  #: It falls as ``exp(-r ** power / power)``. At 0 it ends at r = 1.
    resolution: int  #: The steps to a standard deviation that resolve it: more at a kink or jump.


PROFILES = {
    "gaussian": Profile(lambda r: -(r**2) / 2, 2, 4),
    "tophat": Profile(np.zeros_like, 0, 256),
    "epanechnikov": Profile(lambda r: np.log1p(-(r**2)), 0, 16),
    "exponential": Profile(np.negative, 1, 16),
    "linear": Profile(lambda r: np.log1p(-r), 0, 16),
    "cosine": Profile(lambda r: np.log(np.cos(np.pi / 2 * r)), 0, 16),
}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A radial kernel's marginal along one axis. Lengths are in bandwidths."""

    survival: Array  #: The mass past each of evenly spaced distances, from 0 to `extent`.
    extent: float
    radius: float  #: The distance past which the mass is negligible.
    deviation: float
    step: float  #: Rows this close together can be merged.
    power: int

    @staticmethod
    @lru_cache(32)
    def of(name: str, d: int) -> "Kernel":
        """Integrate all but one of d axes out."""
        log_height, power, resolution = PROFILES[name]
        d = 1 if name == "gaussian" else d  # It is its own marginal.
        extent = (power * (_DEPTH + 2 * (d - 1))) ** (1 / power) if power else 1.0
        along = (np.arange(_TABLE_STEPS) + 0.5) / _TABLE_STEPS * extent
        heights = log_height(along)
        if d > 1:
            chords = np.sqrt(extent**2 - along**2)[:, None]
            across = chords * (np.arange(_QUADRATURE_NODES) + 0.5) / _QUADRATURE_NODES
            shells = log_height(np.hypot(along[:, None], across)) + (d - 2) * np.log(across)
            heights = logsumexp(shells + np.log(chords), axis=1)
            resolution = min(resolution, 8)  # A marginal has no jump.
        masses = np.exp(heights - logsumexp(heights)) / 2
        survival = np.append(np.cumsum(masses[::-1])[::-1], [0, 0])
        radius = along[np.argmax(survival < _NEGLIGIBLE_MASS)] if power else extent
        deviation = np.sqrt(2 * masses @ along**2)
        return Kernel(survival, extent, radius, deviation, deviation / resolution, power)

    def convolve(
        self, weights: csr_array, images: list[Array], bandwidths: Array, edges: Array
    ) -> Array:
        """Return the (states, bins) masses of kernels, given (nodes, states) weights up to 1.

        Each of the ``images`` has a position for each node. Each state has its own bandwidth.
        """
        masses = np.zeros((weights.shape[1], len(edges) - 1), np.float32)
        entries = weights.indptr.astype(int), weights.indices.astype(int), weights.data
        for nodes in images:
            _convolve(*entries, nodes, bandwidths * self.extent, edges, self.survival, masses)
        return masses


@compiled
def _convolve(
    starts: Array,
    states: Array,
    weights: Array,
    nodes: Array,
    extents: Array,
    edges: Array,
    survival: Array,
    out: Array,
) -> None:
    masses = np.empty(len(edges), np.float32)
    for i, node in enumerate(nodes):
        extent, first, stop = 0.0, 0, 0
        for entry in range(starts[i], starts[i + 1]):
            if extents[states[entry]] != extent:
                extent = extents[states[entry]]
                first = max(np.searchsorted(edges, node - extent) - 1, 0)
                stop = min(np.searchsorted(edges, node + extent, "right"), len(edges) - 1)
                _bin_masses(edges[first : stop + 1], node, extent, survival, masses)
            own, weight = out[states[entry], first:stop], np.float32(weights[entry])
            for b in range(len(own)):
                own[b] += weight * masses[b]


@compiled
def _bin_masses(edges: Array, node: float, extent: float, survival: Array, out: Array) -> None:
    """Take differences of the nearer tail's mass, which keeps both tails precise."""
    scale, previous = _TABLE_STEPS / extent, 0.0
    for b, edge in enumerate(edges):
        position = min(abs(edge - node) * scale, _TABLE_STEPS)
        i = np.uint64(position)
        tail = survival[i] + (position - i) * (survival[i + np.uint64(1)] - survival[i])
        tail = -tail if edge > node else tail
        if b:
            out[b - 1] = _HEADROOM * (tail - previous + (edges[b - 1] <= node < edge))
        previous = tail
