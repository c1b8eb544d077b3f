"""Rows that repeat a training row cell for cell."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

_LAST_RESORT = -1e3


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A hash of each distinct training row."""

    hashes: Array
    repeat_share: float  #: The share with a twin, which is how often a new real row is a copy.

    @classmethod
    def of(cls, values: Array) -> "TrainingRows":
        hashes, counts = np.unique(_hashes(values), return_counts=True)
        return cls(hashes, float(counts[counts > 1].sum() / len(values)))

    def copies(self, values: Array) -> Array:
        hashes = _hashes(values)
        return self.hashes.take(np.searchsorted(self.hashes, hashes), mode="clip") == hashes

    def log_discount(self, priorities: Array, copies: Array, n_kept: int) -> float:
        """Return what to add to copies' priorities, for as few to be kept as real rows repeat."""
        # Where most draws are copies, few rows are possible, and avoiding them would distort.
        allowed = int(n_kept * max(self.repeat_share, 2 * copies.mean() - 1))
        copied, new = np.sort(priorities[copies])[::-1], np.sort(priorities[~copies])[::-1]
        if not allowed:
            return _LAST_RESORT
        if len(copied) <= allowed or len(new) <= n_kept - allowed:
            return 0.0
        return min(float(new[n_kept - allowed] - copied[allowed]), 0.0)


def _hashes(values: Array) -> Array:
    hashes = np.zeros(len(values), np.uint64)
    for cells in values.T:
        hashes ^= np.where(np.isnan(cells), np.nan, cells + 0.0).view(np.uint64)
        for _ in range(2):  # Round numbers differ only in their top bits, which must spread.
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0xD6E8FEB86659FD93)
    return hashes
