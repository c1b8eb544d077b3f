"""Dask collections, on the local scheduler and on worker processes that the tests start."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import clusters, of_kind
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density
from skmultiview._fit.dask import DaskRows

N = 90_000  # More than the sample, so that the workers have rows to pass over.


@pytest.fixture(scope="module")
def X():
    rows = clusters(np.random.default_rng(0), N)
    return rows[np.argsort(rows[:, 0])]


@pytest.fixture(scope="module")
def frame(X):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).mask(rng.random(X.shape) < 0.1)
    frame["band"] = pd.cut(X[:, 0], 6, labels=list("uvwxyz")).astype(str)
    frame["weight"] = rng.integers(0, 3, N)
    frame.loc[: N // 5, "c"] = np.nan
    return frame


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("rank", [3, "auto"])
def test_sorted_chunks_match_the_fit_in_memory(X, decomposition, rank):
    lazy = da.from_array(X, chunks=((30_000, 0, 50_000, 10_000), 2))
    model, expected = (of_kind(decomposition, rank, 32).fit(rows) for rows in (lazy, X))
    scores = model.score_samples(lazy)
    assert isinstance(scores, da.Array)
    assert_allclose(scores.compute(), model.score_samples(X), atol=1e-5)
    assert model.score(lazy) == pytest.approx(expected.score(X), abs=0.02 * N)


def test_parquet_with_labels_gaps_weights_and_an_empty_partition(frame, tmp_path):
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    lazy, frame = (
        table[~(table["a"].fillna(-99) < -1) | (table["band"] == "x")]
        for table in (dd.read_parquet(tmp_path), frame)
    )
    lazy = dd.concat([lazy, lazy.partitions[0].query("weight < 0")])
    columns = ["a", "b", "c", "band"]
    model = Density(4, 32).fit(lazy[columns], sample_weight=lazy["weight"])
    expected = Density(4, 32).fit(frame[columns], sample_weight=frame["weight"])
    assert_allclose(
        model.score_samples(lazy[columns]).compute(),
        expected.score_samples(frame[columns]),
        atol=1e-3,
    )
    assert list(model.sample(5, as_frame=True)) == columns


def test_weights_in_memory_and_of_other_chunks(X):
    weights = np.where(X[:, 1] > 0, 2.5, 1)
    expected = Density(3, 16).fit(X, sample_weight=weights).score_samples(X[:100])
    for given in (weights, da.from_array(weights, 7000)):
        model = Density(3, 16).fit(da.from_array(X, (40_000, 3)), sample_weight=given)
        assert_allclose(model.score_samples(X[:100]), expected, atol=1e-3)


def test_scoring_is_lazy(X):
    def explode(block):
        raise RuntimeError("computed")

    lazy = da.from_array(X, (N // 2, 3)).map_blocks(explode, meta=np.empty((0, 0)))
    scores = Density(2).fit(X[::100]).score_samples(lazy)
    with pytest.raises(RuntimeError, match="computed"):
        scores.compute()


def test_a_killed_worker_changes_nothing(frame, client, monkeypatch):
    lazy = dd.from_pandas(frame, npartitions=5)
    expected = Density(4, 32, max_iter=6, tol=0).fit(lazy).score_samples(frame)
    statistics, calls, victim = DaskRows.statistics, [], min(client.run(os.getpid).values())

    def kill_in_the_third_pass(rows, *arguments):
        calls.append(None)
        if len(calls) == 3:
            os.kill(victim, signal.SIGKILL)
        return statistics(rows, *arguments)

    monkeypatch.setattr(DaskRows, "statistics", kill_in_the_third_pass)
    model = Density(4, 32, max_iter=6, tol=0).fit(lazy)
    assert len(calls) == 6
    assert victim not in client.run(os.getpid).values()
    assert_array_equal(model.score_samples(frame), expected)
    assert_array_equal(model.score_samples(lazy).compute(), expected)
