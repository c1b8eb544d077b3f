"""How a kernel estimate falls off far from every row, where a table of masses would underflow."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Gaps:
    """The stretches of an axis that hold a negligible mass, the two outer ones included.

    A value in a gap is scored at the gap's nearer end, times the kernel's decay from there.
    """

    starts: Array
    stops: Array
    bandwidth: float
    radius: float  #: From a gap's end to the nearest row, in bandwidths.
    power: int  #: The kernel falls as ``exp(-distance ** power / power)``.

    def leave(self, values: Array, bounds: tuple[float, float]) -> tuple[Array, Array, Array]:
        """Return the indices of the values in gaps, their nearer ends, and the log of the decay."""
        gap = np.searchsorted(self.starts, values) - 1
        rows = np.flatnonzero(values < self.stops[gap])
        rows = rows[np.isfinite(x := values[rows]) & (bounds[0] <= x) & (x <= bounds[1])]
        x, start, stop = values[rows], self.starts[gap[rows]], self.stops[gap[rows]]
        ends = np.where(x - start < stop - x, np.nextafter(start, -np.inf), stop)
        distances = self.radius + np.minimum(np.abs(x - ends), 1e100) / self.bandwidth
        return rows, ends, (self.radius**self.power - distances**self.power) / self.power
