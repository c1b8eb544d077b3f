"""EM's E-step over rows that stay on Dask's workers."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from .._grid import Grid
from .._model import Statistics, Tensor
from .._table.dask import broadcast, compute, task
from .._table.sources import Part
from .rows import LocalRows

#: How many partitions' statistics one task adds up.
_FAN_IN = 4


@dataclass(frozen=True, eq=False)
class DaskRows:
    """Encoded partitions. A batch strides through every one."""

    parts: list[Delayed]
    size: float

    @classmethod
    def encode(cls, source: Any, grid: Grid, unit: float, coupled: bool) -> "DaskRows":
        shared = broadcast((grid, unit, coupled))
        packed = list(dask.persist(*[task(_pack)(part, shared) for part in source.parts]))
        total, squares = np.sum(compute([task(_weight_sums)(part) for part in packed]), axis=0)
        return cls(packed, total**2 / squares)

    def statistics(self, tensors: Sequence[Tensor], batch: slice) -> list[Statistics]:
        shared = broadcast((tensors, batch))
        sums = [task(_statistics)(part, shared) for part in self.parts]
        while len(sums) > 1:  # A fixed tree adds in the same order on any cluster.
            sums = [task(_add)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return compute(sums)[0]


def _pack(part: Part, encoding: tuple[Grid, float, bool]) -> tuple[Any, ...]:
    """Encode a partition as arrays, whose size Dask knows. Equal weights are kept once."""
    rows = LocalRows.of(part, *encoding)
    even = (rows.weights == rows.weights[:1]).all()
    return rows.codes, rows.fractions, rows.weights[:1].copy() if even else rows.weights


def _unpack(packed: tuple[Any, ...]) -> LocalRows:
    rows = LocalRows(*packed)
    return replace(rows, weights=np.broadcast_to(rows.weights, len(rows.codes)))


def _weight_sums(packed: tuple[Any, ...]) -> tuple[float, float]:
    weights = _unpack(packed).weights.astype(float)
    return weights.sum(), np.square(weights).sum()


def _statistics(packed: tuple[Any, ...], request: tuple[Any, slice]) -> list[Statistics]:
    return _unpack(packed).statistics(*request)


def _add(*sums: list[Statistics]) -> list[Statistics]:
    return [reduce(operator.add, member) for member in zip(*sums, strict=True)]
