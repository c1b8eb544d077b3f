"""Bin codes, edges and smoothing against plain references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity
from skmultiview._grid import smooth
from skmultiview._grid.diffusion import _diffuse, _eliminate
from skmultiview._grid.values import rounding_step
from skmultiview._utils.simd import LANES, load

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 3, n),
    "counts": lambda rng, n: rng.poisson(30, n).astype(float),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.4),
    "logs": lambda rng, n: np.log1p(rng.poisson(3, n)),
    "sparse": lambda rng, n: 100.0 * rng.geometric(0.2, n) ** 2,
}


def grid_of(column, **parameters):
    return LowRankHistogramDensity(**parameters).fit(column[:, None])._model.grid


@pytest.mark.parametrize("kind", COLUMNS)
@given(seed=st.integers(0, 10**6), n=st.integers(1, 600), n_bins=st.integers(1, 80))
def test_edges_codes_and_positions(kind, seed, n, n_bins):
    column = COLUMNS[kind](np.random.default_rng(seed), n)
    grid = grid_of(column, n_bins=n_bins)
    edges = grid.axes[0].edges
    assert (np.diff(edges) > 0).all()
    assert edges[0] <= column.min() <= column.max() <= edges[-1]
    assert min(n_bins, len(set(column))) <= len(edges) - 1 <= n_bins

    probes = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    expected = np.searchsorted(edges, probes, "right") + 1 - (probes == edges[-1])
    assert_array_equal(grid.encode(probes[:, None])[0].codes[:, 0], expected)

    assert_allclose(
        grid.decode(grid.encode(column[:, None])[0])[:, 0],
        column,
        rtol=1e-6,
        atol=1e-8 * np.ptp(column),
    )


@njit
def diffused(counts, reference, conductances, times):
    pivots, carries, out = np.empty((3, *counts.shape), np.float32)
    _eliminate(reference, conductances, load(times, (0,)), pivots, carries)
    _diffuse(counts, reference, pivots, carries, out)
    return out


@given(seed=st.integers(0, 10**6))
def test_diffusion_is_two_linear_solves(seed):
    rng = np.random.default_rng(seed)
    reference, counts = (
        rng.dirichlet(np.ones(9)).astype(np.float32),
        rng.random((9, LANES), np.float32),
    )
    conductances = np.append(rng.random(8), 0).astype(np.float32)
    times = np.geomspace(1e-3, 1e4, LANES, dtype=np.float32)
    out = diffused(counts, reference, conductances, times)
    differences = np.diff(np.eye(9), axis=0)
    laplacian = differences.T * conductances[:-1] @ differences
    for s, time in enumerate(times):
        step = reference[:, None] * np.linalg.inv(np.diag(reference) + time * laplacian)
        assert_allclose(out[:, s], step @ step @ counts[:, s], rtol=1e-4)


def test_smoothing_zero_only_normalises(rng):
    grid, counts = grid_of(rng.normal(size=100), n_bins=8), rng.random((11, LANES), np.float32)
    table = smooth(counts, grid.offsets, np.array([LANES]), grid.smoothing_cells, *np.zeros((3, 1)))
    assert_allclose(table[1:], counts[1:] / counts[1:].sum(axis=0), rtol=1e-6)


@pytest.mark.parametrize("step", [0.1, 0.25, 7, 1e-9])
def test_rounding_step(step, rng):
    values = np.unique(np.rint(rng.normal(size=500) * 30) * step + 3 * step)
    assert rounding_step(values) == pytest.approx(step)
    assert rounding_step(np.sort(rng.normal(size=500)) * step) == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("smoothing", ["auto", 3])
def test_the_density_meets_its_tails(seed, smoothing):
    rng = np.random.default_rng(seed)
    X = np.append(rng.normal(0, 1, 30), rng.normal(5, 1, 70))[:, None]
    model = LowRankHistogramDensity(smoothing=smoothing).fit(X)
    for end in (X.min(), X.max()):
        assert np.ptp(model.score_samples([[end - 1e-6], [end + 1e-6]])) < 0.1


def test_an_abrupt_end_stays_abrupt(rng):
    model = LowRankHistogramDensity().fit(rng.uniform(2, 3, (2000, 1)))
    heights = np.exp(model.score_samples([[1.98], [2.01], [2.99], [3.02]]))
    assert_allclose(heights, [0, 1, 1, 0], atol=0.15)


def test_more_smoothing_flattens_the_details_too(rng):
    X = np.append(rng.normal(size=2000), rng.normal(0.5, 0.01, 300))[:, None]
    line = np.linspace(-4, 4, 4000)[:, None]
    fits = (LowRankHistogramDensity(smoothing=s).fit(X) for s in (1, 1.2, 2, 4))
    peaks = [np.exp(model.score_samples(line)).max() for model in fits]
    assert peaks == sorted(peaks, reverse=True)
    assert peaks[0] > 3 > 0.6 > peaks[-1]
