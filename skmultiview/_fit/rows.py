"""All training rows as bin codes."""

from typing import Any

import numpy as np

from .._grid import Grid
from .._table.sources import LocalSource, Part
from .em import CodedRows


def encode_rows(source: Any, grid: Grid, unit: float) -> Any:
    if not isinstance(source, LocalSource):
        from .dask import DaskRows

        return DaskRows.encode(source, grid, unit)
    stops = np.cumsum(source.map(lambda part: np.count_nonzero(part.weights)))
    code = np.min_scalar_type(max(axis.n_bins for axis in grid.axes) + 2)
    codes = np.empty((stops[-1], len(grid.axes)), code)
    weights = np.empty(stops[-1], np.float32)

    def fill(part: Part, stop: int) -> None:
        coded = encode_part(part, grid, unit)
        rows = slice(stop - len(coded.codes), stop)
        codes[rows], weights[rows] = coded.codes, coded.weights

    source.map(fill, list(stops))
    return CodedRows(codes, weights, source.threads)


def encode_part(part: Part, grid: Grid, unit: float) -> CodedRows:
    values, weights = part.weighted()
    return CodedRows(grid.encode(values)[0], (weights / unit).astype(np.float32))
