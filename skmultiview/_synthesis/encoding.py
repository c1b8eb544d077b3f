"""The further columns that a density needs in order to draw whole tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._rules import Domain, Formula, Ordering, RuleSet
from .._table import Column
from .._table.cells import Dtype, RawColumn
from .._utils.typing import Array

#: A gap is drawn in place of the later column if its deviation is under this share of that one's.
_NARROW_GAP = 0.2


@dataclass(frozen=True, eq=False)
class Encoding:
    """A table's columns, then the narrow gaps of its orderings, then its patterns of missing cells.

    A density only integrates missing cells out, and blurs the few days between a start and an end
    that both range over years.
    """

    domains: tuple[Domain, ...]  #: Those of the columns and the gaps.
    rules: RuleSet  #: The table's, and one that adds each gap.
    gaps: tuple[Ordering, ...]
    patterns: tuple[Array, ...]  #: The columns that are always missing together.

    @classmethod
    def of(cls, values: Array, domains: Sequence[Domain], rules: RuleSet) -> "Encoding":
        domains, gaps = list(domains), []
        orderings = [rule for rule in rules.rules if isinstance(rule, Ordering)]
        for rule in sorted(orderings, key=lambda rule: _width(rule, values)):
            formula = Formula(domains, rule.target, (rule.lower, len(domains)), (1.0, 1.0))
            if _width(rule, values) < _NARROW_GAP and (extended := rules.enforcing(formula)):
                gap = _gap(rule, values)
                domains.append(Domain.of(_column(f"gap in {rule}", gap), gap))
                rules = extended
                gaps.append(rule)
        patterns: dict[bytes, list[int]] = {}
        for j, missing in enumerate(np.isnan(values).T):
            if missing.any() and not missing.all():
                patterns.setdefault(missing.tobytes(), []).append(j)
        return cls(tuple(domains), rules, tuple(gaps), tuple(map(np.array, patterns.values())))

    @property
    def columns(self) -> tuple[Column, ...]:
        names = (f"{self.domains[pattern[0]].name} is missing" for pattern in self.patterns)
        flags = (_column(name, np.array([False, True])) for name in names)
        return (*(domain.column for domain in self.domains), *flags)

    def with_gaps(self, values: Array) -> Array:
        return np.column_stack([values, *(_gap(rule, values) for rule in self.gaps)])

    def encode(self, values: Array, stated: Array) -> Array:
        """Add the further columns. A NaN is a missing cell if it is stated, and else unknown."""
        flags = [
            np.fmin.reduce(np.where(stated[:, p], np.isnan(values[:, p]), np.nan), axis=1)
            for p in self.patterns
        ]
        return np.column_stack([self.with_gaps(values), *flags])

    def blank(self, draws: Array) -> Array:
        """Return the columns and gaps of some draws, less the cells that their flags blank."""
        values = np.asfortranarray(draws[:, : len(self.domains)])
        for pattern, flags in zip(self.patterns, draws.T[len(self.domains) :], strict=True):
            values[np.ix_(flags == 1, pattern)] = np.nan
        return values


def _gap(rule: Ordering, values: Array) -> Array:
    """Return the differences, on the columns' step, which subtraction blurs."""
    gaps = values[:, rule.target] - values[:, rule.lower]
    step = min(rule.domains[j].step for j in (rule.lower, rule.target))
    return np.rint(gaps / step) * step if step else gaps


def _width(rule: Ordering, values: Array) -> float:
    gaps = _gap(rule, values)
    known = ~np.isnan(gaps)
    spread = values[known, rule.target].std() if known.any() else 0
    return float(gaps[known].std() / spread) if spread else np.inf


def _column(name: str, cells: Array) -> Column:
    raw = RawColumn(cells, Dtype(cells.dtype))
    return Column.describe(name, raw, np.ones(len(cells)), categorical=False)
