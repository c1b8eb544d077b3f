"""Type aliases shared across the package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A user's input: a pandas or polars frame, an array or a nested list.
Table: TypeAlias = Any
