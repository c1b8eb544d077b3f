"""The values that a column can take: its rounding step, and the limits that it stays within."""

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

#: Scores, shares and percentages end at these values, as amounts and counts end at zero.
_ROUND_LIMITS = (1, 100)
#: Fewer distinct values than this can share a step by chance, unless they repeat.
_CONVINCING = 8


@dataclass(frozen=True)
class Lattice:
    """The values ``origin + i * step`` from ``low`` to ``high``. A step of 0 allows any value.

    Draws, quantiles and boxes keep to it. Scores ignore it, so that they stay finite off it, and
    move only by the Jacobian when a column is shifted or scaled.
    """

    origin: float = 0.0
    step: float = 0.0
    decimals: int | None = None  #: The digits that the values are written with, if they are few.
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, values: Array, ties: Array, step: float, reach: tuple[float, float]) -> "Lattice":
        """Learn from the distinct values, their ties, a likely step, and the tails' scales."""
        convincing = len(values) >= _CONVINCING or ties.sum() >= 2 * max(len(values), _CONVINCING)
        origin, decimals = float(values[len(values) // 2]), _decimals(values)
        if decimals is not None:
            ticks = np.rint(values * 10.0**decimals).astype(np.int64)
            step = max(np.gcd.reduce(np.diff(ticks)) * convincing, 1) / 10.0**decimals
            origin = round(origin, decimals)
        elif step and convincing:
            step = np.ptp(values) / np.rint(np.diff(values) / step).sum()
            step *= bool((np.abs(((values - origin) / step + 0.5) % 1 - 0.5) < 0.01).all())
        low, high = -_limit(-values[::-1], ties[::-1], reach[0]), _limit(values, ties, reach[1])
        return cls(origin, step * (convincing or decimals is not None), decimals, low + 0.0, high)

    def nearest(self, values: Array) -> Array:
        """Return the nearest values on the lattice. A tie goes down, as a quantile's does."""
        if not self.step:
            return np.clip(values, self.low, self.high)
        ticks = np.ceil((values - self.origin) / self.step - 0.5)
        ticks = np.clip(
            ticks, self._ticks(self.low, upper=False), self._ticks(self.high, upper=True)
        )
        values = self.origin + ticks * self.step
        return (values if self.decimals is None else np.round(values, self.decimals)) + 0.0

    def outer_end(self, ends: Array, *, upper: bool) -> Array:
        """Move the ends of closed ranges to where the values that they hold are rounded from."""
        if not self.step:
            return ends
        return self.origin + (self._ticks(ends, upper=upper) + (0.5 if upper else -0.5)) * self.step

    def _ticks(self, ends: Array | float, *, upper: bool) -> Array:
        """Return the index of the last value within each end, forgiving rounding error."""
        with np.errstate(over="ignore"):
            ticks = (ends - self.origin) / self.step
        error = 1e-7 * (1 + np.abs(ends) / self.step) + 1e-15 * np.abs(ticks)
        slack = 0 if self.decimals == 0 else np.minimum(error, 0.05)
        return np.floor(ticks + slack) if upper else np.ceil(ticks - slack)


def _decimals(values: Array) -> int | None:
    """Return the fewest decimals that write all values, if far fewer than their floats have."""
    largest = np.abs(values).max()
    if largest < 2**51 and (values == np.rint(values)).all():
        return 0
    single = largest < 1e30 and (values.astype(np.float32) == values).all()
    tolerance, most_ticks = (1.2e-7, 2e6) if single else (1e-15, 1e13)
    for decimals in range(1, 23):
        if largest * 10.0**decimals > most_ticks:
            break
        ticks = values * 10.0**decimals
        if (np.abs(ticks - np.rint(ticks)) <= tolerance * np.abs(ticks).max()).all():
            return decimals
    return None


def _limit(values: Array, ties: Array, reach: float) -> float:
    """Return the upper limit that the values pile up against, or infinity."""
    top = float(values[-1])
    # Had the ties gone on falling as the last two do, rows would have been seen past the top.
    steep = len(values) <= 2 or ties[-1] ** 2 > 2 * max(ties[-2], 2)
    usual = np.median(ties)
    flat = usual >= 4 and ties[-1] >= max(usual - 2.3 * usual**0.5, 2)
    if ties.sum() >= _CONVINCING and (steep or flat):
        return top
    if top <= 0:
        return 0.0
    abrupt = reach < np.ptp(values) / 4
    return next((c for c in _ROUND_LIMITS if abrupt and top <= c < top + reach), np.inf)
