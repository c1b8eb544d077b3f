"""pandas' series and frames."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._utils.typing import Array, Table
from ..cells import Dtype, RawColumn, known_rows
from . import frame_library


def read(series: Any) -> RawColumn:
    native = series.dtype
    if isinstance(native, pd.ArrowDtype):
        raw = frame_library("pyarrow").read(_to_arrow(series))
        return replace(raw, dtype=replace(raw.dtype, native=native, library="pandas"))
    dtype = Dtype(np.dtype(object), native, "pandas")
    if isinstance(native, pd.CategoricalDtype):
        labels = native.categories.tolist()
        dtype = replace(dtype, categorical=True, order=tuple(labels) if native.ordered else None)
        return RawColumn.coded(labels, series.array.codes, dtype)
    if native.kind == "O" and pd.api.types.infer_dtype(series) == "string":
        codes, distinct = series.factorize()
        return RawColumn.coded(distinct.tolist(), codes, dtype)
    if isinstance(native, pd.DatetimeTZDtype):
        series, dtype = series.dt.tz_convert(None), replace(dtype, zone=native.tz)
    if isinstance(native, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    cells = series.to_numpy()
    storage = np.dtype(native.type) if native.kind in "fiub" else cells.dtype
    return RawColumn(cells, replace(dtype, storage=storage))


def build(cells: Array, dtype: Dtype) -> Any:
    native = dtype.native
    if isinstance(native, pd.ArrowDtype):
        arrow = replace(dtype, native=native.pyarrow_dtype)
        return _from_arrow(frame_library("pyarrow").build(cells, arrow))
    if cells.dtype == "M8[D]":
        cells = cells.astype(object)
    series = pd.Series(cells, dtype=object if cells.dtype.kind == "O" else None)
    if dtype.zone and cells.dtype.kind == "M":
        series = series.dt.tz_localize("UTC").dt.tz_convert(dtype.zone)
    if native is None:
        return series.infer_objects()
    if isinstance(native, pd.CategoricalDtype):
        absent = series[~series.isin(native.categories)].dropna().unique().tolist()
        if absent:
            native = pd.CategoricalDtype([*native.categories, *absent], native.ordered)
    elif isinstance(native, np.dtype) and native.kind in "iub" and not known_rows(cells).all():
        native = pd.array(np.empty(0, native)).dtype  # Its counterpart that can be missing.
    return series.astype(native)


def splice(series: Any, more: Any, order: Array) -> Any:
    if isinstance(series.dtype, pd.ArrowDtype):
        return _from_arrow(
            frame_library("pyarrow").splice(_to_arrow(series), _to_arrow(more), order)
        )
    return pd.concat([series.astype(more.dtype), more], ignore_index=True).take(order)


def assemble(names: list[Hashable], columns: list[Any]) -> Table:
    return pd.concat([s.rename(name) for name, s in zip(names, columns, strict=True)], axis=1)


def substitute(frame: Table, columns: dict[int, Any]) -> Table:
    frame = frame.copy()
    for j, series in columns.items():
        frame.isetitem(j, series.set_axis(frame.index))
    return frame


def _to_arrow(series: Any) -> Any:
    return series.array.__arrow_array__()


def _from_arrow(array: Any) -> Any:
    return pd.Series(pd.arrays.ArrowExtensionArray(array))
