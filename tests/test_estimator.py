"""The estimator's contract: a true density, with scikit-learn's manners."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorly as tl
from helpers import assert_follows, clusters, of_kind, total_mass
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmultiview import LowRankHistogramDensity as Density
from skmultiview._fit.em import EM

SOLVERS = [(kind, solver) for kind in ("cp", "tucker") for solver in ("em", "tensorly", "auto")]


@parametrize_with_checks([Density(decomposition=kind) for kind in ("auto", "tucker", "tree")])
def test_common_checks(estimator, check):
    check(estimator)


def test_column_names_check():
    check_dataframe_column_names_consistency("LowRankHistogramDensity", Density())


@pytest.mark.parametrize(("kind", "solver"), [*SOLVERS, ("tree", "auto")])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 3, "n_bins": 12, "smoothing": 0},
        {"n_components": 3, "n_bins": [7, 9], "binning": "uniform", "bounds": (-5, None)},
        {"n_components": "schedule", "n_bins": "schedule", "smoothing": 4, "bounds": (-5, 5)},
    ],
)
def test_is_a_density_that_samples_follow(curve, kind, solver, options):
    model = Density(decomposition=kind, solver=solver, **options).fit(curve[:500, :2])
    assert total_mass(model) == pytest.approx(1, abs=1e-4)
    cuts = [
        np.concatenate([[-np.inf], np.linspace(e[0], e[-1], 6), [e[-1] + 0.2, np.inf]])
        for e in model.bin_edges_
    ]
    corners = np.stack(np.meshgrid(*cuts, indexing="ij"), axis=-1)
    masses = model.probability(corners[:-1, :-1].reshape(-1, 2), corners[1:, 1:].reshape(-1, 2))
    assert_follows(np.histogramdd(model.sample(50_000, random_state=0), cuts)[0], masses)


@pytest.mark.parametrize(("kind", "solver"), SOLVERS)
def test_factorization_gives_the_scores(curve, kind, solver):
    model = Density(3, 10, decomposition=kind, solver=solver).fit(curve)
    expected_type = tl.cp_tensor.CPTensor if kind == "cp" else tl.tucker_tensor.TuckerTensor
    assert isinstance(model.factorization_, expected_type)
    assert model.solver_ == ("tensorly+em" if solver == "auto" else solver)
    assert model.n_components_ == (3 if kind == "cp" else (3, 3, 3))
    table = model.factorization_.to_tensor()
    assert table.shape == (10, 10, 10)
    assert 0.99 < table.sum() < 1
    edges = model.bin_edges_
    cells = [np.searchsorted(e[1:-1], x, "right") for e, x in zip(edges, curve.T, strict=True)]
    volumes = np.prod([np.diff(e)[c] for e, c in zip(edges, cells, strict=True)], axis=0)
    assert_allclose(np.log(table[tuple(cells)] / volumes), model.score_samples(curve), atol=1e-5)
    assert model.score(curve) > Density(1, 10).fit(curve).score(curve) + 0.25 * len(curve)


def test_tree_factorization_gives_the_scores(curve):
    model = Density(4, 6, decomposition="tree").fit(curve[:, :2])
    form = model.factorization_
    root = form.parents[0].argmin()
    joint = form.transitions[0][root][0][:, None] * form.transitions[0][1 - root]
    table = form.factors[0][root] @ joint @ form.factors[0][1 - root].T
    low, high = ([edges[i] for edges in model.bin_edges_] for i in (2, 3))
    assert_allclose(table[2, 2], model.probability(low, high), rtol=1e-5)


@pytest.mark.parametrize("solver", ["em", "tensorly"])
def test_the_papers_class_at_rank_one_is_the_product_of_histograms(rng, solver):
    X = rng.beta(2, 2, (4000, 2))
    model = Density(1, 5, binning="uniform", bounds=(0, 1), smoothing=0, solver=solver).fit(X)
    for factor, column in zip(model.factorization_.factors, X.T, strict=True):
        expected = np.histogram(column, 5, (0, 1))[0] / len(X)
        assert_allclose(factor[:, 0], expected, atol=1e-6 if solver == "em" else 0.01)


def test_one_feature_is_a_plain_histogram(rng, decomposition):
    model = of_kind(decomposition, 4).fit(rng.normal(size=(200, 1)))
    assert isinstance(model.factorization_, tl.cp_tensor.CPTensor)
    assert (model.n_components_, model.solver_) == (1, "em")


def test_schedule_takes_exact_floors(rng):
    model = Density("schedule", "schedule", alpha=0.5, beta=0.5).fit(rng.random((1000, 2)))
    assert model.n_components_ == 10
    assert_array_equal(model.n_bins_, [10, 10])


def test_grid_search_in_a_pipeline_on_workers(rng):
    grid = {
        "lowrankhistogramdensity__n_components": [1, 3],
        "lowrankhistogramdensity__n_bins": [2, 20],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), Density()), grid, cv=3, n_jobs=2)
    search.fit(clusters(rng, 600))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert sorted(search.best_params_.values()) == [3, 20]


def test_results_ignore_threads_refits_and_pickling(rng, decomposition):
    X = clusters(rng, 20_000)
    first, second = (of_kind(decomposition, 3, n_jobs=n).fit(X) for n in (1, 3))
    third = pickle.loads(pickle.dumps(second.fit(X[:50, :2]).fit(X)))
    for other in (second, third):
        assert_array_equal(first.score_samples(X), other.score_samples(X))
        assert_array_equal(first.sample(100_000, 0), other.sample(100_000, 0))
    assert not np.array_equal(first.sample(3), first.sample(3))


def test_concurrent_callers_share_one_estimator(curve, curve_model):
    def ask(model):
        gaps = np.where(np.eye(3, dtype=bool)[np.arange(300) % 3], np.nan, curve[:300])
        answers = model.score_samples(curve), model.impute(gaps), model.sample(500, 0)
        return np.concatenate([*answers, model.cdf(curve[:20])], axis=None)

    shared = pickle.loads(pickle.dumps(curve_model))  # Its cached tables are still to be built.
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(ask, [shared] * 8):
            assert_allclose(result, ask(curve_model), rtol=1e-6)


def test_passes_are_counted(curve):
    assert Density(4, tol=0, max_iter=7).fit(curve).n_iter_ == 7
    assert Density(4).fit(curve).converged_
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not Density(4, max_iter=1).fit(curve).converged_


def test_score_is_the_weighted_sum(curve, curve_model):
    weights = np.arange(len(curve))
    expected = weights @ curve_model.score_samples(curve)
    assert curve_model.score(curve, sample_weight=weights) == pytest.approx(expected)


def test_an_interrupted_fit_leaves_the_earlier_one(curve, monkeypatch):
    model = Density(2).fit(curve)
    before = model.score_samples(curve)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(EM, "run_pass", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(curve[:, :2])
    assert model.n_features_in_ == 3
    assert_array_equal(model.score_samples(curve), before)


def test_unfitted():
    with pytest.raises(NotFittedError):
        Density().sample()
    assert not hasattr(Density(), "factorization_")


def test_progress_bar(curve, capsys):
    Density(2).fit(curve)
    assert not capsys.readouterr().err
    Density(2, verbose=1).fit(curve)
    assert "steps" in capsys.readouterr().err


def test_tails_have_a_finite_variance(rng):
    model = Density().fit(rng.normal(size=(50, 1)))
    slope = np.diff(model.score_samples([[1e6], [1e7]])) / np.log(10)
    assert slope < -3.5


def test_more_smoothing_is_smoother(rng):
    X, mesh = rng.normal(size=(300, 1)), np.linspace(-2, 2, 40)[:, None]
    curves = [Density(smoothing=s).fit(X).score_samples(mesh) for s in (0.25, 1, 4)]
    roughness = [np.abs(np.diff(curve, 2)).sum() for curve in curves]
    assert roughness[0] > 2 * roughness[1] > 2 * roughness[2] / 1.5
    assert np.abs(np.exp(curves[1]) - stats.norm.pdf(mesh[:, 0])).max() < 0.08


def test_works_where_no_cache_can_be_written():
    program = (
        "import numpy as np; from skmultiview._model.leaves import draw_columns as kernel;"
        "print(kernel(np.eye(3), np.zeros(3)), kernel.stats.cache_path)"
    )
    # This locator serves only notebooks, so numba finds no folder, as in a read-only install.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "[0 1 2] None"


def test_the_default_is_cp_unless_something_richer_clearly_wins(rng, curve):
    assert Density().fit(clusters(rng, 1000)).decomposition_ == "cp"
    for options in ({"n_components": 3}, {"n_components": "schedule"}, {"solver": "tensorly"}):
        found, expected = (Density(decomposition=k, **options).fit(curve) for k in ("auto", "cp"))
        assert_array_equal(found.score_samples(curve), expected.score_samples(curve))
    richer = Density().fit(curve)
    assert richer.decomposition_ == "blocks"
    assert richer.validation_score_ > richer.independence_score_ + 0.5
    with pytest.raises(AttributeError, match="decomposition='cp'"):
        _ = richer.factorization_


def test_convergence_is_reported_truly(curve):
    with pytest.warns(ConvergenceWarning):
        assert not Density(tol=1e-12, max_iter=6).fit(curve[:300]).converged_
    needed = Density(2, 6, solver="tensorly").fit(curve).n_iter_
    assert Density(2, 6, solver="tensorly", max_iter=needed).fit(curve).converged_


def test_a_pickle_of_another_version_warns(curve, monkeypatch):
    stored = pickle.dumps(Density(2).fit(curve))
    monkeypatch.setattr("skmultiview.__version__", "99")
    with pytest.warns(UserWarning, match="pickled by skmultiview .* version 99"):
        pickle.loads(stored)


def test_the_chain_rule_holds_for_an_extreme_wide_row(rng):
    model = Density(2).fit(rng.normal(size=(400, 100)) + 6 * rng.integers(2, size=(400, 1)))
    row = np.repeat([0.0, 6], [45, 55])
    first = model.marginal(range(45)).score_samples([row[:45]])
    rest = model.conditional(dict(enumerate(row[:45]))).score_samples([row[45:]])
    assert_allclose(first + rest, model.score_samples([row]), atol=1e-3)


def test_hdr_level_of_a_wide_table_takes_bounded_memory(rng):
    model = Density(1, 4, smoothing=1).fit(rng.normal(size=(50, 300)))
    model.sample()  # Compiling takes memory too.
    tracemalloc.start()
    model.hdr_level(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # All its draws would take 240 MB.
