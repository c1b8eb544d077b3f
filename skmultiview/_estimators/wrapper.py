"""What the estimators that wrap a density share."""

from typing import Any

from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from .._table.sources import LocalSource
from .._utils.typing import Table
from .base import BaseDensity, TableEstimator
from .low_rank import LowRankHistogramDensity


class DensityJob(TableEstimator):
    """Holds ``estimator``, which None leaves to the job's own default."""

    estimator: Any
    _accepts: tuple[type, ...] = (LowRankHistogramDensity,)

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
        return tags

    def _default(self) -> Any:
        raise NotImplementedError

    def _read(self, density: Any, X: Table, sample_weight: Any) -> LocalSource:
        marks = getattr(density, "categorical_features", None)
        return LocalSource.read(X, sample_weight, marks, type(self).__name__, density._threads())

    def _density(self) -> Any:
        """Return a new, unfitted density."""
        if self.estimator is None:
            return self._default()
        if not isinstance(self.estimator, self._accepts):
            wanted = " or ".join(kind.__name__ for kind in self._accepts)
            raise TypeError(f"estimator must be None or a {wanted}. Got {self.estimator!r}.")
        return clone(self.estimator)
