"""Training rows, seen as parts that are summarised, sampled and encoded where they lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ._checks import check_weights
from ._grid import Extent, Grid
from ._parallel import blocks, thread_map
from ._solvers import CodedRows, Rows
from ._table import Schema
from ._typing import Array, Table

R = TypeVar("R")


class Part(NamedTuple):
    """Some rows as numbers, with their weights as given."""

    values: Array
    weights: Array

    def weighted(self) -> "Part":
        """Return the rows that count, as floats."""
        kept: Any = slice(None) if self.weights.all() else self.weights > 0
        return Part(np.asarray(self.values[kept], float), self.weights[kept])


@dataclass(frozen=True, eq=False)
class Summary:
    """What one pass learns about the rows of positive weight. Those of two parts add up."""

    n_rows: int
    lows: Array
    highs: Array
    whole: Array
    complete: Array  #: For each column, whether none of its values is missing.
    lightest: float
    heaviest: float

    @classmethod
    def of(cls, part: Part) -> "Summary":
        values, weights = part.weighted()
        columns = np.ascontiguousarray(values.T)
        missing = np.isnan(columns)
        lows = np.fmin.reduce(columns, axis=1, initial=np.inf)
        highs = np.fmax.reduce(columns, axis=1, initial=-np.inf)
        # Past 2**51 every float is whole, and half-integers no longer exist.
        whole = ((columns == np.rint(columns)) | missing).all(axis=1) & (
            np.maximum(-lows, highs) < 2**51
        )
        return cls(
            len(values),
            lows,
            highs,
            whole,
            ~missing.any(axis=1),
            weights.min(initial=np.inf),
            weights.max(initial=0),
        )

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.n_rows + other.n_rows,
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
            self.whole & other.whole,
            self.complete & other.complete,
            min(self.lightest, other.lightest),
            max(self.heaviest, other.heaviest),
        )

    def extent(self, feature: int) -> Extent:
        return Extent(self.lows[feature], self.highs[feature], bool(self.whole[feature]))


class Source(Protocol):
    """The training rows, wherever they are held."""

    @property
    def schema(self) -> Schema: ...

    def map(self, function: Callable[..., R], *arguments: Sequence[Any]) -> list[R]:
        """Call ``function(part, ...)`` on each part, with one item of each argument."""

    def encode(self, grid: Grid, unit: float) -> Rows:
        """Return all rows' codes, with weights in multiples of ``unit``."""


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

    def encode(self, grid: Grid, unit: float) -> CodedRows:
        stops = np.cumsum([np.count_nonzero(self.rows.weights[rows]) for rows in self._blocks()])
        code = np.min_scalar_type(max(axis.n_bins for axis in grid.axes) + 2)
        codes = np.empty((stops[-1], len(grid.axes)), code)
        weights = np.empty(stops[-1], np.float32)

        def fill(part: Part, stop: int) -> None:
            coded = encode_part(part, grid, unit)
            rows = slice(stop - len(coded.codes), stop)
            codes[rows], weights[rows] = coded.codes, coded.weights

        self.map(fill, list(stops))
        return CodedRows(codes, weights, self.threads)

    def _blocks(self) -> list[slice]:
        return blocks(len(self.rows.values), 2**18 // len(self.schema.columns))


def encode_part(part: Part, grid: Grid, unit: float) -> CodedRows:
    values, weights = part.weighted()
    return CodedRows(grid.encode(values)[0], (weights / unit).astype(np.float32))
