"""partial_fit, and tables in mapped files."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import clusters, of_kind, total_mass
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density


def streamed(model, X, n_batches, weights=None):
    for rows in np.array_split(np.arange(len(X)), n_batches):
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    return model


@pytest.mark.parametrize(("n", "rank"), [(800, "auto"), (100_000, 3)])
def test_a_shuffled_stream_ends_near_fit(rng, decomposition, n, rank):
    X, test = clusters(rng, n), clusters(rng, 5000)
    model = streamed(of_kind(decomposition, rank), X, 8)
    expected = of_kind(decomposition, rank).fit(X).score(test)
    assert model.score(test) > expected - 0.05 * len(test)


def test_memory_does_not_grow_with_the_stream(rng):
    model, sizes = Density(3, 32), []
    for _ in range(30):
        sizes.append(len(pickle.dumps(model.partial_fit(clusters(rng, 5000)))))
    assert max(sizes) < 1.05 * 65_536 * 4 * 8
    assert max(sizes[14:]) < 0.1 * sizes[0]


def test_after_fit_new_values_count_in_full(rng, decomposition):
    first, later = clusters(rng, 2000, 2), rng.normal(size=(2000, 2)) + np.array([30, -30])
    model = of_kind(decomposition, 4).fit(first)
    before = model.score(first)
    streamed(model, later, 4)
    assert model.probability({0: 20}, {}) == pytest.approx(0.5, abs=0.02)
    assert model.score_samples(later).mean() > -5
    assert model.score(first) > before - 1.5 * len(first)
    assert total_mass(model) == pytest.approx(1, abs=1e-4)


def test_new_labels_wider_types_and_gaps(rng, decomposition):
    def batch(labels, numbers):
        return pd.DataFrame({"label": rng.choice(labels, 300), "x": numbers})

    model = of_kind(decomposition, 2).fit(batch(["a", "b"], rng.poisson(5, 300)))
    model.partial_fit(batch(["c"], rng.normal(40, 2, 300))).partial_fit(batch(["a"], np.nan))
    drawn = model.sample(5000, 0, as_frame=True)
    assert np.mean(drawn["label"] == "c") == pytest.approx(1 / 3, abs=0.03)
    assert drawn["x"].dtype == float
    assert (drawn["x"] % 1 != 0).any()


def test_weights_keep_their_scale_across_batches(rng):
    X = np.vstack([rng.normal(size=(1000, 2)), rng.normal(size=(100, 2)) + 9])
    weights = np.repeat([1e-9, 1e-8], [1000, 100])
    model = streamed(Density(2), X, 11, weights)
    assert model.probability({0: 4.5}, {}) == pytest.approx(0.5, abs=0.02)


def test_drift_adds_few_bins(rng):
    model = Density(2, 32).fit(rng.random((500, 2)))
    for start in range(1, 200):
        model.partial_fit(rng.random((20, 2)) + np.array([start, 0]))
    assert model.n_bins_[0] < 400
    assert model.quantiles([[0, 0.5]], 0, 0.5) == pytest.approx(88, abs=4)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([[np.inf, 0.5]], "infinity"),
        ([[2.0, 0.5]], "bounds"),
        ([[0.5]], "1 features"),
        ([["a", 0.5]], "mixes"),
    ],
)
def test_a_bad_batch_changes_nothing(rng, start, batch, message):
    X = rng.random((100, 2))
    model, untouched = (getattr(Density(2, bounds=(0, 1)), start)(X) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(batch)
    model.partial_fit(X[:0])
    assert_array_equal(
        model.partial_fit(X).score_samples(X), untouched.partial_fit(X).score_samples(X)
    )


@pytest.mark.parametrize("categorical", ["from_dtype", [0]])
def test_a_mapped_file_is_never_copied_whole(tmp_path, rng, categorical):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (1_500_000, 12))
    X[:] = rng.random(X.shape, np.float32)
    X[:, 0] = X[:, 1] > 0.5
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = Density(
        2, 16, smoothing=1, max_iter=2, tol=0, categorical_features=categorical, n_jobs=2
    )
    model.fit(X[:100])  # Compiling takes memory too.
    tracemalloc.start()
    scores = model.fit(X).score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert_allclose(scores[-100:], model.score_samples(np.array(X[-100:], float)))


def test_no_row_is_dropped_without_smoothing(rng, decomposition):
    X = rng.normal(size=(300, 2))
    model = of_kind(decomposition, 2, 8, smoothing=0).fit(X).partial_fit(X + 20)
    assert model.probability({0: 10}, {}) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_column_that_starts_constant(rng, start):
    model = getattr(Density(), start)(np.column_stack([np.zeros(500), rng.normal(size=500)]))
    streamed(model, rng.normal(0, [0.1, 1], (1500, 2)), 3)
    drawn = model.sample(5000, 0)[:, 0]
    assert np.mean(drawn == 0) == pytest.approx(0.25, abs=0.03)
    assert drawn[drawn != 0].std() == pytest.approx(0.1, abs=0.015)


def test_a_sorted_stream_grows_the_model(rng):
    group, model = np.repeat([0, 1, 2], 70_000), Density()
    frame = pd.DataFrame({"label": np.array(list("abc"))[group], "x": rng.normal(5 * group)})
    for start in range(0, len(frame), 35_000):
        model.partial_fit(frame[start : start + 35_000])
    means = model.impute(pd.DataFrame({"label": list("abc"), "x": np.nan}))["x"]
    assert_allclose(means, [0, 5, 10], atol=0.1)
    assert_allclose(model.cdf({"label": list("abc")}), 1 / 3, atol=0.01)


def test_batches_that_fit_keep_no_rows(rng):
    model = Density().fit(clusters(rng, 500))
    assert streamed(model, clusters(rng, 2000), 100)._stream.window is None


def test_a_label_that_grows_common(rng):
    model = Density().fit(np.append(rng.integers(1, 200, 2000), 0).astype(str)[:, None])
    streamed(model, np.full((10_000, 1), "0"), 4)
    assert model.cdf({0: "0"}) == pytest.approx(0.83, abs=0.02)


def test_a_fraction_among_bounded_whole_numbers(rng):
    X = rng.integers(4, size=(400, 1)).astype(float)
    model = Density(bounds=(0, 3)).fit(X).partial_fit([[1.5]])
    assert total_mass(model) == pytest.approx(1, abs=1e-3)


def test_a_column_that_starts_empty(rng):
    frame = pd.DataFrame({"x": rng.normal(size=600), "town": rng.choice(["a", "b"], 600)})
    model = Density().fit(frame[:300].assign(town=None)).partial_fit(frame[300:])
    assert model.cdf({"town": "a"}) == pytest.approx(0.5, abs=0.1)


def test_ever_new_labels_keep_the_model_bounded(rng, monkeypatch):
    monkeypatch.setattr("skmultiview._table.column.MAX_LABELS", 300)
    monkeypatch.setattr("skmultiview._table.labels.MAX_LABELS", 300)
    model = Density(2)
    for batch in range(8):
        labels = np.repeat([f"{batch}-{i}" for i in range(100)], 5)
        model.partial_fit(pd.DataFrame({"label": labels, "x": rng.normal(size=500)}))
    assert model.n_bins_[0] == 300
    assert model.cdf({"label": "0-0"}) == pytest.approx(1 / 800, rel=0.3)


def test_a_short_stream_pickles_small(rng):
    assert len(pickle.dumps(Density().partial_fit(rng.normal(size=(10, 30))))) < 200_000
