"""What the automatic choices achieve."""

import numpy as np
import pytest
from helpers import clusters, of_kind
from scipy import stats
from scipy.special import logsumexp

from skmultiview import LowRankHistogramDensity as Density


def chain(rng, n, d):
    """Return rows of a Markov chain, and their true mean log-density."""
    noise = rng.normal(size=(n, d))
    X = noise.copy()
    for j in range(1, d):
        X[:, j] = 1.5 * np.sin(1.5 * X[:, j - 1]) + 0.5 * noise[:, j]
    return X, stats.norm.logpdf(noise).sum(axis=1).mean() - (d - 1) * np.log(0.5)


def test_simple_data_gives_a_small_model(rng):
    for shape in [(3000, 5), (500, 2), (2000, 10)] * 2:
        assert Density().fit(rng.normal(size=shape)).n_components_ <= 2
    assert 3 <= Density().fit(clusters(rng, 3000, 6)).n_components_ <= 8


@pytest.mark.parametrize("n", [50, 1000])
def test_defaults_beat_the_best_bandwidth(rng, n):
    train, test = clusters(rng, n, 6), clusters(rng, 1000, 6)
    distances = ((test[:, None] - train) ** 2).sum(axis=2)
    kde = max(
        logsumexp(-distances / (2 * h * h), axis=1).mean() - np.log(n * (2 * np.pi * h * h) ** 3)
        for h in np.geomspace(0.2, 3, 15)
    )
    assert Density().fit(train).score_samples(test).mean() > kde


def test_a_given_rank_finds_every_cluster_on_every_seed(rng):
    centers = rng.normal(size=(8, 16)) * 1.5
    X = centers[rng.choice(8, 3000, p=np.arange(1, 9) / 36)] + rng.normal(size=(3000, 16))
    scores = [Density(8, 24, random_state=seed).fit(X).score(X) / len(X) for seed in range(5)]
    assert np.ptp(scores) < 0.05
    assert min(scores) > Density(7, 24).fit(X).score(X) / len(X) + 0.1


def test_a_tree_learns_a_shuffled_chain_of_100_features(rng):
    order = rng.permutation(100)
    (train, _), (test, truth) = chain(rng, 3000, 100), chain(rng, 500, 100)
    model = Density(8, 32, decomposition="tree").fit(train[:, order])
    parents = model.factorization_.parents[0]
    assert (np.abs(order - order[parents])[parents >= 0] == 1).all()
    assert model.score_samples(test[:, order]).mean() > truth - 0.12 * 100


def test_automatic_tucker_keeps_its_core_small(rng):
    model = Density(decomposition="tucker").fit(clusters(rng, 400, 40))
    assert 1 < model.factorization_.core.size <= 4096


def test_fifty_wide_rows_still_learn_their_dependence(rng):
    loadings = rng.normal(size=(2, 30))
    train, test = (
        rng.normal(size=(n, 2)) @ loadings + 0.5 * rng.normal(size=(n, 30)) for n in (50, 500)
    )
    assert Density().fit(train).score(test) > Density(1).fit(train).score(test) + 10 * len(test)


def test_cells_that_the_sample_missed_stay_possible(rng):
    X = rng.standard_t(5, (150_000, 4))
    model = Density(4, 300, binning="uniform", smoothing=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()


def test_each_feature_gets_its_own_smoothing(rng):
    def draw(n):
        """Each site's settings lie a hair from a few fixed values; its other columns are broad."""
        site = rng.integers(60, size=n)
        setting = settings[site, rng.integers(3, size=n)] + 0.003 * rng.normal(size=n)
        return np.column_stack([setting, places[site] + 0.15 * rng.normal(size=(n, 3))])

    settings, places = rng.random((60, 3)), rng.normal(size=(60, 3))
    train, test = draw(6000), draw(3000)
    shared = max(Density(smoothing=s).fit(train).score(test) for s in (0.1, 0.25, 0.5, 1))
    assert Density().fit(train).score(test) > shared + 0.05 * len(test)


def test_scores_stay_finite_after_a_trillion_rows(rng, decomposition):
    X = rng.normal(size=(1000, 5)) + 100 * rng.integers(2, size=(1000, 1))
    model = of_kind(decomposition, 2).fit(X)
    model.partial_fit(X, sample_weight=np.full(len(X), 1e9))
    far = rng.choice([-1e6, 0, 50, 100, 1e6], (500, 5))
    assert np.isfinite(model.score_samples(far)).all()
