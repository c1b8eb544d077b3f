"""EM's E-step over rows that stay on Dask's workers."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from .._grid import Grid
from .._model import Statistics, Trainable
from .._table.dask import DaskSource, broadcast, compute, task
from .._table.sources import Part
from .._utils.typing import Array
from .em import CodedRows
from .rows import encode_part

#: How many partitions' statistics one task adds up.
_FAN_IN = 4


@dataclass(frozen=True, eq=False)
class DaskRows:
    """Bin codes that stay on the workers. A batch strides through every partition."""

    parts: list[Delayed]
    size: float

    @classmethod
    def encode(cls, source: DaskSource, grid: Grid, unit: float) -> "DaskRows":
        shared = broadcast(grid)
        packed = list(dask.persist(*[task(_pack)(part, shared, unit) for part in source.parts]))
        total, squares = np.sum(compute([task(_weight_sums)(part) for part in packed]), axis=0)
        return DaskRows(packed, total**2 / squares)

    def statistics(self, tensors: Sequence[Trainable], batch: slice) -> list[Statistics]:
        shared = broadcast((tensors, batch))
        sums = [task(_statistics)(part, shared) for part in self.parts]
        while len(sums) > 1:  # A fixed tree adds in the same order on any cluster.
            sums = [task(_add)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return compute(sums)[0]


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
