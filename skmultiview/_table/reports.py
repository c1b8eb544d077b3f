"""Results as tables of the user's library, labelled with the columns' names."""

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw

from .._utils.typing import Array, Table
from .frames import text_name
from .schema import Schema


def table(schema: Schema, keys: Mapping[str, Sequence[Any]], cells: Mapping[Any, Any]) -> Table:
    """Return a frame whose keys are its index in pandas, and its first columns elsewhere.

    Without a frame library it is a dict of columns.
    """
    backend: Any = schema.backend or next(filter(find_spec, ("pandas", "polars")), None)
    if backend is None:
        return {**keys, **cells}
    if backend == "pandas":
        pd = import_module("pandas")
        index = pd.DataFrame(keys).set_index(list(keys)).index
        return pd.DataFrame(cells, index=index)
    columns = {text_name(name): own for name, own in cells.items()}
    while not columns.keys().isdisjoint(keys):
        keys = {f"{name}_": own for name, own in keys.items()}
    return nw.from_dict({**keys, **columns}, backend=backend).to_native()


def vector(schema: Schema, numbers: Array) -> Table:
    """Label a number for each column, and turn it into a time where the column has those."""
    if schema.backend is None:
        return numbers
    cells = [
        column.to_exact_time(number) if column.time_step else number
        for column, number in zip(schema.columns, numbers.tolist(), strict=True)
    ]
    if schema.backend == "pandas":
        return import_module("pandas").Series(cells, index=schema.names)
    return table(schema, {}, {name: [cell] for name, cell in zip(schema.names, cells, strict=True)})


def matrix(schema: Schema, numbers: Array) -> Table:
    """Label a number for each pair of columns."""
    if schema.backend is None:
        return numbers
    columns: dict[Hashable, Array] = dict(zip(schema.names, numbers.T, strict=True))
    return table(schema, {"column": schema.names}, columns)
