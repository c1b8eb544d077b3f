"""A fit in its separate steps: survey the rows, learn a grid, then solve on that grid."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from .._grid import Axis, Extent, Grid, Sample, label_axis, number_axis, rank_values
from .._table import Schema
from .._table.sources import Part, Source
from .._utils.parallel import thread_map
from .._utils.typing import Array
from . import CodedRows, Solution, solve
from .rows import encode_rows
from .settings import Settings, check_memory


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


def sample_size(n_features: int) -> int:
    """Return the most rows that the grid, the rank and the smoothing are chosen on."""
    return int(np.clip(2**21 // n_features, 5_000, 65_536))


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of the rows before they are binned."""

    summary: Summary
    sample: Sample
    n: float  #: The rows, or the repeats that the weights count, or Kish's effective size.
    unit: float  #: The weight, as it was given, of one independent observation.
    is_complete: bool  #: Whether the sample holds every row.

    @classmethod
    def of(cls, source: Source, rng: np.random.Generator) -> "Survey":
        summaries = source.map(Summary.of)
        summary = reduce(operator.add, summaries)
        if not summary.n_rows:
            raise ValueError(
                "There is nothing to fit: X has no rows, or every sample_weight is zero."
            )
        source.schema.refuse_infinity(
            np.where(summary.lows <= summary.highs, [summary.lows, summary.highs], 0)
        )

        size = sample_size(len(summary.lows))
        picks = _pick([s.n_rows for s in summaries], size, rng)
        taken, moments = zip(*source.map(partial(_take, summary=summary), picks), strict=True)
        values, weights = (np.concatenate(arrays) for arrays in zip(*taken, strict=True))

        total, squares, fractional = np.sum(moments, axis=0)
        counted = not fractional
        unit = summary.lightest if counted else summary.heaviest * squares / total
        weights = np.rint(weights / unit) if counted else weights / unit
        sample = Sample.of(values, weights, counted=counted, labelled=source.schema.labelled)
        n = round(total * summary.heaviest / unit) if counted else total**2 / squares
        return cls(summary, sample, n, unit * sample.unit, summary.n_rows <= size)

    def with_values(self, values: Array) -> "Survey":
        """Return the survey of the sample alone, with other values in its rows."""
        sample = replace(self.sample, values=values, columns=[rank_values(c) for c in values.T])
        n = float(sample.weights.sum() * sample.unit)
        return Survey(Summary.of(Part(values, sample.weights)), sample, n, self.unit, True)


def _pick(lengths: list[int], size: int, rng: np.random.Generator) -> list[Array]:
    """Return each part's sampled rows. They are the same rows however the parts are cut."""
    stops = np.cumsum(lengths)
    chosen = np.arange(min(size, stops[-1]))
    if stops[-1] > size:
        chosen = np.sort(rng.choice(stops[-1], size, replace=False, shuffle=False))
    by_part = np.split(chosen, np.searchsorted(chosen, stops[:-1]))
    return [rows - start for rows, start in zip(by_part, stops - lengths, strict=True)]


def _take(part: Part, rows: Array, summary: Summary) -> tuple[Part, tuple[float, float, bool]]:
    """Return some rows, with the sum and the sum of squares of all weights over the heaviest.

    The last item says whether any weight is no whole multiple of the lightest.
    """
    kept = np.flatnonzero(part.weights)
    shares = part.weights[kept] / summary.heaviest
    # A huge multiple is whole only because floats have run out of digits.
    fractional = summary.heaviest / 1e9 > summary.lightest
    if not fractional:
        multiples = part.weights[kept] / summary.lightest
        fractional = bool((np.abs(multiples - np.rint(multiples)) > 1e-6).any())
    moments = shares.sum(), np.square(shares).sum(), fractional
    return Part(np.asarray(part.values[kept[rows]], float), part.weights[kept[rows]]), moments


def check_bounds(settings: Settings, schema: Schema, summary: Summary) -> list[tuple[float, float]]:
    """Return each feature's bounds, once the rows are known to lie within them."""
    limits = settings.limits(schema)
    for name, (low, high), least, most in zip(
        schema.names, limits, summary.lows, summary.highs, strict=True
    ):
        if least < low or most > high:
            raise ValueError(
                f"Column {name!r} runs from {least:g} to {most:g}, outside its bounds "
                f"({low:g}, {high:g}). Widen the bounds or drop those rows."
            )
    return limits


def learn_grid(settings: Settings, schema: Schema, survey: Survey, threads: int) -> Grid:
    summary, smoothing = survey.summary, settings.grid_smoothing
    limits = check_bounds(settings, schema, summary)
    bins = settings.bins(
        survey.n / (1 if str(settings.n_bins) == "schedule" else survey.sample.unit), len(limits)
    )

    def learn(j: int) -> Axis:
        column, extent = schema.columns[j], summary.extent(j)
        if extent.low > extent.high:
            raise ValueError(f"Column {column.name!r} has only missing values. Drop it.")
        values, weights, ties = survey.sample.column(j)
        if not len(values):  # A sparse column can escape the sample.
            values = np.unique([extent.low, extent.high])
            weights = ties = np.ones(len(values))
        if column.has_labels:
            counts = np.bincount(values.astype(int), weights, len(column.labels))
            return label_axis(counts, ordered=column.ordered, smoothing=smoothing)
        if max(-extent.low, extent.high) > 1e300:
            raise ValueError(f"Column {column.name!r} has values beyond 1e300. Rescale it.")
        adaptive = settings.binning == "adaptive"
        return number_axis(
            values,
            weights,
            ties,
            extent,
            n_bins=bins[j],
            adaptive=adaptive,
            bounds=limits[j],
            smoothing=smoothing,
        )

    # Only sorting and searching release the GIL, and they matter only in long columns.
    return Grid(
        thread_map(learn, range(len(limits)), threads if len(survey.sample.values) > 20_000 else 1)
    )


def fit_on_grid(
    settings: Settings,
    source: Source,
    survey: Survey,
    grid: Grid,
    rng: np.random.Generator,
    threads: int,
    tick: Callable[[], object] = lambda: None,
) -> Solution:
    recipe = settings.recipe(survey.n, len(grid.axes))
    check_memory(recipe, grid)
    if recipe.solver == "tensorly":
        _require_complete(source.schema.names, survey.summary.complete)
    sample = survey.sample
    coded = CodedRows(grid.encode(sample.values)[0], sample.weights.astype(np.float32), threads)
    rows = coded if survey.is_complete else encode_rows(source, grid, survey.unit)
    return solve(recipe, coded, sample.divisible, rows, grid.smoother, rng, tick)


def _require_complete(names: Sequence[object], complete: Array) -> None:
    if not complete.all():
        raise ValueError(
            f"Column {names[int(complete.argmin())]!r} has missing values, which "
            "solver='tensorly' cannot integrate out. Use solver='auto' or 'em'."
        )
