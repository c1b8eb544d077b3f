"""The two passes over the rows that come before binning: their ranges, and a sample."""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._grid import Extent, Sample
from .._model import log_masses
from .._table.sources import Part, Source
from .._utils.typing import Array
from . import constants as C


@dataclass(frozen=True, eq=False)
class Totals:
    """What one pass learns about all rows of positive weight. Those of two parts add up."""

    n_rows: int
    lows: Array
    highs: Array
    whole: Array
    complete: Array  #: For each column, whether none of its values is missing.
    log_weight: float  #: The log of the weights' sum, which itself may overflow.
    log_squares: float  #: Likewise for their squares.

    @classmethod
    def of(cls, part: Part) -> "Totals":
        values, weights = part.weighted()
        columns = np.ascontiguousarray(values.T)
        missing = np.isnan(columns)
        lows = np.fmin.reduce(columns, axis=1, initial=np.inf)
        highs = np.fmax.reduce(columns, axis=1, initial=-np.inf)
        # Past 2**51 every float is whole, and half-integers no longer exist.
        whole = ((columns == np.rint(columns)) | missing).all(axis=1)
        whole &= np.maximum(-lows, highs) < 2**51
        top = weights.max(initial=5e-324)
        logs = [log_masses(np.sum((weights / top) ** p)) + p * np.log(top) for p in (1, 2)]
        return cls(len(values), lows, highs, whole, ~missing.any(axis=1), *logs)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows,
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
            self.whole & other.whole,
            self.complete & other.complete,
            np.logaddexp(self.log_weight, other.log_weight),
            np.logaddexp(self.log_squares, other.log_squares),
        )

    def extent(self, feature: int) -> Extent:
        return Extent(self.lows[feature], self.highs[feature], bool(self.whole[feature]))


def sample_size(n_features: int) -> int:
    """Return the most rows that the grid, the structure and the smoothing are chosen on."""
    return int(np.clip(C.SAMPLE_CELLS // n_features, *C.SAMPLE_ROWS))


@dataclass(frozen=True, eq=False)
class Survey:
    """Totals over all rows, and a sample of them."""

    totals: Totals
    sample: Sample
    is_complete: bool  #: Whether the sample holds every row.

    @classmethod
    def of(cls, source: Source, rng: np.random.Generator, groups: Array | None = None) -> "Survey":
        """Survey a source. ``groups`` has a number for each of its rows."""
        lengths, parts = zip(*source.map(_measure), strict=True)
        totals = reduce(operator.add, parts)
        if not totals.n_rows:
            raise ValueError(
                "There is nothing to fit: X has no rows, or every sample_weight is zero."
            )
        if groups is not None and len(groups) != sum(lengths):
            raise ValueError(f"groups has {len(groups)} entries, but X has {sum(lengths)} rows.")
        ends = np.where(totals.lows <= totals.highs, [totals.lows, totals.highs], 0)
        source.schema.refuse_infinity(ends)
        picks = _pick([part.n_rows for part in parts], sample_size(len(totals.lows)), rng)
        taken = source.map(_take, picks, list(np.cumsum(lengths) - lengths))
        values, weights, rows = (np.concatenate(arrays) for arrays in zip(*taken, strict=True))
        groups = None if groups is None else groups[rows]
        return cls(
            totals,
            Sample.of(values, weights, groups, source.schema.labelled),
            len(rows) == totals.n_rows,
        )

    @property
    def n_observations(self) -> float:
        """The effective number of independent observations among all rows."""
        return round(float(np.exp(self.totals.log_weight - np.log(self.sample.unit))), 6)

    @property
    def n_rows(self) -> float:
        """Kish's effective number of rows, or the observations if the weights count more."""
        kish = np.exp(2 * self.totals.log_weight - self.totals.log_squares)
        return max(float(kish) * (1 + 1e-12), self.n_observations)

    def with_values(self, values: Array) -> "Survey":
        """Return the survey of the sample alone, with other values in its rows."""
        sample = replace(self.sample.with_values(values), unit=1.0)
        return Survey(Totals.of(Part(values, sample.weights)), sample, True)


def _measure(part: Part) -> tuple[int, Totals]:
    return len(part.weights), Totals.of(part)


def _pick(lengths: list[int], size: int, rng: np.random.Generator) -> list[Array]:
    """Return each part's sampled rows. They are the same rows however the parts are cut."""
    stops = np.cumsum(lengths)
    chosen = np.arange(min(size, stops[-1]))
    if stops[-1] > size:
        chosen = np.sort(rng.choice(stops[-1], size, replace=False, shuffle=False))
    by_part = np.split(chosen, np.searchsorted(chosen, stops[:-1]))
    return [rows - start for rows, start in zip(by_part, stops - lengths, strict=True)]


def _take(part: Part, picks: Array, first_row: int) -> tuple[Array, Array, Array]:
    """Return some rows of positive weight: their values, weights and numbers."""
    rows = np.flatnonzero(part.weights)[picks]
    return np.asarray(part.values[rows], float), part.weights[rows], first_row + rows
