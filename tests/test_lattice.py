"""Values leave the model on their column's step, and within its limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density


@given(
    seed=st.integers(0, 10**6),
    step=st.sampled_from([0.01, 0.1, 0.005, 0.25, 1, 5, 1000]),
    spread=st.sampled_from([3, 100, 10_000]),
    n=st.sampled_from([30, 300]),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_drawn_values_lie_on_the_step(seed, step, spread, n, dtype):
    rng = np.random.default_rng(seed)
    values = np.round(np.rint(rng.normal(size=n) * spread) * step, 3)
    X = np.column_stack([values, values / spread / step + rng.normal(size=n)]).astype(dtype)
    model, gaps = Density(2).fit(X), np.column_stack([np.full(n, np.nan), X[:, 1]])
    found = model.sample(500, 0), model.impute(gaps, "sample", 0), model.quantiles(gaps, 0, 0.9)
    for drawn in (rows[:, 0] for rows in found):
        assert_array_equal(drawn, np.round(np.rint(drawn / step) * step, 3))


def test_a_step_that_no_decimals_write(rng):
    drawn = Density().fit(rng.poisson(20, (300, 1)) / 3).sample(2000, 0)
    assert_allclose(3 * drawn, np.rint(3 * drawn), atol=1e-9)


@pytest.mark.parametrize("step", [0.1, 5])
def test_boxes_hold_whole_steps(rng, step):
    model = Density().fit(np.round(np.rint(rng.normal(size=(2000, 1)) * 6) * step, 1))
    support = np.round(np.arange(-8, 9)[:, None] * step, 1)
    expected = np.exp(model.score_samples(support)) * step
    assert_allclose(model.probability(support, support), expected, rtol=1e-4)
    assert not model.probability(support + 0.1 * step, support + 0.9 * step).any()


COLUMNS = {
    "counts": (lambda rng: rng.poisson(3, 100), 0, np.inf),
    "larger counts": (lambda rng: rng.poisson(12, 100), 0, np.inf),
    "flag": (lambda rng: np.arange(100) < 4, 0, 1),
    "months": (lambda rng: rng.integers(1, 13, 200), 1, 12),
    "amounts": (lambda rng: rng.lognormal(0, 1.5, 100), 0, np.inf),
    "debts": (lambda rng: -rng.exponential(size=100), -np.inf, 0),
    "shares": (lambda rng: rng.beta(3, 0.7, 100), 0, 1),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", COLUMNS)
def test_nothing_passes_a_limit_that_values_pile_up_against(name, seed):
    draw, low, high = COLUMNS[name]
    model = Density().fit(draw(np.random.default_rng(seed)).astype(float)[:, None])
    for found in (model.sample(200_000, 0), model.quantiles([[0]], 0, [0, 1e-9, 1 - 1e-9, 1])):
        assert low <= found.min() <= found.max() <= high
    assert model.probability([low], [high]) == pytest.approx(1, abs=1e-6)
    assert np.isfinite(model.score_samples([[-5], [20]])).all()
