"""The known densities against numerical integration."""

import numpy as np
import pytest
from helpers import assert_follows
from numpy.testing import assert_allclose

from skmultiview import datasets

AXIS = (np.arange(400) + 0.5) / 400
MESH = np.dstack(np.meshgrid(AXIS, AXIS, indexing="ij")).reshape(-1, 2)


@pytest.mark.parametrize(
    "truth",
    [
        datasets.make_multiview(2, random_state=0),
        datasets.make_nl_class(2, 1, 0.5, n_components=30, random_state=0),
    ],
)
def test_density_bins_and_samples_agree(truth):
    first, second = truth.bin_probabilities(8)
    masses = first * truth.weights @ second.T
    integrated = np.exp(truth.score_samples(MESH)).reshape(8, 50, 8, 50).mean(axis=(1, 3)) / 64
    assert masses.sum() == pytest.approx(1)
    assert_allclose(integrated, masses, atol=1e-5)
    assert_follows(np.histogramdd(truth.sample(50_000, 0), 8, [(0, 1)] * 2)[0], masses)
    assert truth.score_samples([[0.5, 1.1]]) == -np.inf


def test_lipschitz_constant_is_the_steepest_slope():
    truth = datasets.make_multiview(1, 1, random_state=2)
    density = np.exp(truth.score_samples(np.linspace(0, 1, 100_001)[:, None]))
    assert truth.spectrum.lipschitz[0] == pytest.approx(np.abs(np.diff(density)).max() * 1e5, 1e-5)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (2, 0.5)])
def test_nl_class_has_its_exponents(alpha, beta):
    spectrum, k = datasets.make_nl_class(3, alpha, beta).spectrum, np.arange(1, 1025.0)
    assert ((k + 1) ** -alpha >= spectrum.W).all()
    assert_allclose(spectrum.L, 10 / np.sqrt(3) / 0.64 * k**beta)
    assert_allclose([spectrum.alpha, spectrum.beta], [alpha, beta], rtol=0.2)


def test_l1_distance_matches_integration():
    p, q = (datasets.make_multiview(2, random_state=seed) for seed in (0, 1))
    expected = np.abs(np.exp(p.score_samples(MESH)) - np.exp(q.score_samples(MESH))).mean()
    assert datasets.l1_distance(q, p) == pytest.approx(expected, abs=0.02)
    assert datasets.l1_distance(p, p) == 0
