"""Values as the model sees them: the code of a cell, and a position within it."""

from typing import NamedTuple

import numpy as np

from .._utils.typing import Array

#: The code of a missing value. Codes from 1 up are the cells of a feature.
MISSING = 0
CODE = np.uint16


class Positions(NamedTuple):
    """Points on the features' axes: a cell, and the share of that cell's mass below the point."""

    codes: Array
    fractions: Array

    @classmethod
    def unknown(cls, n_features: int) -> "Positions":
        """Return one row with every value missing."""
        return cls(np.full((1, n_features), MISSING, CODE), np.zeros((1, n_features)))

    def take(self, rows: slice | Array) -> "Positions":
        return Positions(self.codes[rows], self.fractions[rows])


class Ranges(NamedTuple):
    """Boxes: each feature lies between two positions."""

    low: Positions
    high: Positions

    def take(self, rows: slice | Array) -> "Ranges":
        return Ranges(self.low.take(rows), self.high.take(rows))
