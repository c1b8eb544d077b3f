"""Frames and arrays to matrices of floats, and back."""

from .column import Column
from .reading import as_array, is_dask, is_frame, take_rows
from .schema import Schema
from .writing import fill, to_array, to_frame

__all__ = [
    "Column",
    "Schema",
    "as_array",
    "fill",
    "is_dask",
    "is_frame",
    "take_rows",
    "to_array",
    "to_frame",
]
