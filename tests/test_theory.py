"""The paper's formulas against values worked by hand, and the selection rules in use."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import nodes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skmultiview import LowRankHistogramDensity as Density
from skmultiview import datasets, theory

PAPER = {"binning": "uniform", "bounds": (0, 1), "smoothing": 0, "decomposition": "cp"}
W, L = [0.5, 0.3, 0.2], [2, 10, 20]


@pytest.mark.parametrize(
    ("n", "alpha", "beta", "expected"),
    [
        (1000, 0.5, 0.5, (10, 10)),
        (999, 0.5, 0.5, (9, 9)),
        (10**15, 1, 1, (1000, 10**6)),
        (10**15 - 1, 1, 1, (999, 10**6 - 1)),
        (10**15, 0.5, 0.5, (10**5, 10**5)),
        (2**14, 0.1, 0.1, (2**10, 4)),
        (2**14, np.float32(0.1), 0.1, (2**10, 4)),
        (2**9, 1 / 3, 1, (8, 16)),
        (1, 2, 3, (1, 1)),
    ],
)
def test_schedule(n, alpha, beta, expected):
    assert theory.schedule(n, alpha, beta) == expected


@given(n=st.integers(1, 10**18), a=st.integers(1, 30), b=st.integers(1, 30))
def test_schedule_floors_in_integers(n, a, b):
    total = 3 * a + b + 10
    for found, power in zip(theory.schedule(n, a / 10, b / 10), (10, a + b), strict=True):
        assert found**total <= n**power < (found + 1) ** total


def test_formulas_by_hand():
    assert theory.rate_exponent(2, 1) == 0.25
    assert theory.product_bias_bound(6, d=2, b=10) == pytest.approx(0.346410, abs=1e-6)
    # The first two components' slopes weigh 0.5 * 2 + 0.3 * 10 = 4, and 0.2 is left out.
    assert theory.spectrum_bias_bound(W, L, d=3, k=2, b=10) == pytest.approx(0.746410, abs=1e-6)
    assert theory.class_bias_bound(0.2, 10, d=3, b=10) == pytest.approx(1.266025, abs=1e-6)
    # 7 sqrt(120 ln(2.4e8) / 1e6) = 0.336840, and 7 sqrt(ln(30) / 2e6) = 0.009128.
    sizes = {"n": 10**6, "d": 3, "k": 2, "b": 10, "delta": 0.1}
    assert theory.spectrum_bound(W, L, **sizes) == pytest.approx(2.239230 + 0.345968, abs=1e-5)
    assert theory.class_bound(0.2, 10, **sizes) == pytest.approx(3.798076 + 0.345968, abs=1e-5)


@pytest.mark.parametrize("n", [1, 10**4, 10**7])
def test_minimize_bound_matches_enumeration(n):
    sizes = {"n": n, "d": 2, "delta": 0.05}
    pairs = [(k, b) for k in (1, 2, 3) for b in range(1, 150)]
    best = min((theory.spectrum_bound(W, L, k=k, b=b, **sizes), k, b) for k, b in pairs)
    assert theory.minimize_bound(W, L, **sizes) == pytest.approx((*best[1:], best[0]))
    best = min((theory.class_bound(W[k - 1], L[k - 1], k=k, b=b, **sizes), k, b) for k, b in pairs)
    assert theory.minimize_bound(W, L, kind="class", **sizes) == pytest.approx((*best[1:], best[0]))


@pytest.mark.parametrize(("w", "L"), [([0.5, 0], [1000, 1]), ([0.1, 0.2], [1, 2])])
def test_a_class_must_be_monotone(w, L):
    with pytest.raises(ValueError, match="monotone"):
        theory.minimize_bound(w, L, n=10**8, d=2, delta=0.05, kind="class")


@pytest.mark.parametrize("n", [1, 10**5, 10**10, 10**14])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.5, 0.2), (3, 2)])
def test_exponents_stand_for_their_envelopes(n, alpha, beta):
    k, sizes = np.arange(1.0, 20_000), {"n": n, "d": 2, "delta": 0.05}
    expected = theory.minimize_bound(0.8 * k**-alpha, 9 * k**beta, kind="class", **sizes)
    assert theory.minimize_bound(0.8, 9, alpha=alpha, beta=beta, **sizes) == pytest.approx(expected)


def test_a_class_given_by_exponents_has_the_papers_rate():
    given = {"alpha": 1, "beta": 1, "d": 2, "delta": 0.05}
    early, late = (theory.minimize_bound(n=10**power, **given).bound for power in (60, 100))
    assert np.log10(early / late) / 40 == pytest.approx(theory.rate_exponent(1, 1), abs=0.005)
    n = theory.sample_size(0.5, **given)
    bounds = [theory.minimize_bound(n=m, **given).bound for m in (n - 1, n)]
    assert bounds[0] > 0.5 >= bounds[1]
    with pytest.raises(ValueError, match="beta"):
        theory.minimize_bound(n=n, **given | {"beta": None})


def test_sample_size_is_the_least():
    n = theory.sample_size(0.5, W, L, d=2, delta=0.05)
    bounds = [theory.minimize_bound(W, L, n=m, d=2, delta=0.05).bound for m in (n - 1, n)]
    assert bounds[0] > 0.5 >= bounds[1]
    with pytest.raises(ValueError, match="No sample size"):
        theory.sample_size(0.5, W[:2], L[:2], d=2, delta=0.05)


@pytest.mark.parametrize(
    "change",
    [{"w": [0.9, 0.9, 0]}, {"L": [1]}, {"L": [-1, 1, 1]}, {"delta": 2}, {"n": 0}, {"b": 1.5}],
)
def test_bounds_refuse(change):
    arguments = {"w": W, "L": L, "n": 10, "d": 2, "k": 1, "b": 2, "delta": 0.1}
    with pytest.raises(ValueError, match=next(iter(change))):
        theory.spectrum_bound(**arguments | change)


@pytest.mark.parametrize(("rank", "k", "b"), [(1, 1, 50), (3, 3, 100), (6, 4, 40), (40, 10, 200)])
def test_bias_bounds_hold_for_the_binned_truth(rank, k, b):
    truth = datasets.make_nl_class(2, 2, 0.5, n_components=rank, random_state=0)
    first, second = truth.bin_probabilities(b)[..., :k]
    binned = first * truth.weights[:k] / truth.weights[:k].sum() @ second.T * b**2
    axis = (np.arange(600) + 0.5) / 600
    exact = np.exp(
        truth.score_samples(np.dstack(np.meshgrid(axis, axis, indexing="ij")).reshape(-1, 2))
    )
    error = np.abs(exact - np.kron(binned, np.ones((600 // b,) * 2)).ravel()).mean()
    spectrum = truth.spectrum
    tight = theory.spectrum_bias_bound(spectrum.weights, spectrum.lipschitz, d=2, k=k, b=b)
    loose = theory.class_bias_bound(spectrum.W[k - 1], spectrum.L[k - 1], d=2, b=b)
    assert tight / 10 < error < tight <= loose + 1e-12
    if rank == 1:
        assert tight == pytest.approx(theory.product_bias_bound(spectrum.L[0], d=2, b=b))


def test_nl_spectrum_by_hand():
    """Densities 0.4, 1.6, 1.6, 0.4 at centres a quarter apart: the slope is 4.8."""
    X = np.repeat([11.0, 13, 15, 17], [10, 40, 40, 10])[:, None]
    spectrum = theory.nl_spectrum(Density(1, 4, **PAPER | {"bounds": (10, 18)}).fit(X))
    assert_allclose(
        [spectrum.weights, spectrum.lipschitz, spectrum.W], [[1], [4.8], [0]], rtol=1e-5
    )


@pytest.mark.parametrize("b", [1, 4, 20])
def test_a_jump_at_the_cubes_side_counts(b):
    uniform = Density(1, b, **PAPER).fit((np.arange(100)[:, None] + 0.5) / 100)
    assert theory.nl_spectrum(uniform).lipschitz == pytest.approx([b], rel=1e-5)


def test_the_spectrum_of_a_fit_offers_no_exponents():
    X = datasets.make_nl_class(3, 1, 1, random_state=0).sample(3000, 0)
    spectrum = theory.nl_spectrum(Density(12, 20, decomposition="cp").fit(X))
    assert (np.diff(spectrum.weights) <= 0).all()
    assert_allclose(spectrum.W, 1 - spectrum.weights.cumsum(), atol=1e-12)
    assert_allclose(spectrum.L, np.maximum.accumulate(spectrum.lipschitz))
    assert (spectrum.alpha, spectrum.beta) == (None, None)
    with pytest.raises(ValueError, match="decomposition='cp'"):
        theory.nl_spectrum(Density(2, decomposition="tucker").fit(X))


def test_squared_norm_matches_integration(curve, decomposition):
    model = Density(3, 10, decomposition=decomposition).fit(curve[:40, :2])
    points, weights = zip(*map(nodes, model.bin_edges_), strict=True)
    density = np.exp(model.score_samples(np.dstack(np.meshgrid(*points)).reshape(-1, 2)))
    expected = density**2 @ np.prod(np.meshgrid(*weights), axis=0).ravel()
    assert theory.squared_norm(model) == pytest.approx(expected, rel=1e-5)


def test_squared_norm_sums_over_whole_numbers(rng):
    model = Density().fit(rng.poisson(4, (15, 1)))
    masses = np.exp(model.score_samples(np.arange(-500, 500)[:, None]))
    assert theory.squared_norm(model) == pytest.approx(masses @ masses, rel=1e-6)


def test_l2_scorer_in_a_grid_search():
    X = datasets.make_multiview(2, random_state=0).sample(1500, 0)
    pipeline = make_pipeline(StandardScaler(), Density(3, binning="uniform", smoothing=0))
    grid = {"lowrankhistogramdensity__n_bins": [1, 10, 300]}
    search = GridSearchCV(pipeline, grid, scoring=theory.l2_scorer, cv=3).fit(X)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_index_ == 1
    assert theory.l2_scorer(Density(1, 1, **PAPER).fit(X), X) == pytest.approx(1)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Density(**PAPER), {"n_components": [1, 4], "n_bins": [2, 12, 400]}),
        (KernelDensity(), {"bandwidth": [0.002, 0.04, 0.5]}),
    ],
)
def test_minimum_distance_picks_a_near_best(estimator, grid):
    truth = datasets.make_multiview(2, 3, random_state=1)
    X = truth.sample(1500, 0)
    search = theory.MinimumDistanceSearch(estimator, grid, n_draws=2000).fit(X)
    errors = [
        datasets.l1_distance(estimator.set_params(**p).fit(X), truth, 2000)
        for p in search.cv_results_["params"]
    ]
    assert errors[search.best_index_] < 1.5 * min(errors)
    assert datasets.l1_distance(search, truth, 2000) == pytest.approx(errors[search.best_index_])
    assert pd.DataFrame(search.cv_results_)["rank_test_score"][search.best_index_] == 1


def test_weights_reach_the_l2_scorer(rng):
    X, weights = rng.random((200, 2)) ** 2, rng.integers(3, size=200)
    model, rows = Density(2, 4, **PAPER).fit(X), np.arange(200)
    expected = theory.l2_scorer(model, np.repeat(X, weights, axis=0))
    assert theory.l2_scorer(make_pipeline(model), X, sample_weight=weights) == pytest.approx(
        expected
    )
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            model.set_fit_request(sample_weight=False),
            X,
            scoring=theory.l2_scorer,
            cv=[(rows, rows)],
            params={"sample_weight": weights},
        )
    assert scores["test_score"] == pytest.approx([expected])


@pytest.mark.filterwarnings("error::UserWarning")
def test_weights_are_routed_through_minimum_distance(rng):
    X, weights = pd.DataFrame({"a": rng.random(200) ** 2}), rng.integers(3, size=200)
    search = theory.MinimumDistanceSearch(Density(1, **PAPER), {"n_bins": [1, 5]}, n_draws=500)
    kept = X[weights > 0]
    distance = search.fit(kept, sample_weight=weights[weights > 0]).best_score_
    expected = search.score_samples(X) @ weights
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(sklearn.clone(search)).fit(X, sample_weight=weights)
        assert pipeline.score(X, sample_weight=weights) == pytest.approx(expected)
    assert pipeline[-1].best_score_ == distance


@parametrize_with_checks(
    [theory.MinimumDistanceSearch(Density(), {"n_components": [1, 2]}, n_draws=50)]
)
def test_minimum_distance_common_checks(estimator, check):
    check(estimator)
