"""Seeds, threads and frozen estimators behave as they do in NumPy and scikit-learn."""

import subprocess
import sys
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import clusters
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

from skmultiview import DensityImputer
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._utils.checks import generator_for_rows
from skmultiview._utils.parallel import thread_count


@pytest.fixture(scope="module")
def model():
    return Density(2, 16).fit(np.random.default_rng(0).normal(size=(300, 2)))


def restored():
    bits = np.random.PCG64()
    bits.state = np.random.PCG64(5).state
    return bits


@pytest.mark.parametrize("n", [10, 100_000])
@pytest.mark.parametrize(
    "bits", [restored, lambda: np.random.PCG64(1).jumped(), lambda: np.random.Philox(key=3)]
)
def test_a_generator_repeats_by_its_state(model, bits, n):
    first, second = (np.random.Generator(bits()) for _ in range(2))
    drawn = model.sample(n, first)
    assert_array_equal(model.sample(n, second), drawn)
    assert not np.isin(model.sample(n, first), drawn).all(axis=1).any()


def test_a_seed_for_rows_follows_their_values_only():
    def draw(values, seed=0):
        return generator_for_rows(seed, values).random()

    rows = np.array([[0.0, np.nan], [1, 2]])
    assert draw(rows) == draw(np.asfortranarray([[-0.0, -np.nan], [1, 2]], np.float32))
    assert len({draw(rows), draw(rows + 1), draw(rows, seed=1)}) == 3


def test_rows_filled_one_a_call_draw_independently(rng):
    imputer = DensityImputer(method="sample", random_state=0).fit(rng.normal(size=(300, 2)))
    rows = [[[x, np.nan]] for x in rng.normal(size=200)]
    filled = [imputer.transform(row)[0, 1] for row in rows]
    assert np.std(filled) == pytest.approx(1, abs=0.25)
    assert imputer.transform(rows[0])[0, 1] == filled[0]


def test_the_imputer_reuses_a_frozen_density(rng):
    X = pd.DataFrame(clusters(rng, 300), columns=["a", "b", "c"])
    density, gaps = Density(3).fit(X), X.mask(rng.random(X.shape) < 0.2)
    expected = density.impute(gaps)
    imputer = clone(DensityImputer(FrozenEstimator(density))).fit(X[:5] + 100)
    assert imputer.transform(gaps).equals(expected)
    assert list(imputer.get_feature_names_out()) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="feature names should match"):
        imputer.fit(X[["a", "b"]])


def test_threadpool_limits_are_followed():
    before = thread_count(None)
    with threadpool_limits(1):
        assert (thread_count(None), thread_count(3)) == (1, 3)
    assert thread_count(None) == before


def test_joblibs_threads_share_the_cores():
    both_running = threading.Barrier(2)

    def count():
        both_running.wait(30)
        return thread_count(None)

    with threadpool_limits(joblib.cpu_count()):
        counts = joblib.Parallel(2, "threading")(joblib.delayed(count)() for _ in range(2))
    assert counts == [max(joblib.cpu_count() // 2, 1)] * 2


def test_joblibs_processes_share_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(thread_count)(None)]) == [1]


def test_a_closed_cluster_leaves_the_threads_as_they_were():
    program = """
from distributed import LocalCluster
from skmultiview._utils.parallel import thread_count

before = thread_count(None)
LocalCluster(n_workers=1, processes=True, host="127.0.0.1", dashboard_address=None).close()
print(before, thread_count(None))
"""
    before, after = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert after == before
