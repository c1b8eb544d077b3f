"""What the estimators that wrap a density share."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from .._table.sources import LocalSource
from .._utils.typing import Array, Table
from .base import BaseDensity, TableEstimator
from .low_rank import LowRankHistogramDensity


class DensityJob(TableEstimator):
    """Holds ``estimator``, which None leaves to the job's own default."""

    estimator: Any
    _accepts: tuple[type, ...] = (LowRankHistogramDensity,)
    _reuses_frozen = False

    def set_params(self, **params: Any) -> Any:
        """Set parameters. Those named ``estimator__*`` also reach the default density.

        Parameters
        ----------
        **params : dict
            The parameters.

        Returns
        -------
        estimator
            The estimator itself.
        """
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = self._default()
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        known = isinstance(self.estimator, BaseDensity)
        tags.input_tags.allow_nan = not known or get_tags(self.estimator).input_tags.allow_nan
        tags.input_tags.categorical = tags.input_tags.string = (
            not known or get_tags(self.estimator).input_tags.string
        )
        return tags

    def _default(self) -> Any:
        return LowRankHistogramDensity()

    def _read(self, density: Any, X: Table, sample_weight: Any) -> LocalSource:
        return density._read(X, sample_weight, type(self).__name__)

    def _density(self) -> Any:
        """Return a new, unfitted density, or the fitted one inside a ``FrozenEstimator``."""
        if self.estimator is None:
            return self._default()
        frozen = self._reuses_frozen and isinstance(self.estimator, FrozenEstimator)
        density = self.estimator.estimator if frozen else self.estimator
        if not isinstance(density, self._accepts):
            wanted = " or ".join(kind.__name__ for kind in self._accepts)
            raise TypeError(f"estimator must be None or a {wanted}. Got {self.estimator!r}.")
        return density if frozen else clone(density)


def incomplete_features(source: LocalSource) -> Array:
    """Return the features that the model reads, and that some row of positive weight lacks."""
    gaps = source.map(lambda part: np.isnan(part.weighted().values).any(axis=0))
    return np.flatnonzero(np.any(gaps, axis=0) & ~source.schema.ignored)
