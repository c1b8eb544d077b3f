"""Weights, repeated rows and groups: how much each row matters, and how much evidence it is."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skmultiview import DensityClassifier
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._grid import Sample

MIXING = np.linalg.cholesky(0.6 + 0.4 * np.eye(4)).T


def normals(rng, n):
    return rng.normal(size=(n, 4)) @ MIXING


def test_heavy_rows_are_not_memorised_however_they_are_weighted(rng):
    X, test = normals(rng, 1000), normals(rng, 2000)
    heavy = np.arange(1000) < 100
    fits = [Density().fit(X, sample_weight=np.where(heavy, w, 1)) for w in (11, 20, 20.5)]
    fits.append(Density().fit(np.repeat(X, np.where(heavy, 20, 1), axis=0)))
    scores = np.array([fit.score_samples(test).mean() for fit in fits])
    assert np.ptp(scores) < 0.1
    assert scores.min() > Density().fit(X).score_samples(test).mean() - 0.2


@pytest.mark.parametrize("digits", [0, 1, 12])
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), weight=st.sampled_from([1, 2, 10, 11, 19, 100]))
def test_a_fit_changes_little_when_a_weight_does(digits, seed, weight):
    rng = np.random.default_rng(seed)
    X, test = normals(rng, 400).round(digits), normals(rng, 400).round(digits)
    heavy = rng.random(400) < rng.choice([0.01, 0.1])
    weights = [np.where(heavy, weight * nudge, 1) for nudge in (1, 1.001)]
    samples = [Sample.of(X, w, None, np.zeros(4, bool)) for w in weights]
    assert_allclose(*(sample.weights for sample in samples), rtol=0.02)
    scores = [Density(4, 12).fit(X, sample_weight=w).score_samples(test).mean() for w in weights]
    assert np.ptp(scores) < 0.1


def test_class_weights_on_discrete_rows_are_no_counts(rng):
    X, test = (normals(rng, 1500) * 1.5).round(), (normals(rng, 2000) * 1.5).round()
    weighted = Density().fit(X, sample_weight=np.where(rng.random(1500) < 0.1, 19, 1))
    assert weighted.score(test) > Density().fit(X).score(test) - 0.15 * len(test)


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize("n_states", [20, 40])
def test_towns_stay_in_their_states(rng, kind, n_states):
    state_of, towns = rng.permutation(40) % n_states, rng.integers(40, size=5000)
    frame = pd.DataFrame({"town": towns, "state": state_of[towns]}).astype(kind)
    drawn = Density().fit(frame).sample(5000, 0, as_frame=True).astype(int)
    assert np.mean(state_of[drawn["town"]] != drawn["state"]) < 0.01


def test_values_on_no_step_can_recur_by_chance(rng):
    X = np.log1p(rng.poisson(3, (500, 2)))
    assert np.isin(Density().fit(X).sample(2000, 0), X).mean() > 0.9


def test_a_column_of_row_numbers_makes_no_counts_of_weights_or_copies(rng):
    X, heavy = np.column_stack([np.arange(300), normals(rng, 300)]), np.arange(300) % 5 == 0
    copies, numbers = np.where(heavy, 19, 1), np.zeros(5, bool)
    assert Sample.of(X, 1.0 * copies, None, numbers).observations.max() == 1
    X = np.repeat(X, copies, axis=0)
    assert Sample.of(X, np.ones(len(X)), None, numbers).observations.max() == 1


def test_a_heavy_label_with_few_rows(rng):
    labels = np.append(rng.integers(1, 200, 2000), [0, 0]).astype(str)
    frame = pd.DataFrame({"label": labels, "x": rng.normal(size=2002)})
    model = Density().fit(frame, sample_weight=np.where(labels == "0", 4882, 1))
    assert model.cdf({"label": "0"}) == pytest.approx(0.83, abs=0.02)


def test_enormous_weights(rng):
    X, y = normals(rng, 300), rng.integers(2, size=300)
    huge = np.full(300, 1e307)
    assert_allclose(Density().fit(X, sample_weight=huge).score(X), Density().fit(X).score(X), 1e-6)
    found, expected = (DensityClassifier().fit(X, y, w).predict_proba(X) for w in (huge, None))
    assert_allclose(found, expected, atol=1e-4)


def subjects(rng, n, rows):
    X = np.repeat(normals(rng, n), rows, axis=0)
    return X + 0.01 * rng.normal(size=X.shape), np.repeat(np.arange(n), rows)


@pytest.mark.parametrize("decomposition", ["auto", "cp"])
def test_intervals_cover_new_groups(rng, decomposition):
    (X, groups), (test, _) = subjects(rng, 200, 10), subjects(rng, 2000, 1)
    model = Density(decomposition=decomposition).fit(X, groups=groups.astype(str))
    low, high = model.quantiles(test, 0, [0.05, 0.95]).T
    assert np.mean((low <= test[:, 0]) & (test[:, 0] <= high)) > 0.85


def test_groups_travel_with_a_shuffled_dask_frame(rng):
    X, groups = subjects(rng, 100, 10)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=groups, key=rng.random(1000))
    lazy = dd.from_pandas(frame, npartitions=3).set_index("key")
    model = Density(decomposition="cp").fit(lazy[list("abcd")], groups=lazy["id"])
    assert model.n_components_ < 100
    assert model.validation_score_ < -4


@pytest.mark.parametrize("n_groups", [2, 3])
def test_very_few_groups(rng, n_groups):
    X = normals(rng, 300)
    model = Density().fit(X, groups=np.arange(300) % n_groups)
    assert model.score(X) > Density(1).fit(X).score(X) + 100


@pytest.mark.parametrize("groups", [[1, 2], [1] * 20, [[1]] * 20, [1, None] * 10, [1, np.nan] * 10])
def test_bad_groups(rng, groups):
    with pytest.raises(ValueError, match="groups"):
        Density().fit(normals(rng, 20), groups=groups)
