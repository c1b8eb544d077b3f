"""Floats, put back into users' containers."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._utils.typing import Array, Table
from .cells import Dtype
from .column import Column
from .frames import frame_library
from .reading import as_array, is_frame, library_of, split_frame


def to_array(columns: Sequence[Column], values: Array) -> Array:
    """Return a float array if the table was all numbers, and an object array otherwise."""
    if all(map(_fits_floats, columns)):
        for j, column in enumerate(columns):
            if column.ignored:
                values[:, j] = np.nan
            elif column.has_labels:
                values[:, j] = column.from_numbers(values[:, j])
            elif column.storage != np.float64 or column.dtype.fixed_point:
                values[:, j] = column.representable(values[:, j])
        return values
    cells = [
        column.representable(v).astype(object)
        if column.dtype.fixed_point and not column.has_labels
        else column.to_objects(v)
        for column, v in zip(columns, values.T, strict=True)
    ]
    return np.column_stack(cells)


def to_frame(columns: Sequence[Column], values: Array, backend: str | None) -> Table:
    """Return a frame of the library, names and dtypes that the columns came with."""
    backend = backend or ("pandas" if find_spec("pandas") else "polars")
    if not find_spec(backend):
        raise ImportError("as_frame=True needs pandas or polars. Install either.")
    library = frame_library(backend)
    series = [
        library.build(column.from_numbers(v), _within(backend, column.dtype))
        for column, v in zip(columns, values.T, strict=True)
    ]
    return library.assemble([column.name for column in columns], series)


def fill(columns: Sequence[Column], X: Table, missing: Array, values: Array) -> Table:
    """Return a copy of X with its missing cells taken from ``values``, and all others as is.

    A cell whose value is NaN stays as it is, and so does every cell of an ignored column.
    """
    gaps = {}
    for j in np.flatnonzero(missing.any(axis=0)).tolist():
        rows = np.flatnonzero(missing[:, j] & ~np.isnan(values[:, j]))
        if len(rows) and not columns[j].ignored:
            numbers = values[rows, j].astype(float)
            gaps[j] = rows, np.rint(numbers) + 0.0 if columns[j].whole else numbers
    if is_frame(X):
        return _fill_frame(columns, X, gaps)
    filled = _fill_array(columns, as_array(X), gaps)
    return X.copy(data=filled) if library_of(X) == "xarray" else filled


def fill_records(columns: Sequence[Column], missing: Array, values: Array) -> list[dict[Any, Any]]:
    """Return, for each row, a dict of the cells that were missing from it."""
    records: list[dict[Any, Any]] = [{} for _ in values]
    for column, gaps, numbers in zip(columns, missing.T, values.T, strict=True):
        if not column.ignored:
            cells = column.to_objects(np.rint(numbers[gaps]) if column.whole else numbers[gaps])
            for row, cell in zip(np.flatnonzero(gaps), cells, strict=True):
                records[row][column.name] = cell
    return records


def _fill_frame(columns: Sequence[Column], X: Table, gaps: dict[int, tuple[Array, Array]]) -> Table:
    """Convert only the new cells, so that the known ones never leave their container."""
    backend, _, series = split_frame(X)
    library, filled = frame_library(backend), {}
    for j, (rows, numbers) in gaps.items():
        if len(rows) == len(X):  # An empty column's dtype says nothing, so the fitted one applies.
            dtype = _within(backend, columns[j].dtype)
            filled[j] = library.build(columns[j].from_numbers(numbers), dtype)
            continue
        column = _held_as(columns[j], library.read(series[j]).dtype)
        order = np.arange(len(X))
        order[rows] = len(X) + np.arange(len(rows))
        new = library.build(column.from_numbers(numbers), column.dtype)
        filled[j] = library.splice(series[j], new, order)
    return library.substitute(X, filled)


def _fill_array(columns: Sequence[Column], X: Array, gaps: dict[int, tuple[Array, Array]]) -> Array:
    too_narrow = X.dtype.kind in "US" or (
        X.dtype.kind in "fiub" and not all(_fits_floats(columns[j]) for j in gaps)
    )
    filled = np.array(np.ma.getdata(X), object if gaps and too_narrow else None)
    mask = np.ma.getmaskarray(X).copy()
    for j, (rows, numbers) in gaps.items():
        column = _held_as(columns[j], Dtype(filled.dtype))
        convert = column.to_objects if filled.dtype.kind == "O" else column.from_numbers
        filled[rows, j], mask[rows, j] = convert(numbers), False
    return np.ma.masked_array(filled, mask) if isinstance(X, np.ma.MaskedArray) else filled


def _fits_floats(column: Column) -> bool:
    if column.kind in ("numbers", "nothing"):
        return True
    return column.dtype.native is None and column.storage.kind in "fiub"


def _within(backend: str, dtype: Dtype) -> Dtype:
    """Leave another library's dtype out, so that this one infers its own."""
    return dtype if dtype.library == backend else replace(dtype, native=None)


def _held_as(column: Column, dtype: Dtype) -> Column:
    """Return the fitted column with the dtype that it has in the table at hand."""
    if dtype.storage.kind == "O":  # Objects can be anything, so they are what was fitted.
        dtype = replace(column.dtype, native=dtype.native, order=dtype.order)
    return replace(column, dtype=dtype)
