"""What the density estimators share: scores, samples and levels of a fitted model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from importlib import import_module
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._table import Schema, is_dask, to_array, to_frame
from .._table.sources import LocalSource
from .._utils.checks import check_count, check_levels, generator, is_count, weighted_total
from .._utils.parallel import blocks, map_rows, thread_count
from .._utils.typing import Array, Table

_HDR_DRAWS = 100_000


class Scorer(Protocol):
    """A fitted density over matrices of floats."""

    @property
    def block_size(self) -> int:
        """The rows that make a worthwhile task for one thread."""

    def log_density(self, values: Array) -> Array: ...

    def sample(self, n: int, rng: np.random.Generator, threads: int) -> Array: ...


class TableEstimator(BaseEstimator):
    """An estimator that remembers the columns that it was fitted on."""

    _schema: Schema
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def __reduce__(self) -> tuple[Any, ...]:
        # The version is checked before the state is read, which another version may fail to do.
        return _unpickle, (type(self), _version()), self.__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # check_is_fitted is slow beside scoring one row.
            check_is_fitted(self)

    def _commit(self, schema: Schema, **attributes: Any) -> None:
        """Set all fitted attributes at once, so that a fit that fails leaves the last one whole."""
        attributes |= {"_schema": schema, "n_features_in_": len(schema.columns)}
        if all(isinstance(name, str) for name in schema.names):
            attributes["feature_names_in_"] = np.array(schema.names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(attributes)

    def _values(self, X: Table) -> Array:
        self._check_fitted()
        return self._schema.matrix(X)


def _version() -> str:
    return import_module("skmultiview").__version__


def _unpickle(kind: type[TableEstimator], version: str) -> TableEstimator:
    if version != _version():
        warnings.warn(
            f"This {kind.__name__} was pickled by skmultiview {version}, but this is version "
            f"{_version()}. It may fail or give wrong results: fit it again.",
            stacklevel=2,
        )
    return kind.__new__(kind)


class BaseDensity(DensityMixin, TableEstimator):
    """The methods of a density estimator that need only scores and samples."""

    n_jobs: int | None
    verbose: int
    _model: Scorer

    def score_samples(self, X: Table) -> Any:
        """Return the log-density of each row.

        Parameters
        ----------
        X : frame, array-like of shape (n_samples, n_features), dict or list of dicts
            The rows to score. A feature that a dict lacks counts as missing.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density, as float64. For a Dask collection it is a lazy Dask array.
        """
        self._check_fitted()
        if is_dask(X):
            from .._table.dask import lazy_scores

            return lazy_scores(self._serial().score_samples, X)
        return self._log_density(self._schema.blockwise(X))

    def score(self, X: Table, y: None = None, sample_weight: Any = None) -> float:
        """Return the total log-likelihood of the rows, as ``KernelDensity.score`` does.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the sum.

        Returns
        -------
        float
            The weighted sum of `score_samples`.
        """
        self._check_fitted()
        if is_dask(X):
            from .._table.dask import weighted_score

            return weighted_score(self._serial().score, X, sample_weight)
        return weighted_total(self.score_samples(X), sample_weight)

    def sample(
        self, n_samples: int = 1, random_state: Any = None, *, as_frame: bool = False
    ) -> Table:
        """Draw rows from the density.

        Parameters
        ----------
        n_samples : int, default=1
            How many rows to draw.
        random_state : int, RandomState or Generator, default=None
            The seed of this call. The estimator's own seed plays no part.
        as_frame : bool, default=False
            Whether to return a frame of the library, names and dtypes seen in `fit`.

        Returns
        -------
        frame or ndarray of shape (n_samples, n_features)
            An array has dtype object if the table had labels or dates.
        """
        self._check_fitted()
        n_samples = check_count(n_samples, "n_samples", least=0)
        values = self._model.sample(n_samples, generator(random_state), self._threads())
        if as_frame:
            return to_frame(self._schema.columns, values, self._schema.backend)
        return to_array(self._schema.columns, values)

    def hdr_level(self, mass: Any) -> Any:
        """Return the log-density above which a given mass lies.

        The rows that score at least this form the highest-density region. The level comes from
        100,000 seeded draws, so the region's mass has a standard error of at most 0.0016.

        Parameters
        ----------
        mass : float or array-like of floats in [0, 1]
            The mass of the region.

        Returns
        -------
        float or ndarray
            The level for each mass.
        """
        self._check_fitted()
        masses = check_levels(mass, "mass")
        rng, parts = np.random.default_rng(0), blocks(_HDR_DRAWS, 2**21 // self.n_features_in_)
        draws = (self._model.sample(p.stop - p.start, rng, self._threads()) for p in parts)
        scores = np.concatenate(list(map(self._log_density, draws)))
        levels = np.where(masses == 1, -np.inf, np.quantile(scores, 1 - masses, method="lower"))
        return levels if np.ndim(mass) else float(levels[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    def _log_density(self, values: Array) -> Array:
        def run(rows: slice) -> Array:
            block = np.ascontiguousarray(values[rows], float)
            self._check_values(block)
            return self._model.log_density(block)

        return map_rows(run, len(values), self._model.block_size, self._threads())

    def _partial(self, X: Table, target: int | None = None) -> Array:
        """Read rows that may have only some of the features."""
        self._check_fitted()
        self._check_values(values := self._schema.partial(X, target))
        return values

    def _read(self, X: Table, sample_weight: Any, owner: str | None = None) -> LocalSource:
        """Read training rows in memory, for this density or for the estimator that wraps it."""
        marks, owner = getattr(self, "categorical_features", None), owner or type(self).__name__
        return LocalSource.read(X, sample_weight, marks, owner, self._threads())

    def _fit(self, source: Any) -> Self:
        """Fit rows that have been read."""
        raise NotImplementedError

    def _serial(self) -> Self:
        """Return a copy for Dask, which has the cores. A copy ignores later refits."""
        return copy(self).set_params(n_jobs=1)

    def _check_values(self, values: Array) -> None:
        self._schema.refuse_infinity(values)

    def _threads(self) -> int:
        if not (self.n_jobs is None or (is_count(self.n_jobs, -(2**31)) and self.n_jobs)):
            raise ValueError(f"n_jobs must be None or a non-zero integer. Got {self.n_jobs!r}.")
        return thread_count(self.n_jobs)

    @contextmanager
    def _progress(self) -> Iterator[Any]:
        """Yield a function that advances the progress bar."""
        check_count(
            self.verbose * 1 if isinstance(self.verbose, bool) else self.verbose, "verbose", least=0
        )
        with tqdm(desc=type(self).__name__, unit=" steps", disable=not self.verbose) as bar:
            yield bar.update
