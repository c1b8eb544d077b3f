"""EM: sum statistics over blocks of rows, then update from the sums."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from .._grid import Smoother, Smoothing
from .._model import CODE, Statistics, Trainable
from .._utils.parallel import blocks, thread_imap, thread_map
from .._utils.typing import Array

#: Pseudo-rows that the core takes, for each unit of ``Smoothing.prior``.
_CORE_PRIOR = 0.1
#: Batches are strided, and a prime stride rarely falls in step with periodic rows.
_BATCH_COUNTS = np.array([1, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])


class Fit(NamedTuple):
    """A tensor, and the statistics that it was updated from."""

    tensor: Trainable
    statistics: Statistics


class Rows(Protocol):
    """Weighted rows of bin codes, wherever they are held."""

    @property
    def size(self) -> float:
        """The number of rows, or fewer where a few carry most of the weight."""

    def statistics(self, tensors: Sequence[Trainable], batch: slice) -> list[Statistics]:
        """Return each tensor's statistics over a strided batch of the rows."""


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Rows in this process's memory."""

    codes: Array
    weights: Array
    threads: int = 1

    @property
    def size(self) -> float:
        return effective_size(self.weights)

    def statistics(self, tensors: Sequence[Trainable], batch: slice) -> list[Statistics]:
        codes, weights = self.codes[batch], self.weights[batch]
        # Each block fills a table of its own, in float32: neither tiny nor huge blocks will do.
        parts = blocks(len(codes), min(max(len(codes) * len(tensors) // 16, 2**13), 2**16))

        def run(task: tuple[Trainable, slice]) -> Statistics:
            tensor, rows = task
            block = np.ascontiguousarray(codes[rows], CODE)
            return tensor.statistics(block, weights[rows].astype(np.float32))

        results = thread_imap(run, [(t, rows) for t in tensors for rows in parts], self.threads)
        return [reduce(operator.add, islice(results, len(parts))) for _ in tensors]


def effective_size(weights: Array) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum(dtype=float) ** 2 / np.einsum("i,i", weights, weights, dtype=float))


@dataclass(frozen=True)
class EM:
    """The update step, and passes that alternate it with the statistics step."""

    smoother: Smoother
    smoothing: Smoothing
    threads: int = 1

    def update(self, tensor: Trainable, statistics: Statistics) -> Fit:
        leaves = self.smoother(statistics.leaf_counts, self.smoothing)
        prior = _CORE_PRIOR * self.smoothing.prior
        return Fit(tensor.updated(leaves, statistics.core_counts, prior), statistics)

    def update_all(self, tensors: Sequence[Trainable], sums: Sequence[Statistics]) -> list[Fit]:
        pairs = list(zip(tensors, sums, strict=True))
        return thread_map(lambda pair: self.update(*pair), pairs, self.threads)

    def run_pass(self, tensors: Sequence[Trainable], rows: Rows, n_batches: int = 1) -> list[Fit]:
        """Pass over the rows once, updating after each batch.

        Between batches the update follows a moving average, which forgets stale statistics
        fast. The last update uses the whole pass's sums, so every row counts once.
        """
        rate = min(2 / n_batches, 0.5)
        recent = totals = rows.statistics(tensors, slice(0, None, n_batches))
        for i in range(1, n_batches):
            scaled = [statistics * n_batches for statistics in recent]
            tensors = [fit.tensor for fit in self.update_all(tensors, scaled)]
            batch = rows.statistics(tensors, slice(i, None, n_batches))
            step = max(rate, 1 / (i + 1))
            recent = [r * (1 - step) + b * step for r, b in zip(recent, batch, strict=True)]
            totals = [total + b for total, b in zip(totals, batch, strict=True)]
        return self.update_all(tensors, totals)


def batch_count(tensor: Trainable, n_rows: float) -> int:
    """Return the most batches for which an update still costs little beside its batch."""
    rows_per_batch = max(30 * tensor.leaves.table.size / tensor.cost, 2000)
    return int(_BATCH_COUNTS[max(n_rows / rows_per_batch, 1) >= _BATCH_COUNTS][-1])
