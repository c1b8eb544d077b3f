"""Events: conditions on some columns, from text or from a dict, in the model's numbers."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils.typing import Array
from .cells import is_missing, objects
from .column import Column
from .expressions import comparisons, error_at
from .schema import Schema
from .times import parse_time
from .value_sets import ValueSet


@dataclass(frozen=True, eq=False)
class Event:
    """Each of some features lies in a set."""

    schema: Schema
    sets: dict[int, ValueSet] = field(default_factory=dict)
    #: The features that are given one value. That of a feature to be integrated out is NaN.
    fixed: dict[int, float] = field(default_factory=dict)

    @classmethod
    def read(cls, schema: Schema, condition: Any) -> "Event":
        event = cls(schema)
        if isinstance(condition, str):
            names = {str(name): j for j, name in enumerate(schema.names)}
            for name, operator, constant, position in comparisons(condition):
                try:
                    j = names[name] if name in names else schema.position(name)
                    event._require(j, operator, constant)
                except (ValueError, OverflowError) as error:
                    raise error_at(condition, position, str(error)) from None
        elif isinstance(condition, Mapping):
            for j, wanted in zip(schema.distinct(condition), condition.values(), strict=True):
                event._require_entry(j, wanted)
        else:
            raise ValueError(
                "An event is a string, or a dict with one value, a set or a slice for each of some "
                f"features. Got {condition!r}."
            )
        return event

    @property
    def held(self) -> dict[int, ValueSet]:
        """The sets of the features that are not fixed."""
        return {j: values for j, values in self.sets.items() if j not in self.fixed}

    def row(self) -> Array:
        """Return the fixed values as a row, in which the others are missing."""
        return np.array([self.fixed.get(j, np.nan) for j in range(len(self.schema.columns))])

    def admits(self, row: Array) -> bool:
        """Say whether a row's known values are all in their sets."""
        return all(np.isnan(row[j]) or row[j] in values for j, values in self.sets.items())

    def _require_entry(self, j: int, wanted: Any) -> None:
        if isinstance(wanted, Set):
            self._require(j, "in", list(wanted))
        elif isinstance(wanted, slice) and wanted.step is None:
            for operator, end in ((">=", wanted.start), ("<=", wanted.stop)):
                if not is_missing(end):
                    self._require(j, operator, end)
        elif isinstance(wanted, slice) or np.ndim(wanted):
            raise ValueError(
                f"Column {self.schema.names[j]!r} takes one value, a set of values, or a slice "
                f"without a step. Got {wanted!r}."
            )
        elif is_missing(wanted):
            self.fixed[j] = np.nan
        else:
            self._require(j, "==", wanted[()] if isinstance(wanted, np.ndarray) else wanted)

    def _require(self, j: int, operator: str, constant: Any) -> None:
        column = self.schema.columns[j]
        if operator in ("in", "not in"):
            values = ValueSet.of(self._numbers(column, constant))
        elif operator in ("==", "!="):
            [number] = self._numbers(column, [constant])
            values = ValueSet.of([number])
            if operator == "==":
                self.fixed[j] = number
        else:
            if column.has_labels and not column.ordered:
                raise ValueError(
                    f"Column {column.name!r} is an unordered category, so it takes a label or a "
                    "set of labels, and no range."
                )
            side = ValueSet.above if operator[0] == ">" else ValueSet.below
            values = side(*self._numbers(column, [constant]), strict="=" not in operator)
        values = ~values if operator in ("!=", "not in") else values
        self.sets[j] = self.sets.get(j, ValueSet()) & values

    def _numbers(self, column: Column, constants: list[Hashable]) -> list[float]:
        if column.kind == "nothing":
            raise ValueError(f"Column {column.name!r} held no values in fit. Leave it out.")
        if column.time_step:
            kind, zone = column.kind, column.dtype.zone
            constants = [parse_time(c, kind, zone) if isinstance(c, str) else c for c in constants]
        if not constants:
            return []
        rows = self.schema.rows({column.name: objects(constants)})
        if np.isnan(numbers := rows[:, self.schema.position(column.name)]).any():
            raise ValueError(f"Column {column.name!r} cannot be compared with a missing value.")
        return numbers.tolist()
