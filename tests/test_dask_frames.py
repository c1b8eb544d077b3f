"""Dask frames whose rows move between partitions, or whose partitions differ."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density
from skmultiview._table.dask import DaskSource

N = 600
MOVES = {
    "set_index": lambda lazy: lazy.set_index("key"),
    "shuffle": lambda lazy: lazy.shuffle("key"),
    "merge": lambda lazy: lazy.merge(
        dd.from_pandas(pd.DataFrame({"key": range(50), "z": 1}), npartitions=3), broadcast=False
    ),
    "filter": lambda lazy: lazy.set_index("key").query("y > -1"),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, N))
    return pd.DataFrame({"x": x, "y": y, "key": rng.integers(50, size=N), "w": 1 + 4.0 * (x > 0)})


@pytest.fixture(params=MOVES)
def moved(request, frame):
    return MOVES[request.param](dd.from_pandas(frame, npartitions=6))


@pytest.mark.parametrize("weights", [lambda t: t["w"], lambda t: (t["x"] > 0) * 4 + 1])
def test_weights_stay_with_their_rows(moved, weights):
    source = DaskSource.read(moved[["x", "y"]], weights(moved), None, "test")
    for values, found in source.map(tuple):
        assert_array_equal(found, 1 + 4 * (values[:, 0] > 0))


def test_the_model_and_its_score_are_those_in_memory(moved):
    local = moved.compute()
    model, expected = (
        Density(2, 16).fit(t[["x", "y"]], sample_weight=t["w"]) for t in (moved, local)
    )
    rows = local[["x", "y"]]
    assert_allclose(model.score_samples(rows), expected.score_samples(rows), atol=1e-4)
    assert model.score(moved[["x", "y"]], sample_weight=moved["w"]) == pytest.approx(
        model.score(rows, sample_weight=local["w"])
    )


@pytest.mark.parametrize("cuts", [[0, 300], [0, 100], [0, 100, 200]])
def test_a_series_from_elsewhere_goes_by_position(frame, cuts):
    weights = frame["w"].set_axis(np.arange(N) + 1000)
    lazy = dd.from_pandas(weights, npartitions=1).repartition(
        divisions=[1000 + c for c in [*cuts, N - 1]]
    )
    source = DaskSource.read(dd.from_pandas(frame[["x"]], npartitions=2), lazy, None, "test")
    assert_array_equal(np.concatenate(source.map(lambda part: part.weights)), weights)


def test_identifiers_are_judged_on_all_partitions_together():
    rows = np.arange(N)
    frame = pd.DataFrame({"id": [f"u{i}" for i in rows], "town": [f"t{i % 60}" for i in rows]})
    for partitions in (10, 60):  # Each holds distinct towns, or too few ids to tell.
        lazy = dd.from_pandas(frame, npartitions=partitions)
        ids, towns = DaskSource.read(lazy, None, None, "test").schema.columns
        assert ids.identifier
        assert list(towns.labels) == sorted(set(frame["town"]))
