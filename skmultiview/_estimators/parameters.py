"""The estimator's parameters: checked, and resolved against the data's shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._fit import Specification, Survey
from .._fit.kde import PROFILES, RULES, KernelSpecification
from .._fit.schedule import schedule
from .._grid import OPEN, Grid
from .._table import Column, Schema
from .._utils.checks import check_count, check_option, check_positive, is_count
from .._utils.typing import Array

MAX_BINS = 60_000
MAX_DENSE_CELLS = 2**24
MAX_TABLE_CELLS = 2**27
MAX_CORE_CELLS = 2**22
MAX_TREE_CELLS = 2**26
MAX_AXES = 64  # NumPy's limit.


@dataclass(frozen=True)
class Parameters:
    """The parameters of `LowRankHistogramDensity` that shape a fit."""

    n_components: Any
    n_bins: Any
    decomposition: str
    solver: str
    binning: str
    bounds: Any
    smoothing: Any
    alpha: float
    beta: float
    max_iter: int
    tol: float
    n_init: int
    bandwidth: Any
    kernel: str
    metric: str

    def __post_init__(self) -> None:
        check_option(self.decomposition, "decomposition", ("auto", "cp", "tucker", "tree"))
        check_option(self.solver, "solver", ("auto", "tensorly", "em"))
        check_option(self.binning, "binning", ("adaptive", "uniform"))
        _check_size(self.n_components, "n_components", per_feature=self.decomposition == "tucker")
        _check_size(self.n_bins, "n_bins", per_feature=True)
        if isinstance(self.smoothing, str):
            check_option(self.smoothing, "smoothing", ("auto",))
        else:
            check_positive(self.smoothing, "smoothing", or_zero=True)
        check_positive(self.alpha, "alpha")
        check_positive(self.beta, "beta")
        check_positive(self.tol, "tol", or_zero=True)
        check_count(self.max_iter, "max_iter")
        check_count(self.n_init, "n_init")
        if (self.decomposition, self.solver) == ("tree", "tensorly"):
            raise ValueError("tensorly has no tree decomposition. Use solver='em' or 'auto'.")
        check_option(self.kernel, "kernel", PROFILES)
        check_option(self.metric, "metric", ("euclidean", "haversine"))
        if isinstance(self.bandwidth, str):
            check_option(self.bandwidth, "bandwidth", RULES)
        elif self.bandwidth is not None:
            check_positive(self.bandwidth, "bandwidth")
        self._check_conflicts()

    def _check_conflicts(self) -> None:
        if self.bandwidth is None:
            for name, default in (("kernel", "gaussian"), ("metric", "euclidean")):
                if (value := getattr(self, name)) != default:
                    raise ValueError(
                        f"{name}={value!r} needs a bandwidth. Give a number, 'scott' or "
                        "'silverman'; KernelDensity's default is 1.0."
                    )
            return
        conflicts = {
            "smoothing": self.smoothing != "auto",
            "decomposition": self.decomposition not in ("auto", "cp"),
            "solver": self.solver != "auto",
            "binning": self.binning != "adaptive",
            "n_components": isinstance(self.n_components, str) and self.n_components != "auto",
            "n_bins": isinstance(self.n_bins, str) and self.n_bins != "auto",
        }
        for name in filter(conflicts.get, conflicts):
            raise ValueError(
                f"bandwidth={self.bandwidth!r} asks for a kernel estimate, to which "
                f"{name}={getattr(self, name)!r} does not apply. Leave one of them at its default."
            )
        if self.metric == "haversine" and self.bounds is not None:
            raise ValueError("metric='haversine' covers the whole sphere, so it takes no bounds.")

    def resolve_kernel(self, schema: Schema) -> KernelSpecification:
        """Return the kernel estimate to fit to a table."""
        states = None if isinstance(self.n_components, str) else int(self.n_components)
        bins = (
            None if isinstance(self.n_bins, str) else _bin_counts(self.n_bins, len(schema.columns))
        )
        spherical = self.metric == "haversine"
        return KernelSpecification(
            self.bandwidth, self.kernel, spherical, self.limits(schema), states, bins
        )

    def _bins(self, survey: Survey, d: int) -> Array:
        bins = self.n_bins
        if isinstance(bins, str):
            bins = (
                self._schedule(survey.n_rows)[1]
                if bins == "schedule"
                else self._automatic_bins(survey.n_observations, d)
            )
        return _bin_counts(bins, d)

    def resolve(self, schema: Schema, survey: Survey) -> Specification:
        """Return what to fit to a table, or refuse a core that would be too large."""
        d = len(schema.columns)
        size, kind, solver = self.n_components, self.decomposition, self.solver
        if isinstance(size, str):
            size = self._schedule(survey.n_rows)[0] if size == "schedule" else None
        ranks = None if size is None else _per_feature(size, "n_components", d)
        if kind == "auto" and (ranks is not None or solver == "tensorly"):
            kind = "cp"
        if d == 1:
            kind, solver, ranks = "cp", "em", np.ones(1, int)
        if d > MAX_AXES and kind == "tucker":
            raise ValueError(
                f"A Tucker core takes at most {MAX_AXES} features, and X has {d}. "
                "Use decomposition='tree'."
            )
        if ranks is not None and kind == "tucker":
            _limit(
                "Tucker core",
                math.prod(ranks.tolist()),
                MAX_CORE_CELLS,
                "fewer n_components or decomposition='tree'",
            )
        if ranks is not None and kind == "tree":
            _limit("tree's core", d * int(ranks[0]) ** 2, MAX_TREE_CELLS, "fewer n_components")
        if solver == "tensorly" and not (complete := survey.totals.complete | schema.ignored).all():
            raise ValueError(
                f"Column {schema.names[int(complete.argmin())]!r} has missing values, "
                "which solver='tensorly' cannot integrate out. Use solver='auto' or 'em'."
            )
        return Specification(
            kind,
            solver,
            ranks,
            self._bins(survey, d),
            self.binning == "adaptive",
            self.limits(schema),
            None if isinstance(self.smoothing, str) else float(self.smoothing),
            self.max_iter,
            self.tol,
            self.n_init,
        )

    def limits(self, schema: Schema) -> list[tuple[float, float]]:
        """Return each feature's bounds, as numbers."""
        return [_pair(*both) for both in zip(self.pairs(schema), schema.columns, strict=True)]

    def pairs(self, schema: Schema) -> list[Any]:
        """Return each feature's bounds as given. One pair for all applies to the numbers."""
        given, columns = self.bounds, schema.columns
        if given is None:
            return [None] * len(columns)
        if isinstance(given, Mapping):
            try:
                by_position = {schema.position(feature): pair for feature, pair in given.items()}
            except ValueError as error:
                raise ValueError(f"bounds: {error}") from None
            given = [by_position.get(j) for j in range(len(columns))]
        elif _is_pair(given):
            given = [given if column.kind == "numbers" else None for column in columns]
        if not _is_list(given) or len(given) != len(columns):
            raise ValueError(
                f"bounds must be (low, high), a dict, or a list of {len(columns)} such pairs, one "
                f"a feature. Got {self.bounds!r}."
            )
        return list(given)

    def _schedule(self, n: float) -> tuple[int, int]:
        return schedule(max(int(n + 1e-6), 1), self.alpha, self.beta)

    def _automatic_bins(self, n: float, d: int) -> int:
        if self.smoothing == 0:  # The bins are then all the smoothing there is.
            bins = np.clip(1.5 * n ** (1 / 3), 2, 256)
        elif d <= 2:  # Fine enough to plot as a curve.
            bins = np.clip(12 * n ** (1 / 3), 160, 1024)
        else:
            # 252 bins and their tails keep a code within a byte. A large table resolves more,
            # and gets them unless its codes would then pass half a gigabyte.
            most = 512 if 2**18 < n < 2**28 / d else 252
            bins = np.clip(12 * n ** (1 / 3), 16, np.clip(12_800 / d, 32, most))
        if self.solver == "tensorly":
            bins = min(bins, max(2 ** (16 / d), 2))
        return int(bins + 1e-9)


def check_memory(spec: Specification, grid: Grid) -> None:
    """Refuse a factor table or a dense tensor that would be too large."""
    bins = [axis.n_bins for axis in grid.axes]
    if spec.ranks is not None:
        cells = sum(bins) * int(spec.ranks.max())
        _limit("factor table", cells, MAX_TABLE_CELLS, "fewer n_components or n_bins")
    if spec.solver == "tensorly":
        dense = math.prod(bins) if len(bins) <= MAX_AXES else math.inf
        _limit("dense tensor", dense, MAX_DENSE_CELLS, "solver='em' or 'auto', or fewer n_bins")


def _limit(what: str, cells: float, limit: int, remedy: str) -> None:
    if cells > limit:
        size = f"{cells:,}" if cells < 10**15 else "over 10**15"
        raise ValueError(
            f"The {what} would have {size} cells; the limit is {limit:,}. Use {remedy}."
        )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_pair(value: Any) -> bool:
    return _is_list(value) and len(value) == 2 and not any(map(_is_list, value))


def _check_size(value: Any, name: str, *, per_feature: bool) -> None:
    if isinstance(value, str) and value in ("auto", "schedule"):
        return
    sizes = value if per_feature and _is_list(value) and len(value) else [value]
    if not all(is_count(size) and size < 2**62 for size in sizes):
        forms = "a positive integer, one for each feature" if per_feature else "a positive integer"
        raise ValueError(f"{name} must be {forms}, 'auto' or 'schedule'. Got {value!r}.")


def _per_feature(value: Any, name: str, d: int) -> Array:
    if not isinstance(value, Integral) and len(value) != d:
        raise ValueError(f"{name} has {len(value)} entries, but X has {d} features.")
    return np.broadcast_to(np.asarray(value, int), d)


def _bin_counts(bins: Any, d: int) -> Array:
    if max(np.ravel(bins)) > MAX_BINS:
        raise ValueError(f"n_bins gives {max(np.ravel(bins))} bins; the limit is {MAX_BINS}.")
    return _per_feature(bins, "n_bins", d)


def _pair(pair: Any, column: Column) -> tuple[float, float]:
    if pair is None:
        return OPEN
    if column.has_labels:
        raise ValueError(f"bounds cannot apply to column {column.name!r}, which holds labels.")
    try:
        low, high = column.to_numbers(np.array(list(pair), object))
    except (TypeError, ValueError):
        low = high = 0
    if low >= high or low == np.inf or high == -np.inf:
        raise ValueError(
            f"bounds for column {column.name!r} must be (low, high) in its own type, with "
            f"low < high and None for an open side. Got {pair!r}."
        )
    return float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf))
