"""One column that never exceeds another, as a start does not its end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .rule import MIN_EVIDENCE, Rule
from .terms import Domain


@dataclass(frozen=True, eq=False)
class Ordering(Rule):
    """``lower <= target``, or ``<`` if it is strict."""

    domains: Sequence[Domain]
    lower: int
    target: int
    strict: bool

    def __str__(self) -> str:
        sign = "<" if self.strict else "<="
        return f"{self.domains[self.lower].name} {sign} {self.domains[self.target].name}"

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.lower,)

    def broken(self, values: Array) -> Array:
        exceeds = np.greater_equal if self.strict else np.greater
        return exceeds(values[:, self.lower], values[:, self.target])


def orderings(values: Array, domains: Sequence[Domain]) -> Iterator[Ordering]:
    """Propose the orderings of like columns that no others imply, the tightest first."""
    kinds = np.array([domain.column.kind if domain.is_quantity else "" for domain in domains])
    holds = (kinds[:, None] == kinds) & (kinds != "") & ~np.eye(len(kinds), dtype=bool)
    crossings, complete = np.zeros(holds.shape), ~np.isnan(values).any(axis=0)
    for i in range(len(domains)):
        for rows in (values[:64], values):  # A few rows rule out most pairs.
            others = np.flatnonzero(holds[i])
            holds[i, others] = ~(rows[:, [i]] > rows[:, others]).any(axis=0)
        # The rows are in random order, so neighbours show what independent columns would do.
        crossings[i, holds[i]] = (values[1:, [i]] > values[:-1, holds[i]]).sum(axis=0)
    holds &= ~holds.T & (crossings > MIN_EVIDENCE / 2)
    holds &= (holds & complete).astype("f4") @ holds == 0
    pairs = np.argwhere(holds)[np.argsort(-crossings[holds], kind="stable")]
    for i, j in pairs[: 2 * len(domains)].tolist():
        yield Ordering(domains, i, j, strict=not (values[:, i] == values[:, j]).any())
