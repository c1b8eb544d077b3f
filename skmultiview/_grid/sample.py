"""The rows that the grid and the structure are learned from, and the observations among them.

Weights say how much a row matters, and never by themselves how much evidence it is. A repeated
row is several observations only where it could have recurred by chance.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._utils.typing import Array
from .values import rank_values, rounding_step

#: Up to this many rows may outweigh all the others by being point masses. More are oversampling.
_FEW_ROWS = 8
#: They must outweigh the others by over this factor, which heavy-tailed weights seldom do.
_OUTWEIGHS = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows, in an order that depends on neither the input's order nor its units."""

    values: Array
    weights: Array  #: They sum to Kish's effective number of observations.
    observations: Array  #: How many independent observations each row stands for; at least 1.
    groups: Array | None  #: Each row's group, numbered from 0.
    unit: float  #: The weight, as it was given, that became 1.
    columns: list[tuple[Array, Array]]  #: Each column's distinct values, and the rows' ranks.

    @classmethod
    def of(cls, values: Array, weights: Array, groups: Array | None, labelled: Array) -> "Sample":
        """Merge the equal rows of each group."""
        columns = [rank_values(column) for column in np.ascontiguousarray(values.T)]
        keys = np.zeros(len(values), np.uint64)
        for j, (_, ranks) in enumerate(columns):
            keys += _hash(ranks, j)
        first, inverse, repeats = np.unique(
            keys if groups is None else keys + _hash(groups, len(columns)),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )[1:]
        columns = [(distinct, ranks[first]) for distinct, ranks in columns]
        heaviest = weights.max()
        merged = np.bincount(inverse, weights / heaviest)
        observations = _observations(merged, repeats, keys[first], columns, labelled)
        unit = np.sum(merged**2 / observations) / merged.sum()
        groups = None if groups is None else np.unique(groups[first], return_inverse=True)[1]
        return cls(values[first], merged / unit, observations, groups, unit * heaviest, columns)

    def expanded(self) -> "Sample":
        """Return the sample with a row for each observation, or as near to that as is small."""
        copies = np.ceil(self.observations * min(2**16 / self.observations.sum(), 1) - 1e-9)
        rows = np.repeat(np.arange(len(copies)), copies.astype(int))
        return replace(
            self,
            values=self.values[rows],
            weights=(self.weights / copies)[rows],
            observations=np.ones(len(rows)),
            groups=None if self.groups is None else self.groups[rows],
            columns=[(distinct, ranks[rows]) for distinct, ranks in self.columns],
        )

    def with_values(self, values: Array) -> "Sample":
        return replace(self, values=values, columns=[rank_values(column) for column in values.T])

    def column(self, feature: int) -> tuple[Array, Array, Array]:
        """Return a column's distinct values, their weights, and the observations tied at each."""
        distinct, ranks = self.columns[feature]
        weights, ties = (np.bincount(ranks + 1, w)[1:] for w in (self.weights, self.observations))
        effect = self._design_effect(ranks)
        return distinct, weights / effect, ties / effect

    def _design_effect(self, ranks: Array) -> float:
        """Return how many rows are worth one, by how often a group's rows lie close together."""
        known = ranks >= 0
        if self.groups is None or not known.any():
            return 1.0
        groups, cells = self.groups[known], ranks[known] * 64 // (ranks.max() + 1)

        def pairs(keys: Array) -> float:
            return float(
                np.square(np.unique(keys, return_counts=True)[1], dtype=float).sum() - len(keys)
            )

        chance = pairs(cells) / len(cells) ** 2
        excess = (pairs(64 * groups + cells) - chance * pairs(groups)) / (1 - chance)
        return 1 + max(excess, 0) / len(cells)


def _hash(ranks: Array, feature: int) -> Array:
    """Mix the bits of (feature, rank), with SplitMix64's constants."""
    bits = (ranks + 1 + (feature << 32)).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def _observations(
    weights: Array, repeats: Array, keys: Array, columns: list[tuple[Array, Array]], labelled: Array
) -> Array:
    """Return how many observations each distinct row is. It is continuous in the weights."""
    ordered = np.sort(weights)
    if repeats.max() == 1 and ordered[0] == ordered[-1]:
        return np.ones(len(weights))
    has_neighbour, occupancy = _neighbours(keys, columns, labelled)
    # A table without the repeats that chance would give has been aggregated: its weights count.
    expected = occupancy * len(weights)
    aggregated = max(1 - 2 * np.sum(repeats > 1) / (expected + 1e-9), 0) * min(expected / 4, 1)
    multiples = np.minimum(weights / max(ordered[len(ordered) // 20], 1e-300), 1e9)
    counts = repeats + aggregated * np.maximum(multiples - repeats, 0)
    # Where rows repeat by chance, their neighbours occur too.
    extra = (counts - 1) * has_neighbour
    by_chance = 1 + extra * min(2 * extra.sum() / max(np.sum(counts - 1), 1e-9), 1)
    usual = ordered[-_FEW_ROWS - 1] if len(ordered) > _FEW_ROWS else np.min(weights / repeats)
    usual = max(usual, 1e-9 * ordered[-1])
    return np.maximum(by_chance, weights / usual - _OUTWEIGHS)


def _neighbours(
    keys: Array, columns: list[tuple[Array, Array]], labelled: Array
) -> tuple[Array, float]:
    """Return whether each row has a neighbour, and the share of possible neighbours that occur.

    A neighbour has another label in one column, or is one step away in it. Columns that this one
    fixes, as a town does its state, may differ too, though a number fixes no measurements.
    """
    table = np.column_stack([ranks for _, ranks in columns])
    is_code = labelled | [(distinct % 1 == 0).all() for distinct, _ in columns]
    found, occupied, possible = np.zeros(len(keys), bool), 0.0, 1e-9
    for j, (distinct, ranks) in enumerate(columns):
        # Labels, and values that recur in many rows, are discrete whatever their spacing.
        step = rounding_step(distinct) or (np.inf if 2 * len(distinct) <= len(keys) else 0)
        if len(distinct) < 2 or not (step or labelled[j]):
            continue
        example = np.empty(len(distinct) + 1, int)
        example[ranks] = np.arange(len(ranks))
        fixed = np.flatnonzero(is_code | labelled[j] | (np.arange(len(columns)) == j))
        for rows in (slice(64), slice(None)):  # A few rows rule out most columns.
            fixed = fixed[(table[rows, fixed] == table[np.ix_(example[ranks[rows]], fixed)]).all(0)]
        rest = keys - np.sum([_hash(table[:, i], i) for i in fixed.tolist()], axis=0)
        if labelled[j]:
            inverse, sizes = np.unique(rest, return_inverse=True, return_counts=True)[1:]
            neighbours = sizes[inverse] - 1
        else:
            adjacent = np.append(np.diff(distinct) < 1.5 * step, False)[ranks]
            own, above = rest + _hash(ranks, j), rest + _hash(ranks + 1, j)
            neighbours = 1 * (np.isin(above, own) & adjacent) + np.isin(own, above[adjacent])
        found |= neighbours > 0
        if len(distinct) < len(keys) or len(columns) == 1:  # A key, such as a date, never repeats.
            occupied += neighbours.mean()
            possible += min(len(distinct) - 1, np.inf if labelled[j] else 2)
    return found, occupied / possible
