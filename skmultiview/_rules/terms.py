"""What rules speak of: the values that a column can take, and the calendar parts of a date."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._grid.lattice import Lattice
from .._grid.values import rounding_step
from .._table import Column
from .._table.times import to_days, utc_offsets
from .._utils.typing import Array

_SECOND = 10**9
_SECONDS_A_DAY = 86_400


def _months(times: Array) -> Array:
    return times.astype("M8[M]")


#: Each part of a wall-clock time, as a number. Monday is weekday 0.
_PARTS: dict[str, Callable[[Array], Array]] = {
    "year": lambda times: _months(times).astype(int) // 12 + 1970,
    "month": lambda times: _months(times).astype(int) % 12 + 1,
    "day": lambda times: (times.astype("M8[D]") - _months(times)).astype(int) + 1,
    "weekday": lambda times: (times.astype(int) // _SECONDS_A_DAY + 3) % 7,
    "hour": lambda times: times.astype(int) // 3600 % 24,
    "date": lambda times: times.astype(int) // _SECONDS_A_DAY,
}


@dataclass(frozen=True, eq=False)
class Domain:
    """A column, with the step that its values keep to."""

    column: Column
    lattice: Lattice

    @classmethod
    def of(cls, column: Column, values: Array) -> "Domain":
        distinct, ties = np.unique(values[~np.isnan(values)], return_counts=True)
        if column.kind != "numbers" or not len(distinct):
            return cls(column, Lattice())
        found = Lattice.of(distinct, ties, rounding_step(distinct), (0, 0))
        return cls(column, Lattice(found.origin, found.step, found.decimals))

    @property
    def name(self) -> str:
        name = self.column.name  # In a formula, a bare position would pass for a constant.
        return name if isinstance(name, str) else f"X[{name}]"

    @property
    def is_quantity(self) -> bool:
        return not (self.column.has_labels or self.column.ignored)

    @property
    def step(self) -> float:
        if time_step := self.column.time_step:
            return max(time_step.utc.step, time_step.local.step) / _SECOND / _SECONDS_A_DAY
        return self.lattice.step

    @property
    def precision(self) -> float:
        """The relative error of a stored value, with room for a few operations on it."""
        storage = self.column.storage
        return 4 * float(np.finfo(storage if storage.kind == "f" else float).eps)

    def nearest(self, values: Array) -> Array:
        """Return the floats that would be read back, were the values written to the column."""
        if self.column.time_step:
            return to_days(self.column.from_numbers(values))
        values = self.column.representable(self.lattice.nearest(values))
        storage = self.column.storage
        return values.astype(storage).astype(float) if storage.kind == "f" else values

    def show(self, value: float) -> str:
        if np.isnan(value):
            return "missing"
        [cell] = self.column.to_objects(np.array([value]))
        return repr(cell) if isinstance(cell, str) else str(cell).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Term:
    """A column's value, or one calendar part of it."""

    feature: int
    domain: Domain
    part: str | None = None

    def __str__(self) -> str:
        return f"{self.part}({self.domain.name})" if self.part else self.domain.name

    def __call__(self, values: Array) -> Array:
        days = values[:, self.feature]
        if self.part is None:
            return days
        # Days as floats can fall a few microseconds short of the second that they stand for.
        seconds = np.floor(np.nan_to_num(days) * _SECONDS_A_DAY + 1e-4).astype(np.int64)
        if (zone := self.domain.column.dtype.zone) and len(seconds):
            seconds += utc_offsets(seconds, _SECOND, zone)
        return np.where(np.isnan(days), np.nan, _PARTS[self.part](seconds.astype("M8[s]")))


def calendar_terms(domains: Sequence[Domain]) -> list[Term]:
    """Return the parts of each date column, down to its step."""
    return [
        Term(j, domain, part)
        for j, domain in enumerate(domains)
        if domain.is_quantity and domain.column.kind == "dates"
        for part in _PARTS
        if domain.step < 1 or part not in ("hour", "date")
    ]
