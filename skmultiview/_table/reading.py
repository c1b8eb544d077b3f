"""Users' containers, taken apart into NumPy columns."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse

from .._utils.typing import Array, Table


@dataclass(frozen=True, eq=False)
class RawColumn:
    """A column's cells, and what its container declares about them."""

    cells: Array
    storage: np.dtype[Any]  #: The dtype that the cells would have if none were missing.
    native: Any = None  #: The frame's own dtype: pandas', or else narwhals'.
    categorical: bool = False
    order: tuple[Hashable, ...] | None = None  #: The labels of an ordered category.
    zoned: bool = False


@dataclass(frozen=True, eq=False)
class RawTable:
    columns: list[RawColumn]
    names: list[Hashable] | None = None
    backend: str | None = None


def is_dask(X: Table) -> bool:
    return hasattr(type(X), "__dask_graph__")


def is_frame(X: Table) -> bool:
    return not isinstance(X, np.ndarray) and (_library(X) is not None or is_into_dataframe(X))


def read(X: Table) -> RawTable:
    if is_dask(X):
        raise TypeError("This method takes rows in memory. Call compute() on the Dask collection.")
    if not is_frame(X):
        array = as_array(X)
        return RawTable([RawColumn(_unmasked(cells), array.dtype) for cells in array.T])
    frame = nw.from_native(X, eager_only=True)
    columns = [_read_series(series) for series in frame.iter_columns()]
    return RawTable(columns, list(frame.columns), frame.implementation.value)


def numeric_view(X: Table) -> tuple[Array, list[Hashable] | None] | None:
    """Return a table of plain numbers as one matrix with its names, without going by columns."""
    # Wrapping a frame costs more than scoring a hundred rows, so the usual two skip it.
    if (library := _library(X)) == "polars":
        plain = all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes))
        return (X.to_numpy(), X.columns) if plain and X.width else None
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
        try:
            array = np.asarray(X)
        except ValueError as error:
            raise ValueError("The rows of X differ in length.") from error
        # NumPy would turn the numbers in a row that also holds text into text.
        X = np.array(X, object) if array.dtype.kind in "US" else array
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


def is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or bool(cell != cell)


def objects(cells: Any) -> Array:
    """Return a 1-D object array, whatever the cells are."""
    return np.fromiter(cells, object, len(cells))


def _library(X: Table) -> str | None:
    """Name the library of a plain pandas or polars frame."""
    library = type(X).__module__.partition(".")[0]
    return library if type(X).__name__ == "DataFrame" and library in ("pandas", "polars") else None


def _unmasked(cells: Array) -> Array:
    if not np.ma.is_masked(cells):
        return np.asarray(cells)
    if cells.dtype.kind in "fiu":
        return np.ma.filled(cells.astype(float), np.nan)
    return objects(cells.tolist())


def _read_series(series: nw.Series[Any]) -> RawColumn:
    dtype = series.dtype
    native = series.to_native().dtype if series.implementation.is_pandas() else dtype
    if dtype in (nw.Categorical, nw.Enum):
        ordered = nw.is_ordered_categorical(series)
        order = tuple(series.cat.get_categories().to_list()) if ordered else None
        return RawColumn(objects(series.to_list()), np.dtype(object), native, True, order)
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):
        return RawColumn(series.cast(nw.Float64).to_numpy(), np.dtype(float), native)
    cells = series.to_numpy()
    if cells.ndim != 1 or cells.dtype.kind in "cV":
        raise TypeError(f"Column {series.name!r} has dtype {native}, which is not supported.")
    storage = np.dtype(str(dtype).lower()) if dtype.is_integer() else cells.dtype
    return RawColumn(cells, storage, native, zoned=bool(getattr(dtype, "time_zone", None)))
