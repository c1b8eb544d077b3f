"""Model selection for L1 error, by Devroye and Lugosi's minimum-distance rule."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, train_test_split
from sklearn.utils import Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import BaseDensity
from .._table import as_array, is_frame, take_rows
from .._utils.checks import check_count, check_positive, check_weights, generator, weighted_total
from .._utils.typing import Array, Table


class MinimumDistanceSearch(MetaEstimatorMixin, BaseEstimator):
    """Choose among a grid of densities by L1 error, where GridSearchCV goes by likelihood.

    Each candidate is fitted on part of the rows. For every pair of candidates, the Scheffé set
    is where the first is denser than the second. The winner is the candidate whose masses of
    all these sets stray least from the held-out rows' shares. Its L1 error is at most three
    times the best candidate's, plus a term that shrinks with the held-out rows and the draws.
    This is the tractable form of the estimator behind the paper's Proposition 10.

    Parameters
    ----------
    estimator : estimator
        A density with ``score_samples`` and ``sample(n_samples, random_state)``.
    param_grid : dict or list of dict
        The candidates, as for ``GridSearchCV``. Time grows with the square of their number.
    validation_fraction : float, default=0.3
        The share of rows to hold out.
    n_draws : int, default=20000
        The draws from each candidate that measure its masses.
    refit : bool, default=True
        Whether to refit the winner on all rows. The guarantee covers the fit before that.
    n_jobs : int, default=None
        The candidates to work on in parallel.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the split and the draws.

    Attributes
    ----------
    best_estimator_ : estimator
        The winner.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its position in `cv_results_`.
    best_score_ : float
        Minus its distance.
    cv_results_ : dict
        For each candidate: ``params``, ``param_<name>``, ``distance``, ``mean_test_score``
        (minus the distance) and ``rank_test_score``.

    Examples
    --------
    >>> from skmultiview import LowRankHistogramDensity, datasets, theory
    >>> X = datasets.make_multiview(3, random_state=0).sample(2000, random_state=0)
    >>> grid = {"n_components": [1, 5]}
    >>> theory.MinimumDistanceSearch(LowRankHistogramDensity(), grid).fit(X).best_params_
    {'n_components': 5}
    """

    # Weights that metadata routing offers are taken without being asked for.
    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        validation_fraction: float = 0.3,
        n_draws: int = 20_000,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.validation_fraction = validation_fraction
        self.n_draws = n_draws
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Table, y: None = None, sample_weight: Any = None) -> Self:
        """Fit every candidate, and choose one.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, in the fits and in the held-out shares.

        Returns
        -------
        MinimumDistanceSearch
            The search itself.
        """
        if not hasattr(self.estimator, "sample"):
            raise TypeError("estimator needs a sample method. Put the search last in a Pipeline.")
        if check_positive(self.validation_fraction, "validation_fraction") >= 1:
            raise ValueError("validation_fraction must be below 1.")
        n_draws, grid = check_count(self.n_draws, "n_draws"), list(ParameterGrid(self.param_grid))
        if not grid:
            raise ValueError("param_grid holds no candidates.")
        X = X if is_frame(X) else as_array(X)
        seed = int(generator(self.random_state).integers(2**31))
        weights = check_weights(sample_weight, len(X))
        if len(X) and not weights.any():
            raise ValueError("There is nothing to fit: every sample_weight is zero.")
        if not weights.all():  # Rows of no weight must not shift the split.
            X, weights = take_rows(X, np.flatnonzero(weights)), weights[weights > 0]
        train, held, train_weights, held_weights = train_test_split(
            X, weights, test_size=self.validation_fraction, random_state=seed
        )

        def fitted(parameters: dict[str, Any], rows: Table, weights: Any) -> Any:
            options = {} if sample_weight is None else {"sample_weight": weights}
            return (
                clone(self.estimator)
                .set_params(**clone(parameters, safe=False))
                .fit(rows, **options)
            )

        with Parallel(self.n_jobs) as parallel:
            models = parallel(delayed(fitted)(p, train, train_weights) for p in grid)
            if isinstance(models[0], BaseDensity) and models[0]._schema.has_gaps(X):
                raise ValueError("X has missing values (NaN), and Scheffé sets need complete rows.")
            observed = _set_masses(models, held, held_weights / weights.max())
            masses = parallel(
                delayed(_own_masses)(models, model, n_draws, seed) for model in models
            )
        distances = np.abs(np.array(masses) - observed).max(axis=(1, 2))
        best = int(distances.argmin())
        self.best_estimator_ = fitted(grid[best], X, weights) if self.refit else models[best]
        self.best_index_, self.best_params_, self.best_score_ = (
            best,
            grid[best],
            -float(distances[best]),
        )
        self.cv_results_ = {
            "params": grid,
            **{f"param_{name}": [p.get(name) for p in grid] for name in sorted(set().union(*grid))},
            "distance": distances,
            "mean_test_score": -distances,
            "rank_test_score": rankdata(distances, "min").astype(int),
        }
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The features' names, if all are strings."""
        return self._best().feature_names_in_

    def score_samples(self, X: Table) -> Array:
        """Return the winner's log-density of each row of X."""
        return self._best().score_samples(X)

    def score(self, X: Table, y: None = None, sample_weight: Any = None) -> float:
        """Return the winner's total log-likelihood of X, with each row times its weight."""
        return weighted_total(self.score_samples(X), sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None, **options: Any) -> Table:
        """Draw rows from the winner, passing the arguments on."""
        return self._best().sample(n_samples, random_state, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = get_tags(self.estimator).estimator_type
        return tags

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_


def _own_masses(models: list[Any], model: Any, n_draws: int, seed: int) -> Array:
    named = isinstance(model, BaseDensity) and model._schema.backend is not None
    draws = model.sample(n_draws, random_state=seed, **({"as_frame": True} if named else {}))
    return _set_masses(models, draws, np.ones(n_draws))


def _set_masses(models: list[Any], rows: Table, weights: Array) -> Array:
    """Return the share of the rows at which model i is denser than model j."""
    scores = np.array([model.score_samples(rows) for model in models])
    return np.array([(own > scores) @ weights for own in scores]) / weights.sum()
