"""Training rows, seen as parts that are processed where they lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._utils.checks import check_weights
from .._utils.parallel import blocks, thread_map
from .._utils.typing import Array, Table
from .schema import Schema

R = TypeVar("R")


class Part(NamedTuple):
    """Some rows as numbers, with their weights as given."""

    values: Array
    weights: Array

    def weighted(self) -> "Part":
        """Return the rows that count, as floats."""
        kept: Any = slice(None) if self.weights.all() else self.weights > 0
        return Part(np.asarray(self.values[kept], float), self.weights[kept])


class Source(Protocol):
    """The training rows, wherever they are held."""

    @property
    def schema(self) -> Schema: ...

    def map(self, function: Callable[..., R], *arguments: Sequence[Any]) -> list[R]:
        """Call ``function(part, ...)`` on each part, with one item of each argument."""


@dataclass(frozen=True, eq=False)
class LocalSource:
    """Rows in memory or in a mapped file, which are only ever converted block by block."""

    schema: Schema
    rows: Part
    threads: int

    @classmethod
    def read(
        cls, X: Table, sample_weight: Any, categorical_features: Any, owner: str, threads: int
    ) -> "LocalSource":
        schema = Schema.describe(X, categorical_features, owner, sample_weight).settled()
        return cls.conforming(X, sample_weight, schema, threads)

    @classmethod
    def conforming(
        cls, X: Table, sample_weight: Any, schema: Schema, threads: int
    ) -> "LocalSource":
        values = schema.blockwise(X)
        return cls(schema, Part(values, check_weights(sample_weight, len(values))), threads)

    def map(self, function: Callable[..., R], *arguments: Sequence[Any]) -> list[R]:
        def run(call: tuple[Any, ...]) -> R:
            rows, *items = call
            return function(Part(self.rows.values[rows], self.rows.weights[rows]), *items)

        return thread_map(run, list(zip(self._blocks(), *arguments, strict=True)), self.threads)

    def _blocks(self) -> list[slice]:
        return blocks(len(self.rows.values), 2**18 // len(self.schema.columns))
