"""The EM loop: sum statistics over batches of rows, and update from the sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._grid import Grid
from .._model import Statistics, Tensor
from .._utils.parallel import thread_map
from . import constants as C
from .m_step import Fit, m_step
from .rows import Rows

#: Batches are strided, and a prime stride rarely falls in step with periodic rows.
_BATCH_COUNTS = np.array([1, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])


@dataclass(frozen=True)
class EM:
    """Updates several fits together, each under its own smoothing."""

    grid: Grid
    threads: int = 1

    def m_step(self, fits: Sequence[Fit], sums: Sequence[Statistics] | None = None) -> list[Fit]:
        """Estimate the tensors afresh, from new statistics or from their own."""
        pairs = list(zip(fits, sums or [fit.statistics for fit in fits], strict=True))
        return thread_map(
            lambda pair: m_step(self.grid, pair[0].tensor, pair[1], pair[0].smoothing),
            pairs,
            self.threads,
        )

    def run_pass(self, fits: Sequence[Fit], rows: Rows, n_batches: int = 1) -> list[Fit]:
        """Pass over the rows once, updating after each batch, as stepwise EM does.

        Between batches the update follows a moving average, which forgets stale statistics
        fast. The last update uses the whole pass's sums, so every row counts once.
        """

        def e_step(batch: int) -> list[Statistics]:
            return rows.statistics([fit.tensor for fit in fits], slice(batch, None, n_batches))

        recent = totals = e_step(0)
        for i in range(1, n_batches):
            fits = self.m_step(fits, [statistics * n_batches for statistics in recent])
            batch, step = e_step(i), max(min(2 / n_batches, 0.5), 1 / (i + 1))
            recent = [r * (1 - step) + b * step for r, b in zip(recent, batch, strict=True)]
            totals = [total + b for total, b in zip(totals, batch, strict=True)]
        return self.m_step(fits, totals)


def batch_count(tensor: Tensor, n_rows: float) -> int:
    """Return the most batches for which an update still costs little beside its batch."""
    rows_per_batch = max(C.UPDATE_COST * tensor.leaves.table.size / tensor.cost, C.LEAST_BATCH)
    return int(_BATCH_COUNTS[max(n_rows / rows_per_batch, 1) >= _BATCH_COUNTS][-1])
