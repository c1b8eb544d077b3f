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

from .._utils.checks import check_weights
from .._utils.typing import Array, Table
from .schema import Schema
from .sources import Part

R = TypeVar("R")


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
        describe = task(
            partial(Schema.describe, categorical_features=categorical_features, owner=owner)
        )
        schemas = compute(
            [describe(t, sample_weight=w) for t, w in zip(tables, weights, strict=True)]
        )
        schema = reduce(Schema.merged, schemas).settled()
        shared = broadcast(schema)
        return cls(
            schema, [task(_to_part)(shared, t, w) for t, w in zip(tables, weights, strict=True)]
        )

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


def task(function: Callable[..., Any]) -> Any:
    return delayed(function, pure=False)


def broadcast(value: Any) -> Delayed:
    """Put a value into the graph once, unopened, so that each worker fetches it once."""
    return task(partial(operator.getitem, [value], 0))()


def compute(tasks: list[Delayed]) -> list[Any]:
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
        lengths = tuple(compute([task(len)(table) for table in tables]))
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
