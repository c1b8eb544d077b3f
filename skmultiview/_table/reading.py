"""Users' containers, taken apart into NumPy columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_series
from scipy import sparse

from .._utils.typing import Array, Table
from .cells import Dtype, RawColumn, objects
from .frames import frame_library

#: Any mix of these has a NumPy dtype, where UInt64 beside Int64 would need 128 bits.
_POLARS_NUMBERS = {
    "Float32",
    "Float64",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
}


@dataclass(frozen=True, eq=False)
class RawTable:
    columns: list[RawColumn]
    names: list[Hashable] | None = None
    backend: str | None = None


def library_of(X: Table) -> str:
    return type(X).__module__.partition(".")[0]


def is_dask(X: Table) -> bool:
    # xarray has Dask's methods even when it is in memory.
    return hasattr(type(X), "__dask_graph__") and library_of(X) != "xarray"


def is_frame(X: Table) -> bool:
    return not isinstance(X, np.ndarray) and (_plain_frame(X) is not None or is_into_dataframe(X))


def is_named_series(X: Table) -> bool:
    """Say whether X is a pandas series that can stand for a dict."""
    if isinstance(X, np.ndarray) or not is_pandas_series(X):
        return False
    return not all(isinstance(name, Integral) for name in X.index)


def is_records(X: Table) -> bool:
    """Say whether X is a list of dicts, one a row."""
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def read(X: Table) -> RawTable:
    if is_dask(X):
        raise TypeError("This method takes rows in memory. Call compute() on the Dask collection.")
    if not is_frame(X):
        array = as_array(X)
        return RawTable([RawColumn(_unmasked(cells), Dtype(array.dtype)) for cells in array.T])
    backend, names, series = split_frame(X)
    columns = [_read_series(backend, *named) for named in zip(names, series, strict=True)]
    return RawTable(columns, names, backend)


def split_frame(X: Table) -> tuple[str, list[Hashable], list[Any]]:
    """Return a frame's library, its names, and its columns as that library's series."""
    frame = nw.from_native(X, eager_only=True)
    backend = "pandas" if frame.implementation.is_pandas_like() else frame.implementation.value
    return backend, list(frame.columns), [series.to_native() for series in frame.iter_columns()]


def column_names(X: Table) -> list[Hashable]:
    return list((X if _plain_frame(X) else nw.from_native(X, eager_only=True)).columns)


def take_rows(X: Table, rows: Array) -> Table:
    return nw.from_native(X, eager_only=True)[rows, :].to_native() if is_frame(X) else X[rows]


def numeric_view(X: Table) -> tuple[Array, list[Hashable] | None] | None:
    """Return a table of plain numbers as one matrix with its names, without going by columns."""
    # Wrapping a frame costs more than scoring a hundred rows, so the usual two skip it.
    if (library := _plain_frame(X)) == "polars":
        dtypes = set(map(str, set(X.dtypes)))
        return (X.to_numpy(), X.columns) if dtypes and dtypes <= _POLARS_NUMBERS else None
    if library == "pandas":
        if len(X) > 2000 and X[:1].to_numpy().dtype.kind not in "fiu":
            return None
        array = X.to_numpy()
        return (array, X.columns.tolist()) if array.dtype.kind in "fiu" else None
    if is_frame(X) or is_dask(X):
        return None
    array = as_array(X)
    plain = array.dtype.kind in "fiub" and not np.ma.is_masked(array)
    return (np.asarray(array), None) if plain else None


def as_array(X: Table) -> Array:
    """Return anything but a frame as a 2-D array, and refuse what is no table."""
    if sparse.issparse(X):
        raise TypeError("Sparse data is not supported. Pass X.toarray() instead.")
    if isinstance(X, list | tuple):
        if any(getattr(part, "ndim", 0) >= 2 for part in X[:1]):
            raise ValueError(
                "X is a list of matrices, but here each column is a view. Join them side by "
                "side, as numpy.hstack(X) does."
            )
        X = _from_rows(X)
    array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts.")
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or an eager frame, got {array.ndim}D {type(X).__name__} instead. "
            "Reshape your data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for "
            "one row. For a series use to_frame(), and for a lazy frame collect()."
        )
    return array


def _read_series(backend: str, name: Hashable, series: Any) -> RawColumn:
    raw = frame_library(backend).read(series)
    if raw.cells.dtype.kind in "cV":
        raise TypeError(f"Column {name!r} has dtype {raw.dtype.native}, which is not supported.")
    if raw.dtype.is_integer and raw.cells.dtype.kind == "f" and (np.abs(raw.cells) >= 2**53).any():
        # As floats, long keys that are declared to be labels would merge.
        return replace(raw, cells=objects(nw.from_native(series, series_only=True).to_list()))
    return raw


def _from_rows(rows: Any) -> Array:
    cells = np.array(rows, object)
    types = set(map(type, cells.flat))
    # NumPy would turn the numbers beside text into text, and pad every cell to the longest.
    if any(issubclass(cell_type, str | bytes) for cell_type in types):
        return cells
    try:
        return np.asarray(rows)
    except ValueError as error:
        raise ValueError("The rows of X differ in length.") from error


def _plain_frame(X: Table) -> str | None:
    """Name the library of a plain pandas or polars frame."""
    library = library_of(X)
    return library if type(X).__name__ == "DataFrame" and library in ("pandas", "polars") else None


def _unmasked(cells: Array) -> Array:
    if not np.ma.is_masked(cells):
        return np.asarray(cells)
    if cells.dtype.kind in "fiu":
        return np.ma.filled(cells.astype(float), np.nan)
    return objects(cells.tolist())
