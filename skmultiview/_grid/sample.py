"""The rows that the grid and the rank are learned from, with their repeats counted."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .values import rank_values, rounding_step


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows, in an order that depends on neither the input's order nor its units."""

    values: Array
    weights: Array  #: In units of one independent observation.
    divisible: Array  #: Whether a row's weight counts separate observations of it.
    unit: float  #: The weight, as it was given, of one observation.
    columns: list[tuple[Array, Array]]  #: Each column's distinct values, and the rows' ranks.

    @classmethod
    def of(cls, values: Array, weights: Array, *, counted: bool, labelled: Array) -> "Sample":
        """Merge equal rows. ``counted`` says that the weights are numbers of repeats."""
        columns = [rank_values(column) for column in np.ascontiguousarray(values.T)]
        keys = np.zeros(len(values), np.uint64)
        for j, (_, ranks) in enumerate(columns):
            keys += _hash(ranks, j)
        keys, first, inverse, rows = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        columns = [(distinct, ranks[first]) for distinct, ranks in columns]
        merged = np.bincount(inverse, weights)
        repeats = merged if counted else rows
        if _repeat_by_chance(keys, repeats, columns, labelled):
            divisible, unit = repeats > 1, 1.0
        else:
            # Copies add no evidence. A row repeated far beyond the others is a point mass.
            typical = np.median(repeats) if len(repeats) > 5 else 1
            divisible = repeats > 10 * typical
            plain = repeats[~divisible]
            unit = float(plain @ plain / plain.sum()) if len(plain) else 1.0
        return cls(values[first], merged / unit, divisible, unit, columns)

    def column(self, feature: int) -> tuple[Array, Array, Array]:
        """Return a column's distinct values, their weights, and the observations tied at each."""
        distinct, ranks = self.columns[feature]
        observations = np.where(self.divisible, self.weights, 1)
        weights, ties = (np.bincount(ranks + 1, w)[1:] for w in (self.weights, observations))
        return distinct, weights, ties


def _hash(ranks: Array, feature: int) -> Array:
    """Mix the bits of (feature, rank), with SplitMix64's constants."""
    bits = (ranks + 1 + (feature << 32)).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def _repeat_by_chance(
    keys: Array, repeats: Array, columns: list[tuple[Array, Array]], labelled: Array
) -> bool:
    """Tell chance from copying: where rows repeat by chance, their near twins occur too."""
    repeated = np.flatnonzero(repeats > 1)[:1000]
    if not len(repeated):
        return True
    has_twin = np.zeros(len(repeated), bool)
    for j, (distinct, ranks) in enumerate(columns):
        step = np.inf if labelled[j] else rounding_step(distinct)
        if not step or len(distinct) < 2:
            continue
        own = ranks[repeated]
        for other in (own - 1, own + 1):
            other = np.clip(other, 0, len(distinct) - 1)
            twins = keys[repeated] - _hash(own, j) + _hash(other, j)
            found = keys[np.minimum(np.searchsorted(keys, twins), len(keys) - 1)] == twins
            has_twin |= found & (other != own) & (abs(distinct[other] - distinct[own]) < 1.5 * step)
    return bool(np.average(has_twin, weights=repeats[repeated]) > 0.25)
