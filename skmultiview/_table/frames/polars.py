"""polars' series and frames."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..._utils.typing import Array, Table
from ..cells import Dtype, FixedPoint, RawColumn, objects
from ..times import parse_zone
from . import text_name

_WIDE_INTEGERS = {
    "Int128": FixedPoint(0, -(2**127), 2**127 - 1, integer=True),
    "UInt128": FixedPoint(0, 0, 2**128 - 1, integer=True),
}


def read(series: Any) -> RawColumn:
    native = series.dtype
    dtype = Dtype(np.dtype(object), native, "polars", categorical=native == pl.Categorical)
    if native == pl.Enum:
        order = tuple(native.categories)
        return _coded(series, replace(dtype, categorical=True, order=order))
    if native in (pl.String, pl.Categorical):
        labels = series.drop_nulls().unique().cast(pl.String)
        return _coded(series.cast(pl.Enum(labels)), dtype)
    if native.is_nested() or native == pl.Null:
        return RawColumn(objects(series.to_list()), dtype)
    fixed_point = _WIDE_INTEGERS.get(type(native).__name__)
    if native.is_decimal():
        fixed_point = FixedPoint.decimal(native.precision or 38, native.scale)
    if fixed_point:
        series, dtype = series.cast(pl.Float64), replace(dtype, fixed_point=fixed_point)
    if native == pl.Time:
        series, dtype = series.cast(pl.Duration("ns")), replace(dtype, time_of_day=True)
    zone = parse_zone(getattr(native, "time_zone", None))
    storage = series.clear().to_numpy().dtype
    return RawColumn(series.to_numpy(), replace(dtype, storage=storage, zone=zone))


def build(cells: Array, dtype: Dtype) -> Any:
    native = dtype.native
    if cells.dtype.kind == "O":
        exact = dtype.fixed_point or native == pl.Object  # No cast leads to these.
        series = pl.Series(cells.tolist(), dtype=native if exact else None)
    else:
        if cells.dtype.name.endswith("[s]"):  # polars has no unit of seconds.
            cells = cells.astype(f"{cells.dtype.kind}8[ms]")
        series = pl.Series(cells, nan_to_null=True)
    if dtype.zone and series.dtype == pl.Datetime:
        series = series.dt.replace_time_zone("UTC")
    if native == pl.Time:
        series = series.cast(pl.Duration("ns")).to_physical()
    if native == pl.Enum:
        labels = series.drop_nulls().unique(maintain_order=True)
        native = pl.Enum(list(dict.fromkeys([*native.categories, *labels])))
    return series if native is None else series.cast(native)


def splice(series: Any, more: Any, order: Array) -> Any:
    return pl.concat([series.cast(more.dtype), more]).gather(order)


def assemble(names: list[Hashable], columns: list[Any]) -> Table:
    return pl.DataFrame(dict(zip(map(text_name, names), columns, strict=True)))


def substitute(frame: Table, columns: dict[int, Any]) -> Table:
    return frame.with_columns(series.alias(frame.columns[j]) for j, series in columns.items())


def _coded(enum: Any, dtype: Dtype) -> RawColumn:
    codes = enum.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return RawColumn.coded(enum.dtype.categories.to_list(), codes, dtype)
