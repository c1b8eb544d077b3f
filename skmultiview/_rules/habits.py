"""Dates that keep to some weekdays or hours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .rule import MIN_EVIDENCE, Rule
from .terms import Domain, Term, calendar_terms

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
#: For each part that a habit can restrict, how many values it has, and the days that one lasts.
_CYCLES = {"weekday": (7, 1.0), "hour": (24, 1 / 24)}


@dataclass(frozen=True, eq=False)
class Habit(Rule):
    """A calendar part takes only the values that have a share."""

    term: Term
    target: int
    shares: Array

    def __str__(self) -> str:
        allowed = np.flatnonzero(self.shares)
        names = _WEEKDAYS if self.term.part == "weekday" else tuple(map(str, range(24)))
        runs = np.split(allowed, np.flatnonzero(np.diff(allowed) > 1) + 1)
        spans = (" to ".join(names[i] for i in np.unique(run[[0, -1]])) for run in runs)
        return f"{self.term} is {' or '.join(spans)}"

    @property
    def sources(self) -> tuple[int, ...]:
        return ()

    def broken(self, values: Array) -> Array:
        return np.isin(self.term(values), np.flatnonzero(self.shares == 0))

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:
        """Move a time within its week or day, to where the training rows are."""
        rows = np.flatnonzero(self.broken(values) & ~fixed[:, self.target])
        shifts = rng.choice(len(self.shares), len(rows), p=self.shares) - self.term(values[rows])
        moved = values[rows, self.target] + shifts * _CYCLES[str(self.term.part)][1]
        values[rows, self.target] = self.term.domain.nearest(moved)


def habits(values: Array, domains: Sequence[Domain]) -> Iterator[Habit]:
    """Yield the habits that times spread evenly over their range would not show."""
    for term in calendar_terms(domains):
        times = np.unique(values[:, term.feature])  # Many rows on one date are one observation.
        times = times[~np.isnan(times)]
        if term.part not in _CYCLES or len(times) < 2:
            continue
        even = term.domain.nearest(np.random.default_rng(0).uniform(times[0], times[-1], 4096))
        alone, size = Term(0, term.domain, term.part), _CYCLES[term.part][0]
        seen, possible = (
            np.bincount(alone(t[:, None]).astype(int), minlength=size) / len(t)
            for t in (times, even)
        )
        # Only 2**size habits exist, and far fewer are as regular as real ones.
        if -len(times) * np.log(max(possible[seen > 0].sum(), 1e-9)) > MIN_EVIDENCE * 2 / 3:
            yield Habit(term, term.feature, seen)
