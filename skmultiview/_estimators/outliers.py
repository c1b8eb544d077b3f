"""Outlier detection, on a scale that ignores units and missing cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, clone

from .._fit import Survey
from .._model import normalized
from .._table.sources import LocalSource, Part
from .._utils.checks import check_positive
from .._utils.parallel import blocks
from .._utils.typing import Array, Table
from .base import BaseDensity
from .low_rank import LowRankHistogramDensity
from .rotated import RotatedHistogramDensity
from .wrapper import DensityJob

_AUTO_OFFSET = -2.0
_N_REFERENCES = 256


class DensityOutlierDetector(OutlierMixin, DensityJob):
    """Flag the rows of lowest density, with ``IsolationForest``'s conventions.

    A flexible density memorises the outliers that it is fitted on. So a rank-1 density first
    screens out the least likely training rows, and the full one is fitted on the rest. A row's
    score is the lower of the two that they give it, so a clump of outliers cannot vouch for itself.

    Each score is a log-density, rescaled so that the median training row has 0 and the lowest
    tenth begins at -1. A row with missing cells is measured against training rows with the same
    cells hidden, of which 256 are kept for the purpose.

    Parameters
    ----------
    estimator : LowRankHistogramDensity or RotatedHistogramDensity, default=None
        The density. None is ``LowRankHistogramDensity(32, 24, binning="uniform", smoothing=2)``,
        which is coarse on purpose: a fine grid finds a row odd for missing a popular value.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of training rows to flag. ``"auto"`` flags scores below -2. The screen drops
        this share, and at least 5%.

    Attributes
    ----------
    estimator_ : estimator
        The fitted density.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmultiview import DensityOutlierDetector
    >>> detector = DensityOutlierDetector().fit(load_iris().data)
    >>> detector.predict([[5, 3.4, 1.5, 0.2], [5, 3.4, 1.5, 2.3]])
    array([ 1, -1])
    """

    _accepts = (LowRankHistogramDensity, RotatedHistogramDensity)
    _reuses_frozen = True

    def __init__(self, estimator: Any = None, *, contamination: Any = "auto") -> None:
        self.estimator = estimator
        self.contamination = contamination

    def fit(self, X: Table, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the density and the threshold.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows, which may hold outliers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        DensityOutlierDetector
            The estimator itself.
        """
        automatic = isinstance(self.contamination, str) and self.contamination == "auto"
        share = 0.05 if automatic else check_positive(self.contamination, "contamination")
        if share > 0.5:
            raise ValueError(f"contamination must be 'auto' or in (0, 0.5]. Got {share!r}.")
        density = self._density()
        if density.__sklearn_is_fitted__():
            source = LocalSource.conforming(X, sample_weight, density._schema, density._threads())
        else:
            source = self._read(density, X, sample_weight)
        rows = Part(source.rows.values[:], source.rows.weights).weighted()

        plain = clone(density) if isinstance(density, LowRankHistogramDensity) else self._default()
        references = _references(source)
        screen = _ScoreNormalizer.of(plain.set_params(n_components=1)._fit(source), references)
        scores = screen.scores(rows.values)
        kept = scores >= _quantile(scores, rows.weights, max(share, 0.05))
        kept |= _sole_variation(rows.values, kept)
        if not density.__sklearn_is_fitted__():
            density._fit(replace(source, rows=Part(rows.values[kept], rows.weights[kept])))
        full, offset = _ScoreNormalizer.of(density, references), _AUTO_OFFSET
        if not automatic:
            offset = _quantile(np.minimum(scores, full.scores(rows.values)), rows.weights, share)
        self._commit(source.schema, estimator_=density, offset_=offset, _full=full, _screen=screen)
        return self

    def score_samples(self, X: Table) -> Array:
        """Return each row's score. The lower, the more abnormal."""
        values = self._values(X)
        return np.minimum(self._full.scores(values), self._screen.scores(values))

    def decision_function(self, X: Table) -> Array:
        """Return the scores less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Table) -> Array:
        """Return -1 for each outlier and 1 for each inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def feature_shares(self, X: Table) -> Array:
        """Return each feature's share in each row's surprise.

        A feature's part is how far the row's score rises when that cell is hidden.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Non-negative shares that sum to 1 in each row, or are all 0 if no cell is unusual.
            A missing cell has 0.
        """
        values = self._values(X)
        if not isinstance(self.estimator_, LowRankHistogramDensity):
            raise ValueError("feature_shares hides cells, so it needs a LowRankHistogramDensity.")
        screened = self._screen.scores(values) < self._full.scores(values)
        shares = np.zeros(values.shape)
        for normalizer, rows in ((self._screen, screened), (self._full, ~screened)):
            if rows.any():
                shares[rows] = normalizer.shares(values[rows])
        return shares

    def _default(self) -> LowRankHistogramDensity:
        return LowRankHistogramDensity(32, 24, binning="uniform", smoothing=2)


@dataclass(frozen=True, eq=False)
class _ScoreNormalizer:
    """Measures rows against ordinary rows that have the same cells missing."""

    density: BaseDensity
    references: Array

    @classmethod
    def of(cls, density: Any, references: Array) -> "_ScoreNormalizer":
        if np.isnan(references).any():
            references = density._model.fill_draws(references, np.random.default_rng(0))
        return cls(density, references)

    def scores(self, values: Array) -> Array:
        excess, unit = self._surprise(values)
        return -excess / unit

    def shares(self, values: Array) -> Array:
        columns = np.arange(values.shape[1])
        without = [self._surprise(np.where(columns == j, np.nan, values))[0] for j in columns]
        with np.errstate(invalid="ignore"):  # An impossible row is infinitely surprising.
            parts = np.nan_to_num(self._surprise(values)[0] - np.array(without), posinf=1e300)
        return normalized(np.maximum(parts.T, 0) * ~np.isnan(values), axis=1)

    def _surprise(self, values: Array) -> tuple[Array, Array]:
        """Return how many nats each row lies below the median, and the lowest tenth does."""
        missing, which = np.isnan(values), np.zeros(len(values), int)
        levels = self._complete_levels
        if missing.any():
            packed = np.packbits(np.ascontiguousarray(missing), axis=1)
            keys = packed.view(f"V{packed.shape[1]}").ravel()
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            parts = blocks(len(first), 2**21 // self.references.size)
            levels = np.hstack([self._levels(missing[first[part]]) for part in parts])
        median, low = levels[:, which]
        # The floor keeps a column of one value from making every other value infinitely odd.
        return median - self.density._log_density(values), np.maximum(median - low, 0.25)

    @cached_property
    def _complete_levels(self) -> Array:
        return self._levels(np.zeros((1, self.references.shape[1]), bool))

    def _levels(self, patterns: Array) -> Array:
        hidden = np.where(patterns[:, None], np.nan, self.references)
        scores = self.density._log_density(hidden.reshape(-1, patterns.shape[1]))
        return np.quantile(np.maximum(scores, -1e6).reshape(len(patterns), -1), [0.5, 0.1], axis=1)


def _references(source: LocalSource) -> Array:
    """Return a sample of rows, in proportion to their weights and whatever their order."""
    sample = Survey.of(source, np.random.default_rng(0)).sample
    levels = (np.arange(_N_REFERENCES) + 0.5) / _N_REFERENCES * sample.weights.sum()
    return sample.values[np.searchsorted(np.cumsum(sample.weights), levels)]


def _quantile(scores: Array, weights: Array, share: float) -> float:
    """Return a threshold with this share of the weight below it, between two scores."""
    order = np.argsort(scores)
    below = np.searchsorted(np.cumsum(weights[order]), share * weights.sum() * (1 + 1e-9), "right")
    return float(np.maximum(scores[order[[max(below - 1, 0), below]]], -1e6).mean())


def _sole_variation(values: Array, kept: Array) -> Array:
    """Return the rows without which a column would be constant or empty, and so lose its scale."""
    low, high = (f.reduce(values[kept], axis=0) for f in (np.fmin, np.fmax))
    flat = ~(low < high)
    return (~np.isnan(values[:, flat]) & (values[:, flat] != low[flat])).any(axis=1)
