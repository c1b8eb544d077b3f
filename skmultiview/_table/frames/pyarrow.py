"""pyarrow's chunked arrays and tables."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._utils.typing import Array, Table
from ..cells import Dtype, FixedPoint, RawColumn, known_rows, objects
from ..times import parse_zone
from . import text_name

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def read(series: Any) -> RawColumn:
    native, series = series.type, _computable(series)
    dtype = Dtype(np.dtype(object), native, "pyarrow", pa.types.is_dictionary(native))
    if dtype.categorical or series.type in (pa.string(), pa.large_string()):
        coded = series.dictionary_encode().combine_chunks()
        labels = coded.dictionary.to_pylist()
        order = tuple(labels) if coded.type.ordered else None
        codes = coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return RawColumn.coded(labels, codes, replace(dtype, order=order))
    if pa.types.is_nested(native):
        return RawColumn(objects(series.to_pylist()), dtype)
    if pa.types.is_decimal(native):
        # Arrow's direct cast misses the nearest float, which would hide the values' step.
        series = series.cast(pa.string()).cast(pa.float64())
        dtype = replace(dtype, fixed_point=FixedPoint.decimal(native.precision, native.scale))
    if pa.types.is_time(native):
        series = series.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        dtype = replace(dtype, time_of_day=True)
    if pa.types.is_date(native):
        series = series.cast(pa.date32(), safe=False)
    storage = pa.array([], series.type).to_numpy(zero_copy_only=False).dtype
    zone = parse_zone(getattr(native, "tz", None))
    return RawColumn(series.to_numpy(), replace(dtype, storage=storage, zone=zone))


def build(cells: Array, dtype: Dtype) -> Any:
    native = dtype.native
    if native is not None and pa.types.is_dictionary(native):
        labels = dict.fromkeys([*(dtype.order or ()), *cells[known_rows(cells)]])
        dictionary = pa.array(list(labels), native.value_type)
        indices = pc.index_in(pa.array(cells, native.value_type), dictionary)
        array = pa.DictionaryArray.from_arrays(
            indices.cast(native.index_type), dictionary, ordered=native.ordered
        )
        return pa.chunked_array([array])
    exact = dtype.fixed_point or dtype.storage.kind == "u"  # Inference would overflow.
    array = pa.array(cells, native if exact else None, from_pandas=True)
    if dtype.time_of_day:
        array = array.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.time64("ns"))
    if native is None and dtype.zone:
        native = pa.timestamp(array.type.unit, "UTC")
    return pa.chunked_array(
        [array if native is None else array.cast(native, safe=not dtype.time_of_day)]
    )


def splice(series: Any, more: Any, order: Array) -> Any:
    joined = pa.chunked_array([*series.chunks, *more.chunks])
    return _computable(joined).take(order).cast(series.type)


def assemble(names: list[Hashable], columns: list[Any]) -> Table:
    return pa.table(columns, names=list(map(text_name, names)))


def substitute(frame: Table, columns: dict[int, Any]) -> Table:
    for j, series in columns.items():
        frame = frame.set_column(j, frame.field(j).with_type(series.type), series)
    return frame


def _computable(series: Any) -> Any:
    """Rewrite the layouts that Arrow's functions do not take."""
    if pa.types.is_dictionary(series.type) and any(c.dictionary.null_count for c in series.chunks):
        return series.cast(series.type.value_type).dictionary_encode()
    return series.cast(_VIEWS[series.type]) if series.type in _VIEWS else series
