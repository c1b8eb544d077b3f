"""The rotated histogram estimator."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .._fit import Solution, Survey, learn_grid, solve
from .._fit.shears import fit_sheared
from .._model.shears import ShearedDensity
from .._table import Schema
from .._table.sources import LocalSource
from .._utils.checks import generator
from .._utils.typing import Array, Table
from .base import BaseDensity
from .low_rank import LowRankHistogramDensity


class RotatedHistogramDensity(BaseDensity):
    """The default `LowRankHistogramDensity`, behind shears that flatten curved relations.

    Each column that is nearly a function of the others, as a ratio or a total is, has that
    function taken out. The density of the table so flattened is averaged with that of the table
    itself, by weights chosen on held-out rows. Without such columns it is the default density.
    It takes complete rows of numbers, and has no exact marginals.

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
        1 if columns are sheared, and otherwise 0.
    aligned_weight_ : float
        The share of the mass that the density of the table itself holds.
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
        return self._fit(self._read(X, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = False
        return tags

    def _fit(self, source: LocalSource) -> Self:
        rng, threads, schema = generator(self.random_state), self._threads(), source.schema
        _require_numbers(schema, ~schema.labelled, "categories")
        with self._progress() as tick:
            survey = Survey.of(source, rng)
            _require_numbers(schema, survey.totals.complete, "missing values (NaN)")
            spec, start = (
                LowRankHistogramDensity()._parameters().resolve(schema, survey),
                deepcopy(rng),
            )
            grid = learn_grid(spec, schema, survey, threads)

            def fit(survey: Survey, bounds: Any) -> Solution:
                own = spec if bounds is None else replace(spec, bounds=bounds)
                own_grid = grid if bounds is None else learn_grid(own, schema, survey, threads)
                return solve(own, source, survey, own_grid, deepcopy(start), threads, tick)

            model = fit_sheared(fit, survey, grid, rng)
        weights = model.weights if isinstance(model, ShearedDensity) else [1]
        self._commit(
            schema, _model=model, n_frames_=len(weights) - 1, aligned_weight_=float(weights[0])
        )
        return self

    def _check_values(self, values: Array) -> None:
        if not np.isfinite(values).all():
            super()._check_values(values)
            _require_numbers(self._schema, ~np.isnan(values).any(axis=0), "missing values (NaN)")


def _require_numbers(schema: Schema, allowed: Any, fault: str) -> None:
    if not (allowed := allowed | schema.ignored).all():
        raise ValueError(
            f"Column {schema.names[int(allowed.argmin())]!r} has {fault}, which "
            "RotatedHistogramDensity does not take. Use LowRankHistogramDensity."
        )
