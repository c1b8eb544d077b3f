"""A column's cells as NumPy holds them, and what their container declares about them."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array


class FixedPoint(NamedTuple):
    """Decimals and 128-bit integers, which NumPy has no dtype for."""

    scale: int  #: The digits after the point.
    low: int  #: The least value, in units of the last digit.
    high: int
    integer: bool = False

    @classmethod
    def decimal(cls, precision: int, scale: int) -> "FixedPoint":
        return cls(scale, 1 - 10**precision, 10**precision - 1)

    def nearest(self, number: float) -> Decimal | int:
        with localcontext(prec=len(str(self.high)) + 17):
            units = round(Decimal(repr(number)).scaleb(self.scale))
            units = min(max(units, self.low), self.high)
            return units if self.integer else Decimal(units).scaleb(-self.scale)


@dataclass(frozen=True, eq=False)
class Dtype:
    storage: np.dtype[Any]  #: The dtype that the cells would have if none were missing.
    native: Any = None  #: The frame's own dtype.
    library: str | None = None  #: The frame's library.
    categorical: bool = False
    order: tuple[Hashable, ...] | None = None  #: The labels of an ordered category.
    zone: dt.tzinfo | None = None
    time_of_day: bool = False  #: Whether its durations count from midnight, and end with the day.
    fixed_point: FixedPoint | None = None

    @property
    def is_integer(self) -> bool:
        return self.fixed_point.integer if self.fixed_point else self.storage.kind in "iu"

    def holds(self, other: "Dtype") -> bool:
        """Say whether the other's values need no wider or finer dtype than this."""
        if self.fixed_point and other.fixed_point:
            return self.fixed_point.scale >= other.fixed_point.scale
        if self.fixed_point:
            return other.storage.kind != "f"
        return self.storage.kind not in "iumM" or np.can_cast(other.storage, self.storage)


@dataclass(frozen=True, eq=False)
class RawColumn:
    cells: Array  #: One for each row, or, if there are codes, the distinct ones.
    dtype: Dtype
    codes: Array | None = None  #: Each row's index into the cells.

    @classmethod
    def coded(cls, labels: list[Any], codes: Array, dtype: Dtype) -> "RawColumn":
        """Take a library's distinct labels and codes, in which -1 is a missing cell."""
        return cls(objects([None, *labels]), dtype, codes.astype(np.intp) + 1)

    def __len__(self) -> int:
        return len(self.cells if self.codes is None else self.codes)

    def take(self, rows: Array) -> "RawColumn":
        if self.codes is None:
            return replace(self, cells=self.cells[rows])
        return replace(self, codes=self.codes[rows])

    def factorize(self) -> tuple[list[Any], Array]:
        """Return the distinct cells, missing ones included, and each row's index into them."""
        if self.codes is not None:
            return self.cells.tolist(), self.codes
        if self.cells.dtype.kind in "fiub":
            distinct = np.unique(self.cells)
            return distinct.tolist(), np.searchsorted(distinct, self.cells)
        cells = self.cells.tolist()
        indices = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
        return list(indices), np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))


def is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or bool(cell != cell)


def known_rows(cells: Array) -> Array:
    """Return a mask of the cells that are not missing."""
    if cells.dtype.kind == "O":
        return ~np.fromiter(map(is_missing, cells), bool, len(cells))
    return cells == cells


def objects(cells: Any) -> Array:
    """Return a 1-D object array, whatever the cells are."""
    return np.fromiter(cells, object, len(cells))
