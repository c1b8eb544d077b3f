"""When a stream is fitted afresh, in memory that does not grow with it.

Online EM keeps the grid and the structure. They are chosen on a window of rows: the stream's
first, and then those that follow whenever batches stop fitting. Draws from the earlier density
stand in for the rows before the window, as in generative replay.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._model import Density
from .._table.sources import Part
from .._utils.typing import Array
from . import constants as C
from .online import Online
from .solver import Solution
from .survey import sample_size

#: The draws that show how low a density scores its own rows.
_REFERENCE_DRAWS = 512


@dataclass(frozen=True, eq=False)
class Window:
    """The latest rows, and a density of those before them."""

    rows: Part
    earlier: Density | None = None
    n_earlier: float = 0  #: The observations that it stands for.
    unit: float = 1  #: The weight, as it is given, of each.
    #: The columns of which it says nothing.
    unknown: Array | bool = False

    @property
    def is_full(self) -> bool:
        return len(self.rows.values) >= sample_size(self.rows.values.shape[1])

    def extended(self, batch: Part, forgotten: Array) -> "Window":
        """Add a batch, after blanking the columns that no longer mean what they did."""
        values = np.vstack([np.where(forgotten, np.nan, self.rows.values), batch.values])
        return replace(
            self,
            rows=Part(values, np.append(self.rows.weights, batch.weights)),
            unknown=forgotten | self.unknown,
        )

    def all_rows(self, rng: np.random.Generator) -> Part:
        """Return the window's rows, after draws that stand in for the earlier ones."""
        if self.earlier is None:
            return self.rows
        n = int(np.clip(round(self.n_earlier), 1, sample_size(self.earlier.n_features)))
        draws, weights = self.earlier.sample(n, rng), np.full(n, self.n_earlier / n * self.unit)
        draws = np.where(self.unknown, np.nan, draws)
        return Part(np.vstack([draws, self.rows.values]), np.append(weights, self.rows.weights))


@dataclass(frozen=True, eq=False)
class Stream:
    """All that a fitted estimator keeps for `partial_fit`."""

    online: Online
    window: Window | None
    n_fitted: float  #: The observations at the last full fit.
    n_codes: int  #: The grid's size then.
    misfit: float = 0

    @classmethod
    def of(cls, solution: Solution, window: Window | None) -> "Stream":
        online, window = Online.of(solution), None if window and window.is_full else window
        return cls(online, window, online.n_observations, solution.grid.offsets[-1])

    def after(
        self, batch: Part, density: Density, changed: Array
    ) -> tuple["Stream", Window | None]:
        """Return the stream with a batch noted, and the window if a full fit of it is due.

        ``changed`` marks the columns that have begun or ceased to be ignored.
        """
        grid, online, window = density.grid, self.online, self.window
        # Online EM cannot take these in, or not in bounded memory.
        broken = (
            changed.any()
            or grid.breaks_whole(batch.values)
            or grid.offsets[-1] > 2 * self.n_codes + 1024
        )
        misfit = 0.0 if window or broken else _misfit(density, batch.values, self.misfit)
        if not window and (broken or misfit > C.MISFIT_ALARM):
            window = Window(
                Part(batch.values[:0], batch.weights[:0]),
                density,
                online.n_observations,
                online.unit,
            )
        if not window:
            return replace(self, misfit=misfit), None
        window = window.extended(batch, changed)
        grown = (
            online.n_observations + np.sum(batch.weights / online.unit)
            >= C.REFIT_GROWTH * self.n_fitted
        )
        return replace(self, window=window), window if broken or grown or window.is_full else None


def _misfit(density: Density, values: Array, so_far: float) -> float:
    """Return the CUSUM of the rows that the density does not expect, beyond an allowance.

    Those lie beside a point mass in its cell, or score below nearly all of the density's own
    draws with the same cells missing.
    """
    rows = values[:: len(values) // _REFERENCE_DRAWS + 1]
    draws = density.sample(_REFERENCE_DRAWS, np.random.default_rng(0))
    draws[np.resize(np.isnan(rows), draws.shape)] = np.nan
    level = np.quantile(density.log_density(draws), C.MISFIT_LEVEL, method="lower")
    odd = (density.log_density(rows) < level) | density.grid.misses_points(rows)
    return max(so_far + len(values) * (odd.mean() - C.MISFIT_ALLOWANCE), 0)
