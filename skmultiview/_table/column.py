"""One column's kind, and the conversion between its cells and floats."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from .._utils.typing import Array
from .reading import RawColumn, is_missing, objects

Kind: TypeAlias = Literal["numbers", "labels", "booleans", "dates", "durations", "nothing"]

_KINDS: list[tuple[Any, Kind]] = [
    (bool | np.bool_, "booleans"),
    (dt.timedelta | np.timedelta64, "durations"),
    (Real | Decimal, "numbers"),
    (str | bytes, "labels"),
    (dt.date | np.datetime64, "dates"),
]
_DTYPE_KINDS: dict[str, Kind] = {"b": "booleans", "M": "dates", "m": "durations"}
_DTYPE_KINDS |= dict.fromkeys("fiu", "numbers")
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_NUMBER_OR_DATE = re.compile(
    r"\s*([-+(]?[$€£]?\s?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s?[%$€£)]?"
    r"|\d{1,4}[-/]\d\d?[-/]\d{1,4}([T ][\d:.+Z-]+)?)\s*"
)


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers stand for themselves, labels for their index, and times for days.

    Dates count from 1970-01-01 UTC. An unseen label takes the index after the last.
    """

    name: Hashable
    kind: Kind
    storage: np.dtype[Any]
    native: Any = None
    zoned: bool = False
    declared: bool = False  #: Whether the user, not the cells, made this a category.
    ordered: bool = False
    counts: dict[Hashable, int] = field(default_factory=dict)  #: The labels, in index order.

    @classmethod
    def describe(cls, name: Hashable, raw: RawColumn, *, categorical: bool) -> "Column":
        cells, storage = raw.cells, raw.storage
        declared = categorical or raw.categorical
        kind = "labels" if declared else _kind_of(name, cells)
        column = cls(name, kind, storage, raw.native, raw.zoned, declared)
        if kind == "booleans" or raw.order is not None:
            return replace(
                column, ordered=True, counts=dict.fromkeys(raw.order or (False, True), 0)
            )
        if kind == "labels":
            counts: Counter[Hashable] = Counter()
            for start in range(0, len(cells), 2**16):
                counts.update(cells[start : start + 2**16].tolist())
            return replace(column, counts={k: n for k, n in counts.items() if not is_missing(k)})
        if kind in ("dates", "durations") and storage.kind == "O":
            first = next(cell for cell in cells if not is_missing(cell))
            storage = np.dtype(
                "m8[us]" if kind == "durations" else "M8[D]" if type(first) is dt.date else "M8[us]"
            )
            return replace(column, storage=storage, zoned=bool(getattr(first, "tzinfo", None)))
        return column

    def merged(self, other: "Column") -> "Column":
        """Describe this column together with more of its rows. Labels keep their indices."""
        if "nothing" in (self.kind, other.kind):
            return self if other.kind == "nothing" else other
        if self.kind != other.kind:
            raise _mixed(self.name, [self.kind, other.kind])
        counts = self.counts | {k: self.counts.get(k, 0) + n for k, n in other.counts.items()}
        widened = self.storage.kind in "iu" and not np.can_cast(other.storage, self.storage)
        return replace(other if widened else self, counts=counts)

    def settled(self) -> "Column":
        """Refuse text that hides numbers or dates, and put the commonest labels first."""
        if self.kind != "labels" or self.ordered:
            return self
        if not self.declared:
            texts = [label for label in self.labels[:10_000] if isinstance(label, str)]
            suspects = [text for text in texts if _NUMBER_OR_DATE.fullmatch(text)]
            if 2 * len(suspects) >= len(texts) and not all(map(str.isdigit, texts)):
                example = max(suspects, key=lambda text: not text.isdigit())
                raise ValueError(
                    f"Column {self.name!r} holds numbers or dates as text, such as {example!r}. "
                    "Convert it, or name it in categorical_features if these are labels."
                )
        return replace(self, counts=dict(Counter(self.counts).most_common()))

    @property
    def has_labels(self) -> bool:
        return self.kind in ("labels", "booleans")

    @cached_property
    def labels(self) -> Array:
        return objects(self.counts)

    def to_numbers(self, cells: Array) -> Array:
        """Return the cells as floats, with NaN for the missing ones."""
        if self.has_labels:
            return self._label_indices(cells)
        numbers = np.full(len(cells), np.nan)
        if self.kind != "numbers" and cells.dtype.kind in "fO":
            # An open side of a box is an infinity, whatever the column holds.
            infinite = np.array(
                [isinstance(cell, float) and np.isinf(cell) for cell in cells], bool
            )
            numbers[infinite] = cells[infinite]
            cells = np.where(infinite, np.nan, cells)
        kind = _kind_of(self.name, cells)
        if kind not in (self.kind, "nothing") and (kind, self.kind) != ("booleans", "numbers"):
            raise ValueError(f"Column {self.name!r} held {self.kind} in fit, but now holds {kind}.")
        if kind == "nothing":
            return numbers
        known: Any = slice(None)
        if cells.dtype.kind == "O":
            known = ~np.fromiter(map(is_missing, cells), bool, len(cells))
            cells = cells[known]
            if kind in ("dates", "durations"):
                cells = np.array(
                    [_naive(cell) for cell in cells], "M8[us]" if kind == "dates" else "m8[us]"
                )
        if kind in ("dates", "durations"):
            cells = (cells - _EPOCH if kind == "dates" else cells) / _DAY
        numbers[known] = cells
        return numbers

    def from_numbers(self, numbers: Array) -> Array:
        """Return the cells that the floats stand for, within what the dtype can hold."""
        if self.has_labels:
            return self.labels[np.clip(numbers, 0, len(self.labels) - 1).astype(int)]
        if self.kind == "numbers":
            return self.representable(numbers).astype(
                self.storage if self.storage.kind in "iu" else float
            )
        # Python's dates run from year 1 to 9999; nanosecond clocks, 292 years either way.
        limits = (-106_000, 106_000) if "ns" in self.storage.name else (-719_000, 2_932_000)
        days = np.clip(numbers, *limits)
        unit = np.datetime_data(self.storage)[0]
        unit = "D" if unit in "YMW" else "us" if unit == "ns" and self.kind == "dates" else unit
        ticks = np.rint(days * (_DAY / np.ones((), f"m8[{unit}]"))).astype(np.int64)
        return ticks.astype(f"{self.storage.kind}8[{unit}]").astype(self.storage)

    def representable(self, numbers: Array) -> Array:
        """Round and clip floats to an integer dtype's values."""
        if self.storage.kind not in "iu":
            return numbers
        limits = np.iinfo(self.storage)
        return np.clip(np.rint(numbers), limits.min, np.floor(np.nextafter(limits.max + 1.0, 0)))

    def to_objects(self, numbers: Array) -> Array:
        """Return the cells as Python objects."""
        cells = self.from_numbers(numbers)
        if "[ns]" in cells.dtype.name:
            cells = cells.astype(f"{cells.dtype.kind}8[us]")
        if self.zoned:
            return objects([cell.replace(tzinfo=dt.UTC) for cell in cells.tolist()])
        return cells.astype(object)

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {label: index for index, label in enumerate(self.counts)}

    def _label_indices(self, cells: Array) -> Array:
        if cells.dtype.kind in "fiub" and len(cells) > 100:
            distinct, inverse = np.unique(cells, return_inverse=True)
            return self._label_indices(objects(distinct.tolist()))[inverse]
        labels = cells.tolist()
        numbers = np.fromiter(map(self._indices.get, labels, repeat(-1)), float, len(labels))
        for row in np.flatnonzero(numbers < 0):
            numbers[row] = self._stranger(labels[row])
        return numbers

    def _stranger(self, cell: Any) -> float:
        if is_missing(cell):
            return np.nan
        if isinstance(cell, float) and np.isinf(cell):
            return cell
        # Postcodes read as text once and as numbers later would all pass as unseen.
        if {isinstance(cell, str)}.isdisjoint(self._textual):
            raise ValueError(
                f"Column {self.name!r} held labels such as {self.labels[0]!r} in fit, but now "
                f"holds {cell!r}, which is of another type."
            )
        return len(self.labels)

    @cached_property
    def _textual(self) -> set[bool]:
        return {isinstance(label, str) for label in self.counts}


def _kind_of(name: Hashable, cells: Array) -> Kind:
    if cells.dtype.kind == "f" and np.isnan(cells[:1]).all() and np.isnan(cells).all():
        return "nothing"
    if cells.dtype.kind != "O":
        return _DTYPE_KINDS.get(cells.dtype.kind, "labels")
    kinds = set()
    for cell_type in set(map(type, cells)):
        cell = next((c for c in cells if type(c) is cell_type and not is_missing(c)), None)
        if cell is None:
            continue
        kind = next((kind for types, kind in _KINDS if isinstance(cell, types)), None)
        if kind is None:
            raise TypeError(
                f"Column {name!r} holds a {cell_type.__name__}. Each cell of the X argument must "
                "be a string, a number, a boolean, a date or a duration."
            )
        kinds.add(kind)
    if len(kinds) > 1:
        raise _mixed(name, sorted(kinds))
    return kinds.pop() if kinds else "nothing"


def _mixed(name: Hashable, kinds: list[Kind]) -> ValueError:
    return ValueError(
        f"Column {name!r} mixes {' and '.join(kinds).replace('labels', 'text')}. Convert it to one "
        "type, with None for missing cells, or name it in categorical_features."
    )


def _naive(cell: Any) -> Any:
    zoned = getattr(cell, "tzinfo", None)
    return cell.astimezone(dt.UTC).replace(tzinfo=None) if zoned else cell
