"""Dask collections as sources of rows. Only a sample, parameters and statistics travel.

Everything here is a plain task graph, so any scheduler runs it, and a cluster recomputes what
a lost worker held. Dask is imported only when one of its collections is passed in.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from ._checks import check_weights
from ._grid import Grid
from ._solvers import CodedRows
from ._sources import Part, encode_part
from ._table import Schema
from ._tensors import Statistics, Trainable
from ._typing import Array, Table

R = TypeVar("R")

#: How many partitions' statistics one task adds up.
_FAN_IN = 4


@dataclass(frozen=True, eq=False)
class DaskSource:
    schema: Schema
    parts: list[Delayed]

    @classmethod
    def read(
        cls, X: Any, sample_weight: Any, categorical_features: Any, owner: str
    ) -> "DaskSource":
        tables = _partitions(X)
        weights = _partition_weights(X, sample_weight, tables)
        describe = _task(
            partial(Schema.describe, categorical_features=categorical_features, owner=owner)
        )
        schemas = _compute(
            [describe(t, sample_weight=w) for t, w in zip(tables, weights, strict=True)]
        )
        schema = reduce(Schema.merged, schemas).settled()
        shared = _shared(schema)
        return cls(
            schema, [_task(_to_part)(shared, t, w) for t, w in zip(tables, weights, strict=True)]
        )

    def map(self, function: Callable[..., R], *arguments: Sequence[Any]) -> list[R]:
        return _compute(
            [_task(function)(*call) for call in zip(self.parts, *arguments, strict=True)]
        )

    def encode(self, grid: Grid, unit: float) -> "DaskRows":
        shared = _shared(grid)
        packed = list(dask.persist(*[_task(_pack)(part, shared, unit) for part in self.parts]))
        total, squares = np.sum(_compute([_task(_weight_sums)(part) for part in packed]), axis=0)
        return DaskRows(packed, total**2 / squares)


@dataclass(frozen=True, eq=False)
class DaskRows:
    """Bin codes that stay on the workers. A batch strides through every partition."""

    parts: list[Delayed]
    size: float

    def statistics(self, tensors: Sequence[Trainable], batch: slice) -> list[Statistics]:
        shared = _shared((tensors, batch))
        sums = [_task(_statistics)(part, shared) for part in self.parts]
        while len(sums) > 1:  # A fixed tree adds in the same order on any cluster.
            sums = [_task(_add)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return _compute(sums)[0]


def lazy_scores(score: Callable[[Table], Array], X: Any) -> da.Array:
    """Return a Dask array of each partition's scores."""
    tables, shared = _partitions(X), _shared(score)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(tables)
    scores = [_task(operator.call)(shared, table) for table in tables]
    return da.concatenate(
        [da.from_delayed(s, (n,), float) for s, n in zip(scores, lengths, strict=True)]
    )


def _task(function: Callable[..., Any]) -> Any:
    return delayed(function, pure=False)


def _shared(value: Any) -> Delayed:
    """Put a value into the graph once, unopened, so that each worker fetches it once."""
    return _task(partial(operator.getitem, [value], 0))()


def _compute(tasks: list[Delayed]) -> list[Any]:
    # The model is in the graph on purpose: scattered data would not survive a lost worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        return list(dask.compute(*tasks))


def _partitions(X: Any) -> list[Delayed]:
    if X.ndim != 2:
        raise ValueError("Expected a 2D Dask collection. Use X.reshape(-1, 1) or X.to_frame().")
    return list(
        X.rechunk({1: -1}).to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed()
    )


def _partition_weights(X: Any, weights: Any, tables: list[Delayed]) -> list[Any]:
    """Cut the weights as the rows are cut, however they came."""
    if np.ndim(weights) == 0:
        return [weights] * len(tables)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan]
    if np.isnan(lengths).any():
        lengths = tuple(_compute([_task(len)(table) for table in tables]))
    weights = da.asarray(
        weights if dask.is_dask_collection(weights) else np.asarray(weights, float)
    )
    if np.isnan(weights.shape).any():
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(lengths),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {sum(lengths)} rows.")
    return list(weights.rechunk((lengths,)).to_delayed())


def _to_part(schema: Schema, table: Table, weights: Any) -> Part:
    return Part(schema.matrix(table), check_weights(weights, len(table)))


def _pack(part: Part, grid: Grid, unit: float) -> tuple[Array, Array]:
    """Encode a partition in as few bytes as will hold it."""
    coded = encode_part(part, grid, unit)
    even = (coded.weights == coded.weights[:1]).all()
    codes = coded.codes.astype(np.min_scalar_type(coded.codes.max(initial=0)))
    return codes, coded.weights[:1].copy() if even else coded.weights


def _unpack(packed: tuple[Array, Array]) -> CodedRows:
    return CodedRows(packed[0], np.broadcast_to(packed[1], len(packed[0])))


def _weight_sums(packed: tuple[Array, Array]) -> tuple[float, float]:
    weights = _unpack(packed).weights.astype(float)
    return weights.sum(), np.square(weights).sum()


def _statistics(packed: tuple[Array, Array], request: tuple[Any, slice]) -> list[Statistics]:
    return _unpack(packed).statistics(*request)


def _add(*sums: list[Statistics]) -> list[Statistics]:
    return [reduce(operator.add, member) for member in zip(*sums, strict=True)]
