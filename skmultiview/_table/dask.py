"""Dask collections as sources of rows. Only a sample, parameters and statistics travel.

Everything here is a plain task graph, so any scheduler runs it, and a cluster recomputes what
a lost worker held. Dask is imported only when one of its collections is passed in.
"""

import operator
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from .._utils.checks import check_groups, check_weights
from .._utils.typing import Array, Table
from .reading import is_dask
from .schema import Schema
from .sources import Part

R = TypeVar("R")
_Weighted: TypeAlias = tuple[Table, Any]

#: The column in which weights travel with their frame.
_WEIGHT = "__sample_weight__"


@dataclass(frozen=True, eq=False)
class DaskSource:
    schema: Schema
    parts: list[Delayed]

    @classmethod
    def read(
        cls, X: Any, sample_weight: Any, categorical_features: Any, owner: str
    ) -> "DaskSource":
        pairs = _weighted_partitions(X, sample_weight)
        describe = partial(_describe, categorical_features=categorical_features, owner=owner)
        schemas = [task(describe)(pair) for pair in pairs]
        while len(schemas) > 1:  # In a tree, no one process holds every partition's labels.
            schemas = [task(_merge)(*schemas[i : i + 2]) for i in range(0, len(schemas), 2)]
        schema = compute(schemas)[0].settled()
        shared = broadcast(schema)
        return cls(schema, [task(_to_part)(shared, pair) for pair in pairs])

    def map(self, function: Callable[..., R], *arguments: Sequence[Any]) -> list[R]:
        return compute([task(function)(*call) for call in zip(self.parts, *arguments, strict=True)])


def lazy_scores(score: Callable[[Table], Array], X: Any) -> da.Array:
    """Return a Dask array of each partition's scores."""
    tables, shared = _partitions(X), broadcast(score)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(tables)
    scores = [task(operator.call)(shared, table) for table in tables]
    return da.concatenate(
        [da.from_delayed(s, (n,), float) for s, n in zip(scores, lengths, strict=True)]
    )


def weighted_score(score: Callable[..., float], X: Any, sample_weight: Any) -> float:
    """Return the sum of ``score(table, sample_weight=weights)`` over the partitions."""
    shared = broadcast(score)
    return sum(compute([task(_score)(shared, p) for p in _weighted_partitions(X, sample_weight)]))


def group_numbers(X: Any, groups: Any) -> Array | None:
    """Return a number for each row's group, in the order in which X is read."""
    if not _are_cut_alike(X, groups):
        return check_groups(groups)
    hashes = groups.map_partitions(_hash, meta=(None, float))
    pairs = _weighted_partitions(X, hashes)
    return check_groups(np.concatenate(compute([task(operator.getitem)(p, 1) for p in pairs])))


def task(function: Callable[..., Any]) -> Any:
    return delayed(function, pure=False)


def broadcast(value: Any) -> Delayed:
    """Put a value into the graph once, unopened, so that each worker fetches it once."""
    return task(partial(operator.getitem, [value], 0))()


def compute(tasks: list[Delayed]) -> list[Any]:
    # The model is in the graph on purpose: scattered data would not survive a lost worker.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        return list(dask.compute(*tasks))


def _partitions(X: Any) -> list[Delayed]:
    if X.ndim != 2:
        raise ValueError("Expected a 2D Dask collection. Use X.reshape(-1, 1) or X.to_frame().")
    return list(
        X.rechunk({1: -1}).to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed()
    )


def _weighted_partitions(X: Any, weights: Any) -> list[Delayed]:
    """Return each partition as a pair of its rows and their weights."""
    if _are_cut_alike(X, weights):
        # Dask plans two collections apart, so after a shuffle their rows need not line up.
        meta = [*X.dtypes.items(), (_WEIGHT, float)]
        joined = X.map_partitions(_join, weights, meta=meta, align_dataframes=False)
        return [task(_split)(table) for table in _partitions(joined)]
    tables = _partitions(X)
    pairs = zip(tables, _partition_weights(X, weights, tables), strict=True)
    return [task(_pair)(*pair) for pair in pairs]


def _are_cut_alike(X: Any, weights: Any) -> bool:
    """Say whether a frame and a series have equally many rows in every partition."""
    if not all(is_dask(c) and not isinstance(c, da.Array) for c in (X, weights)):
        return False
    if (X.ndim, weights.ndim, X.npartitions) != (2, 1, weights.npartitions):
        return False
    alike = X.map_partitions(_same_length, weights, meta=(None, bool), align_dataframes=False)
    return bool(alike.compute().all())


def _partition_weights(X: Any, weights: Any, tables: list[Delayed]) -> list[Any]:
    """Cut the weights as the rows are cut, however they came."""
    if np.ndim(weights) == 0:
        return [weights] * len(tables)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan]
    if np.isnan(lengths).any():
        lengths = tuple(compute([task(len)(table) for table in tables]))
    weights = da.asarray(
        weights if dask.is_dask_collection(weights) else np.asarray(weights, float)
    )
    if np.isnan(weights.shape).any():
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(lengths),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {sum(lengths)} rows.")
    return list(weights.rechunk((lengths,)).to_delayed())


def _hash(groups: Any) -> Any:
    """Turn labels into floats, which can travel as weights do."""
    from pandas.util import hash_pandas_object

    return (
        (hash_pandas_object(groups, index=False) // 2**11)
        .astype(float)
        .mask(groups.isna().to_numpy())
    )


def _same_length(table: Table, weights: Any) -> bool:
    return len(table) == len(weights)


def _join(table: Table, weights: Any) -> Table:
    return table.assign(**{_WEIGHT: weights.to_numpy(float, na_value=np.nan)})


def _split(table: Table) -> _Weighted:
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def _pair(table: Table, weights: Any) -> _Weighted:
    return table, weights


def _describe(pair: _Weighted, categorical_features: Any, owner: str) -> Schema:
    return Schema.describe(pair[0], categorical_features, owner, pair[1]).trimmed()


def _merge(*schemas: Schema) -> Schema:
    return reduce(Schema.merged, schemas).trimmed()


def _to_part(schema: Schema, pair: _Weighted) -> Part:
    table, weights = pair
    return Part(schema.matrix(table), check_weights(weights, len(table)))


def _score(score: Callable[..., float], pair: _Weighted) -> float:
    return score(pair[0], sample_weight=pair[1])
