"""Finding the columns that are nearly functions of others, and fitting the flattened table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from .._grid import OPEN, Axis, Grid, Sample
from .._model import Density
from .._model.shears import ShearedDensity, Shears
from .._model.warps import Warps
from .._utils.typing import Array
from . import constants as C
from .polynomials import Regression
from .solver import Solution
from .survey import Survey


def fit_sheared(
    fit: Callable[[Survey, list[tuple[float, float]] | None], Solution],
    survey: Survey,
    grid: Grid,
    rng: np.random.Generator,
) -> Density | ShearedDensity:
    """Stack the table's density with that of the flattened table, if it has columns to shear.

    ``fit(survey, None)`` fits the table. Given bounds, it fits the survey's own rows instead.
    Both must deal the same folds.
    """
    # Each observation of a rounded value is to be spread over its step by itself.
    sample = survey.sample.expanded()
    found = _learn(sample, grid, rng)
    if found is None:
        return fit(survey, None).density
    shears, flat, log_jacobian = found
    # Undoing a warp would make a tail's variance infinite, so the residuals' sides are closed.
    margins = 0.1 * np.ptp(flat, axis=0)
    pairs = zip(flat.min(axis=0) - margins, flat.max(axis=0) + margins, strict=True)
    survey = replace(survey, sample=sample)
    plain = fit(survey, None)
    bounds = [pair if j in shears.sheared else OPEN for j, pair in enumerate(pairs)]
    flattened = fit(survey.with_values(flat), bounds)
    validation = plain.validation
    scores = plain.held_out_densities(sample.values)[0], flattened.held_out_densities(flat)[0]
    weights, stacked = validation.stack(
        [scores[0], scores[1] + log_jacobian[validation.held_out_rows]]
    )
    if validation.margin(stacked - scores[0]) <= 0:
        return plain.density
    weights[0] += 1 / validation.weights.sum()  # At least one row's worth, for the tails.
    return ShearedDensity(plain.density, flattened.density, shears, weights / weights.sum())


def _learn(
    sample: Sample, grid: Grid, rng: np.random.Generator
) -> tuple[Shears, Array, Array] | None:
    """Return the shears, the flattened rows to fit a density to, and their log-Jacobians."""
    features = np.flatnonzero([_is_smooth(axis) for axis in grid.axes])
    if not 2 <= len(features) <= C.MAX_SHEAR_FEATURES or sample.weights.sum() < C.LEAST_VALIDATED:
        return None
    warps = Warps.learn(sample.values[:, features], sample.weights)
    warped, log_slopes = warps(sample.values[:, features])
    # No residual may be narrower than its column's step, or rounded values would not sum to 1.
    steps = np.array([grid.axes[j].step for j in features]) * np.exp(log_slopes)
    widths = np.hypot(C.ROUNDING_VARIANCE**0.5 * steps, C.LEAST_RESIDUAL)
    entropies = [_entropy(grid.axes[j]) for j in features] + np.average(
        log_slopes, 0, sample.weights
    )
    regression = Regression(warped, sample.weights, np.median(widths, axis=0))
    if not (columns := _choose(regression, entropies)):
        return None
    coefficients = np.zeros((len(columns), len(regression.steps) + 1))
    leverages = np.zeros((len(columns), len(warped)))
    for i, own in enumerate(leverages[:, : len(regression.weights)]):
        coefficients[i], own[:] = regression.robust_fit(columns[: i + 1])
    limits = np.column_stack([warped.min(axis=0), warped.max(axis=0)])[columns]
    shears = Shears(features, warps, np.array(columns), regression.steps, coefficients, limits)
    flat, log_jacobian = shears.flatten(sample.values)
    residuals = flat[:, shears.sheared] / np.maximum(1 - leverages.T, 0.1)  # Leave-one-out.
    flat[:, shears.sheared] = rng.normal(residuals, widths[:, columns])
    return shears, flat, log_jacobian


def _choose(regression: Regression, entropies: Array) -> list[int]:
    """Pick columns by lazy greedy search: gains only fall, so only the leader's is refreshed."""
    chosen: list[int] = []
    fresh: set[int] = set()
    gains = np.full(len(entropies), np.inf)
    while gains[j := int(gains.argmax())] > C.LEAST_SHEAR_GAIN:
        if j in fresh:
            chosen.append(j)
            gains[j], fresh = -np.inf, set()
        else:
            # Rounding lets position, not floating-point noise, break ties.
            gains[j] = round(entropies[j] - regression.entropy([*chosen, j]), 2)
            fresh.add(j)
    return chosen


def _is_smooth(axis: Axis) -> bool:
    """Whether a column has neither few values nor point masses, which a shear would smear."""
    return axis.n_bins > 12 and axis.reference[1:-1][~np.isnan(axis.points)].sum() < 0.02


def _entropy(axis: Axis) -> float:
    masses = axis.reference[1:-1]
    return -xlogy(masses, masses / np.diff(axis.edges)).sum()
