"""The low-rank histogram estimator."""

import warnings
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._fit import Survey, learn_grid, solve, to_tensorly
from .._fit.binning import check_bounds
from .._fit.kde import Centers, kernel_estimate
from .._fit.stream import Stream, Window
from .._fit.survey import Totals
from .._grid import Grid
from .._model import Density, as_cp, describe_trees
from .._table import Schema, is_dask
from .._table.cells import Dtype
from .._table.sources import LocalSource, Part, Source
from .._utils.checks import check_groups, generator
from .._utils.typing import Array, Table
from .parameters import Parameters, check_memory
from .queries import Queries


class LowRankHistogramDensity(Queries):
    """Density estimation with a low-rank histogram.

    Each feature is cut into b bins, and the probabilities of the grid's cells form a
    non-negative tensor of rank k. It has about ``b * d * k`` parameters in place of ``b ** d``,
    and its marginals, conditionals and box probabilities are exact. Columns may hold numbers,
    labels, booleans, dates or durations, with missing values anywhere.

    Parameters
    ----------
    n_components : int, "auto" or "schedule", default="auto"
        The rank k; for Tucker, also one for each feature. ``"auto"`` chooses it on held-out
        rows and may average several fits. ``"schedule"`` follows `~skmultiview.theory.schedule`.
    n_bins : int, list of int, "auto" or "schedule", default="auto"
        The bins b over each feature's range or bounds. An open side adds a tail beyond them.
        Adaptive binning uses fewer on a column with few distinct values, and a category
        has one for each label.
    decomposition : {"auto", "cp", "tucker", "tree"}, default="auto"
        CP is a mixture of k products. Tucker gives each feature k histograms of its own and
        mixes them by a core of ``k ** d`` cells. ``"tree"`` factors that core along a tree.
        ``"auto"`` is ``"cp"`` if the rank is given or scheduled, or ``solver="tensorly"``.
        Otherwise held-out rows choose among, and average, CP and its generalisations: blocks of
        features on a tree, with Gaussian copulas within their states.
    solver : {"auto", "tensorly", "em"}, default="auto"
        ``"tensorly"`` factorises the dense binned tensor by least squares. ``"em"`` maximises
        the likelihood and never forms that tensor. ``"auto"`` starts EM from tensorly's
        factorisation wherever a coarse grid is small, and uses EM alone elsewhere.
    binning : {"adaptive", "uniform"}, default="adaptive"
        Adaptive edges follow each column's shape, rounding step and point masses.
    bounds : (low, high), list of such pairs or dict of them, default=None
        The support, for all numeric features or for each. None leaves a side open.
    smoothing : float or "auto", default="auto"
        A unit-free multiple of a rule-of-thumb kernel width; 0.25 to 4 is a sensible grid.
        At 0 there is no smoothing, and no mass for tails or unseen labels.
    bandwidth : float, "scott" or "silverman", default=None
        As ``KernelDensity``'s, in the data's units. If it is given, the density is that kernel
        estimate, held as a CP tensor: ``n_components`` and ``n_bins`` only limit its size, and
        ``bounds`` reflect the kernels. None lets the data choose the smoothing.
    kernel : str, default="gaussian"
        With a bandwidth: ``"gaussian"``, ``"tophat"``, ``"epanechnikov"``, ``"exponential"``,
        ``"linear"`` or ``"cosine"``. Over several features it is the product of the radial
        kernel's marginals, which for the Gaussian is the same.
    metric : {"euclidean", "haversine"}, default="euclidean"
        With a bandwidth. ``"haversine"`` takes latitude and longitude, in radians.
    alpha, beta : float, default=1.0
        The exponents that ``"schedule"`` uses.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, positions or a boolean mask of further columns to treat as categories.
    max_iter : int, default=200
        The most passes over all rows, or iterations of tensorly's solver.
    tol : float, default=1e-3
        EM stops once a pass changes the mean log-likelihood by less than this. tensorly stops at
        a tenth of it, in relative error. With an automatic rank it is scaled by the states a row,
        since further passes would fit noise. At 0 all ``max_iter`` passes run.
    n_init : int, default=1
        With a given rank, the least number of starts, of which the best is kept.
    n_jobs : int, default=None
        Threads. None uses the cores that the process may use. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=0
        The seed of `fit`.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    factorization_ : CPTensor, TuckerTensor or TreeFactorization
        The bins' probabilities. They sum to 1 less the share of tails and unseen labels. There is
        none if `decomposition_` is ``"blocks"``.
    decomposition_ : {"cp", "tucker", "tree", "blocks"}
        What was fitted. ``"blocks"`` is an average of blocks on trees, which only ``"auto"`` gives.
    bin_edges_ : list of ndarray
        Each feature's edges: in days for dates and durations, and around the indices
        into `categories_` for labels.
    categories_ : list of ndarray or None
        Each feature's labels, or None where it has none.
    n_components_ : int or tuple of int
        The rank; for Tucker, each feature's; for ``"blocks"``, the largest of any block.
    n_bins_ : ndarray of shape (n_features,)
        Each feature's bin count.
    smoothing_ : float
        The multiple of the rule-of-thumb width that all features share, in the heaviest member.
        Under ``"auto"``, a feature may have a further multiple of its own. NaN with a bandwidth.
    bandwidth_ : float or None
        The bandwidth, as a number.
    solver_ : {"tensorly", "em", "tensorly+em", "kernel"}
        The solvers that ran.
    n_iter_ : int
        The passes over all rows, after the start was chosen.
    converged_ : bool
        Whether the fit ended before ``max_iter`` cut it short.
    validation_score_, independence_score_ : float
        The mean log-density of the internally held-out rows, and theirs were the features
        independent. NaN if no rows were held out, and in a marginal or conditional.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    See Also
    --------
    RotatedHistogramDensity : More accurate where a column is a function of others.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmultiview import LowRankHistogramDensity
    >>> X = load_iris().data
    >>> model = LowRankHistogramDensity().fit(X)
    >>> model.score_samples(X).shape
    (150,)
    >>> model.conditional({2: 1.5}).sample(5).shape
    (5, 3)
    """

    _stream: Stream | Centers | None
    decomposition_: str

    def __init__(
        self,
        n_components: Any = "auto",
        n_bins: Any = "auto",
        *,
        decomposition: str = "auto",
        solver: str = "auto",
        binning: str = "adaptive",
        bounds: Any = None,
        smoothing: float | str = "auto",
        bandwidth: float | str | None = None,
        kernel: str = "gaussian",
        metric: str = "euclidean",
        alpha: float = 1.0,
        beta: float = 1.0,
        categorical_features: Any = "from_dtype",
        max_iter: int = 200,
        tol: float = 1e-3,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_bins = n_bins
        self.decomposition = decomposition
        self.solver = solver
        self.binning = binning
        self.bounds = bounds
        self.smoothing = smoothing
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.alpha = alpha
        self.beta = beta
        self.categorical_features = categorical_features
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Table, y: None = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X : frame, array-like or Dask collection of shape (n_samples, n_features)
            The rows. A memory-mapped array is read block by block.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter, and a zero drops the row.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that are not independent, such as one subject's. A group stays on one
            side of the internal validation, so that the density suits new groups.

        Returns
        -------
        LowRankHistogramDensity
            The estimator itself.
        """
        self._parameters()  # Refuse bad parameters before reading any rows.
        if not is_dask(X):
            return self._fit(self._read(X, sample_weight), groups=check_groups(groups))
        from .._table.dask import DaskSource, group_numbers

        source = DaskSource.read(X, sample_weight, self.categorical_features, type(self).__name__)
        return self._fit(source, groups=group_numbers(X, groups))

    def partial_fit(self, X: Table, y: None = None, sample_weight: Any = None) -> Self:
        """Update the density with a batch of rows, by online EM.

        A stream's first rows, at most 65,536, are kept, and fitted afresh as they grow by a
        tenth. That settles the grid, the structure and the smoothing. After that, or after `fit`,
        each batch is seen once, and new values and labels get new bins. If batches stop fitting,
        rows are again kept for a while, and fitted afresh beside draws from the earlier density.
        With a bandwidth, the result is the kernel estimate of all rows so far.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, on the same scale in every batch.

        Returns
        -------
        LowRankHistogramDensity
            The estimator itself.
        """
        parameters, fitted = self._parameters(), self.__sklearn_is_fitted__()
        if is_dask(X):
            raise TypeError("partial_fit takes batches in memory. Pass a Dask collection to fit.")
        if not fitted:
            source = self._read(X, sample_weight)
            batch = Part(source.rows.values[:], source.rows.weights).weighted()
            return self._fit(replace(source, rows=batch), window=Window(batch))
        if self._stream is None:
            raise ValueError("A marginal or conditional cannot be updated. Update its parent.")
        if isinstance(self._stream, Centers) == (self.bandwidth is None):
            raise ValueError("bandwidth was set or unset since the last fit. Call fit instead.")
        schema, threads = self._schema.extended(X, sample_weight), self._threads()
        source = LocalSource.conforming(X, sample_weight, schema, threads)
        batch = Part(source.rows.values[:], source.rows.weights).weighted()
        if not len(batch.values):
            return self
        if isinstance(self._stream, Centers):
            return self._fit_kernel(source, self._stream)
        schema.refuse_infinity(batch.values)
        check_bounds(parameters.limits(schema), schema, Totals.of(batch))
        stream, due = self._stream.after(batch, self._model, schema.ignored != self._schema.ignored)
        if due:
            rows = due.all_rows(generator(self.random_state))
            return self._fit(replace(source, rows=rows), window=due)
        smoothing = 1.0 if isinstance(self.smoothing, str) else self.smoothing
        online, model = stream.online.absorb(self._model, batch, schema, smoothing, threads)
        self._publish(
            schema, model, self.decomposition_, _stream=replace(stream, online=online), n_iter_=1
        )
        return self

    @property
    def factorization_(self) -> Any:
        """The bins' probabilities, as a new object on each access."""
        self._check_fitted()
        mixture = self._model.mixture
        if self.decomposition_ == "blocks":
            raise AttributeError(
                "decomposition='auto' chose a model that is no single factorisation. Fit with "
                "decomposition='cp' to get factorization_."
            )
        if self.decomposition_ == "tree":
            return describe_trees(mixture)
        return to_tensorly(as_cp(mixture) or mixture.members[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.solver != "tensorly"
        return tags

    def _parameters(self) -> Parameters:
        return Parameters(**{field.name: getattr(self, field.name) for field in fields(Parameters)})

    def _fit(
        self,
        source: Source,
        *,
        grid: Grid | None = None,
        groups: Array | None = None,
        window: Window | None = None,
    ) -> Self:
        """Fit the source's rows, on a given grid or on one of their own."""
        if self.bandwidth is not None:
            return self._fit_kernel(source)
        parameters, rng, threads = self._parameters(), generator(self.random_state), self._threads()
        with self._progress() as tick:
            survey = Survey.of(source, rng, groups)
            spec = parameters.resolve(source.schema, survey)
            grid = grid or learn_grid(spec, source.schema, survey, threads)
            check_memory(spec, grid)
            solution = solve(spec, source, survey, grid, rng, threads, tick)
        if spec.tol and not solution.converged:
            message = f"No convergence after {spec.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        weights, scores = solution.validation.weights, [np.nan, np.nan]
        if len(weights):
            scores = np.average(
                solution.held_out_densities(survey.sample.values), 1, weights
            ).tolist()
        self._publish(
            source.schema,
            solution.density,
            solution.selection.decomposition,
            _stream=Stream.of(solution, window),
            smoothing_=solution.fits[0].smoothing.width,
            bandwidth_=None,
            solver_=solution.selection.solver,
            n_iter_=solution.n_iter,
            converged_=solution.converged,
            validation_score_=scores[0],
            independence_score_=scores[1],
        )
        return self

    def _fit_kernel(self, source: Source, earlier: Centers | None = None) -> Self:
        """Fit the kernel estimate of the source's rows, and of any earlier ones."""
        spec, rng = self._parameters().resolve_kernel(source.schema), generator(self.random_state)
        model, centers, bandwidth = kernel_estimate(spec, source, earlier, rng, self._threads())
        self._publish(
            _continuous(source.schema),
            model,
            "cp",
            _stream=centers,
            smoothing_=np.nan,
            bandwidth_=bandwidth,
            solver_="kernel",
            n_iter_=1,
            converged_=True,
            validation_score_=np.nan,
            independence_score_=np.nan,
        )
        return self

    def _publish(self, schema: Schema, model: Density, kind: str, **attributes: Any) -> None:
        members = model.mixture.members
        ranks = [int(member.leaves.ranks.max()) for member in members]
        kind = "cp" if model.n_features == 1 and not any(m.copulas for m in members) else kind
        rank = {"cp": sum(ranks), "tucker": tuple(members[0].leaves.ranks.tolist())}
        self._commit(
            schema,
            _model=model,
            decomposition_=kind,
            bin_edges_=[axis.edges.copy() for axis in model.grid.axes],
            categories_=[c.labels.copy() if c.has_labels else None for c in schema.columns],
            n_bins_=model.grid.n_bins.copy(),
            n_components_=rank.get(kind, max(ranks)),
            **attributes,
        )

    def _derived(self, model: Density, keep: list[int]) -> Self:
        """Return a fitted estimator of some features, whose parameters suit those features."""
        derived, schema = clone(self), self._schema.select(keep)
        for name in ("n_components", "n_bins"):
            if np.ndim(sizes := getattr(self, name)):
                setattr(derived, name, [sizes[j] for j in keep])
        if self.bounds is not None:
            pairs = self._parameters().pairs(self._schema)
            derived.bounds = {name: pairs[j] for name, j in zip(schema.names, keep, strict=True)}
        if np.ndim(self.categorical_features):
            derived.categorical_features = [column.declared for column in schema.columns]
        if keep != list(range(self.n_features_in_)):
            derived.metric = "euclidean"
        inherited = "smoothing_", "bandwidth_", "solver_", "n_iter_", "converged_"
        report = {name: getattr(self, name) for name in inherited}
        derived._publish(
            schema,
            model,
            self.decomposition_,
            _stream=None,
            validation_score_=np.nan,
            independence_score_=np.nan,
            **report,
        )
        return derived


def _continuous(schema: Schema) -> Schema:
    """Return the schema with its whole numbers as floats, so that draws are not rounded."""
    columns = (
        replace(column, dtype=Dtype(np.dtype(float)), whole=False) if column.whole else column
        for column in schema.columns
    )
    return replace(schema, columns=tuple(columns))
