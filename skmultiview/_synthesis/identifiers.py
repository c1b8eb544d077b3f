"""Placeholders for the columns that identify a row."""

from dataclasses import dataclass, replace

import numpy as np

from .._table import Column
from .._table.cells import RawColumn
from .._table.labels import NO_LABELS, Tally
from .._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Identifier:
    """Gives distinct values that no training row has."""

    column: Column
    low: float = np.inf  #: The range of the training rows' numbers or times.
    high: float = -np.inf

    @classmethod
    def of(cls, column: Column, raw: RawColumn) -> "Identifier":
        if column.kind == "booleans":
            raise ValueError(f"Column {column.name!r} holds booleans, which identify no row.")
        if column.kind in ("labels", "nothing"):
            return cls(replace(column, kind="labels", identifier=False, tally=NO_LABELS))
        numbers = column.encode(raw)
        return cls(column, np.nanmin(numbers), np.nanmax(numbers))

    @staticmethod
    def hidden(column: Column) -> Column:
        """Return the column as one that the density ignores."""
        return replace(column, identifier=True, declared=False, ordered=False, tally=NO_LABELS)

    def kept(self, raw: RawColumn) -> tuple[Column, Array]:
        """Return the user's own values as floats, with the column that writes them."""
        column = Column.describe(self.column.name, raw, np.ones(len(raw)), categorical=True)
        return column, column.encode(raw)

    def fresh(self, n_rows: int, rng: np.random.Generator) -> tuple[Column, Array]:
        """Return new values as floats, with the column that writes them."""
        column, serial = self.column, np.arange(n_rows, dtype=float)
        if column.kind == "labels":
            batch = rng.bytes(4).hex()  # So that two samples can be joined.
            labels = [f"{column.name}-{batch}-{i}" for i in range(n_rows)]
            return replace(column, tally=Tally.unobserved(labels)), serial
        below = column.kind == "numbers" and n_rows < self.low
        numbers = serial + (1 if below else np.floor(self.high) + 1)
        if (np.diff(column.representable(numbers), prepend=0 if below else self.high) <= 0).any():
            raise ValueError(
                f"Column {column.name!r} has dtype {column.storage}, which cannot hold {n_rows} "
                "new identifiers. Convert it to a wider type or to text."
            )
        return column, numbers
