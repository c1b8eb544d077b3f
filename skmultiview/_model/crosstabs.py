"""Columns cut into a few classes of like mass, and the two-way tables of those."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

#: The rows that the classes' ends are chosen on.
_ROWS = 2**13


@dataclass(frozen=True, eq=False)
class Classes:
    """Each column's map to the classes below ``count``. A missing value is in class ``count``."""

    count: int
    cuts: list[Array]
    labels: dict[int, Array]  #: The class of each label, and last that of a new one.

    @classmethod
    def of(cls, values: Array, labelled: Array, count: int) -> "Classes":
        """Learn from complete rows. The rarest labels share the last class."""
        cuts, labels = [], {}
        for j, column in enumerate(values[:_ROWS].T):
            if labelled[j]:
                rows = np.bincount(values[:, j].astype(int))
                ranks = np.argsort(-rows, kind="stable").argsort()
                labels[j] = np.minimum(np.append(ranks, len(ranks)), count - 1)
            distinct, ties = np.unique(column, return_counts=True)
            below = np.arange(len(distinct) - 1)
            if len(distinct) > count:  # A point mass takes one class, and leaves the others.
                masses = np.cumsum(np.minimum(ties, len(column) / count))
                found = masses.searchsorted(masses[-1] * np.arange(1, count) / count)
                below = np.unique(np.minimum(found, below[-1]))
            cuts.append(distinct[below] / 2 + distinct[below + 1] / 2)
        return cls(count, cuts, labels)

    def __call__(self, values: Array) -> Array:
        """Return the (features, rows) classes."""
        classes = np.zeros(values.shape[::-1], np.uint8)
        for j, column in enumerate(np.ascontiguousarray(values.T)):
            if j in self.labels:
                classes[j] = self.labels[j].take(np.nan_to_num(column).astype(int), mode="clip")
            else:
                for cut in self.cuts[j]:  # For so few cuts, this beats a binary search.
                    classes[j] += column > cut
            classes[j, np.isnan(column)] = self.count
        return classes

    def one_way(self, classes: Array) -> Array:
        """Return the (features, classes) counts of the known values."""
        return np.array([np.bincount(own, minlength=self.count + 1)[:-1] for own in classes])

    def two_way(self, first: Array, others: Array) -> Array:
        """Return the (others, classes, classes) counts of the rows where both values are known."""
        size, tables = self.count + 1, np.empty((len(others), self.count, self.count))
        rows = first.astype(np.intp) * size
        for table, other in zip(tables, others, strict=True):
            table[:] = np.bincount(rows + other, minlength=size**2).reshape(size, size)[:-1, :-1]
        return tables
