"""Cells that are missing, known or zero wherever another column has certain values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .rule import MIN_EVIDENCE, Rule
from .terms import Domain

#: For each state, the cells that contradict it, and the value that mends them, if one does.
_STATES: dict[str, tuple[Callable[[Array], Array], float | None]] = {
    "missing": (lambda cells: ~np.isnan(cells), np.nan),
    "never missing": (np.isnan, None),
    "0": (lambda cells: np.abs(cells) > 0, 0.0),
}
#: A column's commonest values that are tried as conditions.
_MAX_CONDITIONS = 64
#: A column of this few numbers may hold codes.
_MAX_CODES = 12


@dataclass(frozen=True, eq=False)
class Implication(Rule):
    """The target is in a state wherever the source has one of some values, NaN among them."""

    domains: Sequence[Domain]
    source: int
    conditions: Array
    target: int
    state: str

    def __str__(self) -> str:
        source, target = self.domains[self.source], self.domains[self.target]
        conditions = " or ".join(map(source.show, self.conditions))
        return f"{target.name} is {self.state} where {source.name} is {conditions}"

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.source,)

    def broken(self, values: Array) -> Array:
        applies = _matches(values[:, self.source], self.conditions).any(axis=0)
        return applies & _STATES[self.state][0](values[:, self.target])

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:
        if (value := _STATES[self.state][1]) is not None:
            values[self.broken(values) & ~fixed[:, self.target], self.target] = value


def implications(values: Array, domains: Sequence[Domain]) -> Iterator[Implication]:
    """Propose the conditions under which a state has no exception, where many were due."""
    for state, (contradicts, _) in _STATES.items():
        exceptions = contradicts(values)
        trials = ~np.isnan(values) | (state != "0")
        rates = exceptions.sum(axis=0) / np.maximum(trials.sum(axis=0), 1)
        eligible = [state != "0" or domain.column.kind == "numbers" for domain in domains]
        targets = np.flatnonzero((rates > 0) & (rates < 1) & eligible)
        indicators = np.hstack([exceptions[:, targets], trials[:, targets]]).astype("f4")
        for source in range(len(domains)) if len(targets) else ():
            conditions = _conditions(values[:, source], domains[source])
            matches = _matches(values[:, source], conditions).astype("f4")
            found, tried = np.hsplit(matches @ indicators, 2)
            evidence = -tried * np.log1p(-rates[targets])
            holds = (found == 0) & (evidence > MIN_EVIDENCE) & (targets != source)
            for i in np.flatnonzero(holds.any(axis=0)):
                yield Implication(domains, source, conditions[holds[:, i]], int(targets[i]), state)


def _conditions(cells: Array, domain: Domain) -> Array:
    """Return the commonest labels or codes. Of a measurement, only zero and NaN stand apart."""
    distinct, counts = np.unique(cells, return_counts=True)
    if domain.is_quantity and len(distinct) > _MAX_CODES:
        return distinct[np.isnan(distinct) | (distinct == 0)]
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:_MAX_CONDITIONS]])


def _matches(cells: Array, conditions: Array) -> Array:
    """Return a mask of the cells for each condition."""
    return (cells == conditions[:, None]) | (np.isnan(cells) & np.isnan(conditions)[:, None])
