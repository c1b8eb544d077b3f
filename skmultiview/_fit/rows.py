"""Weighted training rows as positions on the grid, in two or three bytes a cell."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Protocol

import numpy as np

from .._grid import CODE, Grid, Positions
from .._model import Statistics, Tensor
from .._table.sources import LocalSource, Part, Source
from .._utils.parallel import blocks, thread_imap
from .._utils.typing import Array

#: A byte holds these steps of a cell. They are exact for the middles of a few rounded values.
_FRACTION_STEPS = 240
_LEAST_BLOCK = 2**13


class Rows(Protocol):
    """Rows that EM can pass over, wherever they are held."""

    @property
    def size(self) -> float:
        """The number of rows, or fewer where a few carry most of the weight."""

    def statistics(self, tensors: Sequence[Tensor], batch: slice) -> list[Statistics]:
        """Return each tensor's statistics over a strided batch of the rows."""


@dataclass(frozen=True, eq=False)
class LocalRows:
    """Rows in this process's memory."""

    codes: Array
    fractions: Array  #: Only copulas need them: otherwise it has no columns.
    weights: Array  #: In observations.
    threads: int = 1

    @classmethod
    def of(
        cls, part: Part, grid: Grid, unit: float, coupled: bool, threads: int = 1
    ) -> "LocalRows":
        """Encode the rows of positive weight."""
        values, weights = part.weighted()
        codes, fractions = grid.encode(values)[0]
        steps = fractions[:, : None if coupled else 0] * _FRACTION_STEPS + 0.499
        codes = codes.astype(np.min_scalar_type(np.diff(grid.offsets).max() - 1))
        return cls(codes, steps.astype(np.uint8), (weights / unit).astype(np.float32), threads)

    @property
    def size(self) -> float:
        weights = self.weights
        return float(
            weights.sum(dtype=float) ** 2 / np.einsum("i,i", weights, weights, dtype=float)
        )

    def take(self, rows: slice | Array) -> "LocalRows":
        return LocalRows(self.codes[rows], self.fractions[rows], self.weights[rows])

    def positions(self) -> Positions:
        fractions = np.clip(self.fractions / _FRACTION_STEPS, 1e-3, 1 - 1e-3)
        return Positions(self.codes.astype(CODE), fractions)

    def statistics(self, tensors: Sequence[Tensor], batch: slice) -> list[Statistics]:
        rows, n = self.take(batch), len(self.codes[batch])
        if len(tensors) == 1 and n <= _LEAST_BLOCK:  # Small fits make thousands of these calls.
            return [tensors[0].statistics(rows.positions(), rows.weights.astype(np.float32))]
        # Each block fills a table of its own, in float32: neither tiny nor huge blocks will do.
        parts = blocks(n, min(max(n * len(tensors) // 16, _LEAST_BLOCK), 2**15))

        def run(task: tuple[Tensor, slice]) -> Statistics:
            tensor, block = task[0], rows.take(task[1])
            return tensor.statistics(block.positions(), block.weights.astype(np.float32))

        results = thread_imap(run, [(t, part) for t in tensors for part in parts], self.threads)
        return [reduce(operator.add, islice(results, len(parts))) for _ in tensors]


def encode_rows(source: Source, grid: Grid, unit: float, coupled: bool) -> Rows:
    """Return all of a source's rows, with weights in multiples of ``unit``."""
    if not isinstance(source, LocalSource):
        from .dask import DaskRows

        return DaskRows.encode(source, grid, unit, coupled)
    stops = np.cumsum(source.map(lambda part: np.count_nonzero(part.weights)))
    nothing = LocalRows.of(Part(np.empty((0, len(grid.axes))), np.empty(0)), grid, unit, coupled)
    like = nothing.codes, nothing.fractions, nothing.weights
    codes, fractions, weights = (np.empty((stops[-1], *a.shape[1:]), a.dtype) for a in like)

    def fill(part: Part, stop: int) -> None:
        own = LocalRows.of(part, grid, unit, coupled)
        rows = slice(stop - len(own.codes), stop)
        codes[rows], fractions[rows], weights[rows] = own.codes, own.fractions, own.weights

    source.map(fill, list(stops))
    return LocalRows(codes, fractions, weights, source.threads)
