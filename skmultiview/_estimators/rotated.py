"""The rotated histogram estimator."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from .._fit.fitting import Survey, fit_on_grid, learn_grid
from .._frames import Aligned, Blend, fit_rotated
from .._table import Schema
from .._table.sources import LocalSource
from .._utils.checks import generator
from .._utils.typing import Array, Table
from .base import BaseDensity
from .low_rank import LowRankHistogramDensity


class RotatedHistogramDensity(BaseDensity):
    """A mixture of low-rank histograms, each in its own learned frame of coordinates.

    Each column is warped toward a normal shape, the rows are divided softly into regions, and
    each region is whitened and gets a small low-rank histogram. In one more, curved frame, each
    column that is nearly a function of the others has that function taken out. All these are
    averaged with the default `LowRankHistogramDensity`, by weights chosen on held-out rows.
    It needs no tuning. It takes complete rows of numbers, and has no exact marginals.

    Parameters
    ----------
    n_jobs : int, default=None
        Threads. None uses the cores that the process may use. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=0
        The seed of `fit`.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    n_frames_ : int
        The number of learned frames.
    aligned_weight_ : float
        The share of the mass that the axis-aligned member holds.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    See Also
    --------
    LowRankHistogramDensity : Takes any table, and answers probability queries exactly.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skmultiview import RotatedHistogramDensity
    >>> X = load_breast_cancer().data[:, :4]
    >>> RotatedHistogramDensity().fit(X).sample(3).shape
    (3, 4)
    """

    _model: Blend

    def __init__(
        self, *, n_jobs: int | None = None, random_state: Any = 0, verbose: int = 0
    ) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Table, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            Complete rows of numbers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            As in `LowRankHistogramDensity.fit`.

        Returns
        -------
        RotatedHistogramDensity
            The estimator itself.
        """
        owner = type(self).__name__
        return self._fit(LocalSource.read(X, sample_weight, None, owner, self._threads()))

    def _fit(self, source: LocalSource) -> Self:
        rng, threads, schema = generator(self.random_state), self._threads(), source.schema
        _require_numbers(schema, ~schema.labelled, "categories")
        with self._progress() as tick:
            survey = Survey.of(source, rng)
            _require_numbers(schema, survey.summary.complete, "missing values (NaN)")
            start = deepcopy(rng)

            def fit(source: LocalSource, survey: Survey, bounds: Any = None) -> Aligned:
                settings = LowRankHistogramDensity(bounds=bounds)._settings()
                grid = learn_grid(settings, source.schema, survey, threads)
                same = deepcopy(start)  # So that each fit deals the same folds.
                solution = fit_on_grid(settings, source, survey, grid, same, threads, tick)
                return Aligned(grid, solution)

            def refit(values: Array, bounds: Any) -> Aligned:
                numbers = LocalSource.read(values, None, None, schema.owner, threads)
                return fit(numbers, survey.with_values(values), bounds)

            model = fit_rotated(fit(source, survey), refit, survey.sample, rng, threads, tick)
        n_frames = sum(len(atlas.frames) for atlas in model.atlases) + bool(model.flattened)
        self._commit(
            schema, _model=model, n_frames_=n_frames, aligned_weight_=float(model.weights[0])
        )
        return self

    def _check_values(self, values: Array) -> None:
        if not np.isfinite(values).all():
            super()._check_values(values)
            _require_numbers(self._schema, ~np.isnan(values).any(axis=0), "missing values (NaN)")


def _require_numbers(schema: Schema, allowed: Any, fault: str) -> None:
    if not allowed.all():
        raise ValueError(
            f"Column {schema.names[int(allowed.argmin())]!r} has {fault}, which "
            "RotatedHistogramDensity does not take. Use LowRankHistogramDensity."
        )
