"""Floats, put back into users' containers."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dtypes import DType

from .._utils.typing import Array, Table
from .column import Column
from .reading import RawColumn, as_array, is_frame, objects, read


def to_array(columns: Sequence[Column], values: Array) -> Array:
    """Return a float array if the table was all numbers, and an object array otherwise."""
    if all(column.kind == "numbers" or _holds_numbers(column) for column in columns):
        for j, column in enumerate(columns):
            if column.has_labels or column.storage.kind in "iu":
                values[:, j] = column.from_numbers(values[:, j])
        return values
    return np.column_stack([c.to_objects(v) for c, v in zip(columns, values.T, strict=True)])


def to_frame(columns: Sequence[Column], values: Array, backend: str | None) -> Table:
    """Return a frame of the library, names and dtypes that the columns came with."""
    backend = backend or ("pandas" if find_spec("pandas") else "polars")
    if not find_spec(backend):
        raise ImportError("as_frame=True needs pandas or polars. Install either.")
    cells = [column.from_numbers(v) for column, v in zip(columns, values.T, strict=True)]
    series = [_series(c, v, backend) for c, v in zip(columns, cells, strict=True)]
    if backend == "pandas":
        return import_module("pandas").concat(series, axis=1)
    return nw.from_dict({s.name: s for s in series}).to_native()


def fill(columns: Sequence[Column], X: Table, missing: Array, values: Array) -> Table:
    """Return a copy of X with its missing cells taken from ``values``, and all others as is."""
    gaps = np.flatnonzero(missing.any(axis=0)).tolist()
    if not is_frame(X):
        return _fill_array(columns, as_array(X), missing, values, gaps)
    table, frame = read(X), nw.from_native(X, eager_only=True)
    filled = X.copy() if table.backend == "pandas" else frame.clone()
    for j in gaps:
        raw = table.columns[j]
        rows = missing[:, j]
        column = replace(columns[j], name=frame.columns[j])
        if rows.all():  # An empty column's dtype says nothing, so the fitted one applies.
            same_library = isinstance(column.native, DType) == isinstance(raw.native, DType)
            column = column if same_library else replace(column, native=None)
            cells = column.from_numbers(values[:, j])
        elif raw.cells.dtype == raw.storage and raw.storage.kind != "O" and not column.has_labels:
            column, cells = _held_as(column, raw), raw.cells.copy()
            cells[rows] = column.from_numbers(values[rows, j])
        else:  # Python's objects hold the known cells without loss.
            column, cells = _held_as(column, raw), objects(frame[:, j].to_list())
            cells[rows] = column.to_objects(values[rows, j])
        series = _series(column, cells, table.backend)
        if table.backend == "pandas":
            filled.isetitem(j, series.set_axis(X.index))
        else:
            filled = filled.with_columns(series)
    return nw.to_native(filled, pass_through=True)


def _holds_numbers(column: Column) -> bool:
    return column.native is None and column.storage.kind in "fiub"


def _held_as(column: Column, raw: RawColumn) -> Column:
    """Return the fitted column with the dtype that it has in the table at hand."""
    storage = column.storage if raw.storage.kind == "O" else raw.storage
    return replace(column, storage=storage, native=raw.native)


def _fill_array(
    columns: Sequence[Column], X: Array, missing: Array, values: Array, gaps: list[int]
) -> Array:
    if X.dtype.kind == "f" and not any(column.has_labels for column in columns):
        filled = values.astype(X.dtype, copy=False)
    else:
        filled = np.array(np.ma.getdata(X))
        for j in gaps:
            column = _held_as(columns[j], RawColumn(X[:, j], X.dtype))
            cells = column.to_objects(values[missing[:, j], j])
            if X.dtype.kind == "f" and not _holds_numbers(columns[j]) and column.kind != "numbers":
                filled = filled.astype(object)
            filled[missing[:, j], j] = cells
    return np.ma.masked_array(filled) if isinstance(X, np.ma.MaskedArray) else filled


def _series(column: Column, cells: Array, backend: Any) -> Any:
    native, utc = column.native, column.zoned and cells.dtype.kind == "M"
    if backend != "pandas":
        name = column.name if isinstance(column.name, str) else f"column_{column.name}"
        listed = cells.tolist() if cells.dtype.kind == "O" else cells
        series = nw.new_series(name, listed, backend=backend)
        series = series.dt.replace_time_zone("UTC") if utc else series
        if native == nw.Enum:
            native = nw.Enum(list(dict.fromkeys([*native.categories, *column.labels])))
        return series if native is None else series.cast(native)
    pandas = import_module("pandas")
    if cells.dtype == "M8[D]":
        cells = cells.astype(object)
    series = pandas.Series(
        cells, dtype=object if cells.dtype.kind == "O" else None, name=column.name
    )
    series = series.dt.tz_localize("UTC") if utc else series
    if isinstance(native, pandas.CategoricalDtype):
        absent = series[~series.isin(native.categories)].unique().tolist()
        if absent:
            native = pandas.CategoricalDtype([*native.categories, *absent], native.ordered)
    return series.infer_objects() if native is None else series.astype(native)
