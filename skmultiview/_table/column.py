"""One column's kind, and the conversion between its cells and floats."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from .._utils.parallel import blocks
from .._utils.typing import Array
from .cells import Dtype, FixedPoint, RawColumn, is_missing, known_rows, objects
from .labels import MAX_LABELS, NO_LABELS, Tally
from .text import abridged, nearest_labels, refuse_numbers_as_text
from .times import TimeStep, from_objects, to_days

Kind: TypeAlias = Literal["numbers", "labels", "booleans", "dates", "durations", "nothing"]

_KINDS: list[tuple[Any, Kind]] = [
    (bool | np.bool_, "booleans"),
    (dt.timedelta | np.timedelta64 | dt.time, "durations"),
    (Real | Decimal, "numbers"),
    (str | bytes, "labels"),
    (dt.date | np.datetime64, "dates"),
]
_DTYPE_KINDS: dict[str, Kind] = {"b": "booleans", "M": "dates", "m": "durations"}
_DTYPE_KINDS |= dict.fromkeys("fiu", "numbers")
_TIME_STORAGE = {"dates": np.dtype("M8[us]"), "durations": np.dtype("m8[us]")}
#: In a longer column, the share of missing numbers is estimated from this many rows.
_SAMPLED_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers stand for themselves, labels for their index, and times for days.

    Dates count from 1970-01-01 UTC. An unseen label takes the index after the last. NaN stands
    for a missing cell, and for every cell of an identifier or of a column that held nothing.
    """

    name: Hashable
    kind: Kind
    dtype: Dtype
    declared: bool = False  #: Whether the user, not the cells, made this a category.
    ordered: bool = False
    identifier: bool = False  #: Whether it is text that is nearly all distinct.
    whole: bool = False  #: Whether it holds whole numbers only, in any dtype.
    tally: Tally = NO_LABELS
    time_step: TimeStep | None = None
    missing: float = 0.0  #: The share of the rows' weight whose cell is missing.
    n_rows: int = 0
    log_weight: float = -np.inf  #: The log of the rows' total weight, which could overflow.

    @classmethod
    def describe(
        cls, name: Hashable, raw: RawColumn, weights: Array, *, categorical: bool
    ) -> "Column":
        """Describe some rows, whose weights are positive."""
        column = cls._of_cells(name, raw, weights, categorical=categorical)
        if not len(weights):
            return column
        scaled = weights / weights.max()
        log_weight = float(np.log(scaled.sum()) + np.log(weights.max()))
        if column.counts:
            missing = -np.expm1(np.logaddexp.reduce(column.tally.log_weights) - log_weight)
        else:
            missing = _missing_share(raw, scaled)
        missing = max(0.0, round(float(missing), 10))
        return replace(column, missing=missing, n_rows=len(weights), log_weight=log_weight)

    @classmethod
    def _of_cells(
        cls, name: Hashable, raw: RawColumn, weights: Array, *, categorical: bool
    ) -> "Column":
        cells, dtype = raw.cells, raw.dtype
        declared = categorical or dtype.categorical
        empty = cls(name, "nothing", dtype, declared)
        kind = "labels" if declared else _kind_of(name, cells)
        if kind == "nothing":
            return empty
        if kind in ("labels", "booleans"):
            tally = Tally.of(raw, weights)
            if not tally.counts:
                return empty
            if order := (False, True) if kind == "booleans" else dtype.order:
                tally = Tally.unobserved(order) + tally
            return replace(empty, kind=kind, ordered=bool(order), tally=tally)
        if cells.dtype.kind == "O":
            cells = cells[known_rows(cells)]
            dtype = _dtype_of_objects(cells, kind, dtype)
        if kind == "numbers":
            return cls(name, kind, dtype, whole=_is_whole(cells))
        times = _as_times(cells[known_rows(cells)], kind)
        return cls(name, kind, dtype, time_step=TimeStep.of(times, dtype.zone))

    def merged(self, other: "Column") -> "Column":
        """Describe this column together with more of its rows. Labels keep their indices."""
        log_weight = float(np.logaddexp(self.log_weight, other.log_weight))
        share = np.exp(other.log_weight - log_weight) if other.n_rows else 0
        return replace(
            self._with_cells_of(other),
            missing=float(self.missing + share * (other.missing - self.missing)),
            n_rows=self.n_rows + other.n_rows,
            log_weight=log_weight,
        )

    def _with_cells_of(self, other: "Column") -> "Column":
        if "nothing" in (self.kind, other.kind):
            return self if other.kind == "nothing" else replace(other, name=self.name)
        if self.kind != other.kind:
            raise _mixed(self.name, [self.kind, other.kind])
        return replace(
            self,
            dtype=self.dtype if self.dtype.holds(other.dtype) else other.dtype,
            whole=self.whole and other.whole,
            tally=self.tally + other.tally,
            time_step=self.time_step and other.time_step and self.time_step.merged(other.time_step),
        )

    def trimmed(self) -> "Column":
        """Bound the labels of some of the rows, with room for those that the rest will favour."""
        if self.ordered or len(self.counts) <= 4 * MAX_LABELS:
            return self
        return replace(self, tally=self.tally.heaviest(4 * MAX_LABELS))

    def settled(self, fixed: int = 0, *, may_identify: bool = True) -> "Column":
        """Decide what text is, and order the labels past the first ``fixed`` by their weight."""
        if self.kind != "labels" or self.ordered:
            return self
        if not self.declared:
            if self.identifier:  # A stream's first rows of a large category are distinct too.
                identifier = not (self.counts and self.tally.often_repeated)
            else:
                refuse_numbers_as_text(self.name, self.counts)
                identifier = may_identify and self.tally.nearly_all_distinct
            if identifier:
                return replace(self, identifier=True, tally=self.tally.without_labels())
        return replace(self, identifier=False, tally=self.tally.heaviest(MAX_LABELS, fixed))

    @property
    def storage(self) -> np.dtype[Any]:
        return self.dtype.storage

    @property
    def counts(self) -> dict[Hashable, int]:
        """Each label's rows, in index order."""
        return self.tally.counts

    @property
    def has_labels(self) -> bool:
        return self.kind in ("labels", "booleans") and not self.identifier

    @property
    def ignored(self) -> bool:
        """Whether every cell is read as missing."""
        return self.identifier or self.kind == "nothing"

    @cached_property
    def labels(self) -> Array:
        return objects(self.counts)

    def encode(self, raw: RawColumn, *, refuse_unseen: bool = False) -> Array:
        """Return a table's column as floats."""
        cells, codes = raw.cells, raw.codes
        if codes is None and self.has_labels and cells.dtype.kind in "fiub" and len(cells) > 100:
            distinct, codes = raw.factorize()
            cells = objects(distinct)
        elif codes is not None and len(codes) < len(cells):  # A few rows of a large category.
            cells, codes = cells[codes], None
        numbers = self.to_numbers(cells) if codes is None else self.to_numbers(cells)[codes]
        if refuse_unseen and self.has_labels and (unseen := numbers == len(self.labels)).any():
            row = unseen.argmax()
            [label] = cells[[row if codes is None else codes[row]]].tolist()
            raise ValueError(
                f"Column {self.name!r} has no label {abridged(label)}. The nearest are "
                f"{', '.join(map(abridged, nearest_labels(label, self.labels)))}."
            )
        return numbers

    def to_numbers(self, cells: Array) -> Array:
        """Return the cells as floats, with NaN for the missing ones."""
        if self.has_labels:
            return self._label_indices(cells)
        numbers = np.full(len(cells), np.nan)
        if self.ignored:
            return numbers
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
        if kind != "nothing":
            rows: Any = known_rows(cells) if cells.dtype.kind == "O" else slice(None)
            numbers[rows] = to_days(_as_times(cells[rows], kind)) if self.time_step else cells[rows]
        return numbers

    def from_numbers(self, numbers: Array) -> Array:
        """Return the cells that the floats stand for, within what the dtype can hold.

        A missing cell is NaN among floats, NaT among times, and None among anything else.
        """
        known = ~np.isnan(numbers) & (not self.ignored)
        if known.all() and not self.ignored:
            return self._known_cells(numbers)
        found = np.empty(0, self.storage) if self.ignored else self._known_cells(numbers[known])
        nullable = found.dtype.kind in "fmM" and not self.dtype.fixed_point
        cells = np.full(numbers.shape, None).astype(found.dtype if nullable else object)
        cells[known] = found
        return cells

    def representable(self, numbers: Array) -> Array:
        """Round and clip floats to the values of the dtype."""
        if fixed := self.dtype.fixed_point:
            unit = 10.0**fixed.scale
            numbers = np.clip(numbers, fixed.low / unit, fixed.high / unit)
            return np.where(np.abs(numbers) * unit < 2**52, np.round(numbers, fixed.scale), numbers)
        if self.storage.kind == "b":
            return np.clip(np.rint(numbers), 0, 1)
        if self.storage.kind in "iu":
            limits = np.iinfo(self.storage)
            highest = np.floor(np.nextafter(limits.max + 1.0, 0))
            return np.clip(np.rint(numbers), limits.min, highest)
        if self.storage.kind == "f" and self.storage.itemsize < 8:
            largest = float(np.finfo(self.storage).max)
            return np.where(np.isinf(numbers), numbers, np.clip(numbers, -largest, largest))
        return numbers

    def to_objects(self, numbers: Array) -> Array:
        """Return the cells as Python objects."""
        cells = self.from_numbers(numbers)
        if "[ns]" in cells.dtype.name:
            cells = cells.astype(f"{cells.dtype.kind}8[us]")
        if self.dtype.zone and cells.dtype.kind == "M":
            zone, naive = self.dtype.zone, cells.tolist()
            return objects([c and c.replace(tzinfo=dt.UTC).astimezone(zone) for c in naive])
        if self.dtype.time_of_day and cells.dtype.kind == "m":
            return objects([c and c.time() for c in (np.datetime64(0, "us") + cells).tolist()])
        return cells.astype(object)

    def to_exact_time(self, days: float) -> Any:
        """Return a time to the microsecond, whatever the column's step, as for its mean."""
        dtype = replace(self.dtype, storage=_TIME_STORAGE[self.kind])
        step = TimeStep.of(np.arange(2).astype(dtype.storage), None)
        return replace(self, dtype=dtype, time_step=step).to_objects(np.array([days]))[0]

    def _known_cells(self, numbers: Array) -> Array:
        if self.time_step:
            if self.dtype.time_of_day:
                numbers = np.clip(numbers, *self.time_step.within_a_day())
            return self.time_step.nearest(numbers, self.storage)
        if self.has_labels:
            cells = self.labels[np.clip(numbers, 0, len(self.labels) - 1).astype(int)]
            if self.storage.kind in "mM":
                return cells.astype(self.storage)
        else:
            cells = self.representable(numbers)
            cells = cells.astype(self.storage if self.storage.kind in "iub" else float)
        if fixed := self.dtype.fixed_point:
            return np.vectorize(fixed.nearest, [object])(cells)
        return cells

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {label: index for index, label in enumerate(self.counts)}

    def _label_indices(self, cells: Array) -> Array:
        labels = cells.tolist()
        numbers = np.fromiter(map(self._indices.get, labels, repeat(-1)), float, len(labels))
        for row in np.flatnonzero(numbers < 0):
            numbers[row] = self._unseen_index(labels[row])
        return numbers

    def _unseen_index(self, cell: Any) -> float:
        if is_missing(cell):
            return np.nan
        if isinstance(cell, float) and np.isinf(cell):
            return cell
        # Postcodes read as text once and as numbers later would all pass as unseen.
        if {isinstance(cell, str)}.isdisjoint(self._textual):
            raise ValueError(
                f"Column {self.name!r} held labels such as {abridged(self.labels[0])} in fit, but "
                f"now holds {abridged(cell)}, which is of another type."
            )
        return len(self.labels)

    @cached_property
    def _textual(self) -> set[bool]:
        return {isinstance(label, str) for label in self.counts}


def _kind_of(name: Hashable, cells: Array) -> Kind:
    if cells.dtype.kind != "O":
        if not known_rows(cells[:1]).any() and not known_rows(cells).any():
            return "nothing"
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


def _dtype_of_objects(cells: Array, kind: Kind, dtype: Dtype) -> Dtype:
    """Complete a dtype from Python objects, none of which is missing."""
    if kind in _TIME_STORAGE:
        only_dates = all(type(cell) is dt.date for cell in cells)
        storage = np.dtype("M8[D]") if only_dates else _TIME_STORAGE[kind]
        if isinstance(cells[0], dt.time):
            return replace(dtype, storage=storage, time_of_day=True)
        return replace(dtype, storage=storage, zone=getattr(cells[0], "tzinfo", None))
    if all(isinstance(cell, Decimal) and cell.is_finite() for cell in cells):
        scale = min(max(0, *(-cell.as_tuple().exponent for cell in cells)), 100)
        return replace(dtype, fixed_point=FixedPoint.decimal(200, scale))
    return dtype


def _as_times(cells: Array, kind: Kind) -> Array:
    return from_objects(cells, _TIME_STORAGE[kind]) if cells.dtype.kind == "O" else cells


def _missing_share(raw: RawColumn, weights: Array) -> float:
    if len(weights) > _SAMPLED_ROWS:  # A mapped file is not read once more for each column.
        rows = np.sort(np.random.default_rng(0).integers(len(weights), size=_SAMPLED_ROWS))
        raw, weights = raw.take(rows), weights[rows]
    missing = ~known_rows(raw.cells)
    missing = missing if raw.codes is None else missing[raw.codes]
    return float(weights[missing].sum() / max(weights.sum(), 1e-300))


def _is_whole(cells: Array) -> bool:
    if cells.dtype.kind in "iu":
        return True
    # The first rows settle most columns, and a mapped file is never copied whole.
    parts = (cells[rows].astype(float) for rows in [slice(64), *blocks(len(cells), 2**16)])
    return not any((np.floor(part) < part).any() for part in parts)


def _mixed(name: Hashable, kinds: list[Kind]) -> ValueError:
    return ValueError(
        f"Column {name!r} mixes {' and '.join(kinds).replace('labels', 'text')}. Convert it to one "
        "type, with None for missing cells, or name it in categorical_features."
    )
