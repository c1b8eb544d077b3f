"""Text: labels and their order, identifiers, empty columns, and what is no category."""

import io
import pickle
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import DensityImputer, DensityOutlierDetector
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._table import Schema, fill, labels, to_array, to_frame


def emails(numbers):
    return [f"user{i}@example.org" for i in numbers]


def people(numbers, frame=pd.DataFrame):
    return frame({"id": emails(numbers), "x": np.random.default_rng(0).normal(size=len(numbers))})


def described(X, weights=None, marks=None):
    return Schema.describe(X, marks, "test", weights).settled()


@pytest.mark.parametrize(
    ("cells", "identifier"),
    [
        (emails(range(30)), True),
        ([f"{i:08d}" for i in range(300)], True),
        ([f"{i:03d}-45-6789" for i in range(300)], True),
        (emails([*range(240), *range(60)]), True),
        (emails(range(200)) + ["unknown"] * 100, True),
        (emails(range(50)) + [""] * 250, True),
        (emails(range(50)) + [None] * 250, True),
        (["a", "b", "c"], False),
        (emails(range(100)) * 3, False),
        (emails(np.random.default_rng(0).zipf(1.2, 2000)), False),
        (emails(range(100)) + ["common"] * 900, False),
        (pd.Categorical(emails(range(300))), False),
    ],
)
def test_what_is_an_identifier(cells, identifier):
    frame = pd.DataFrame({"id": cells, "x": 0.5})
    column = described(frame).columns[0]
    assert (column.identifier, column.has_labels) == (identifier, not identifier)
    assert described(frame, marks=["id"]).columns[0].has_labels


def test_a_table_of_frequencies_has_no_identifier():
    counts = np.arange(100, 140)
    assert described(people(range(40))[["id"]], counts).columns[0].has_labels
    assert described(people(range(40)), counts).columns[0].identifier


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_identifier_is_neither_kept_nor_read_nor_written(frame):
    table = people(range(100), frame)
    schema = described(table)
    assert b"example.org" not in pickle.dumps(schema)
    assert np.isnan(schema.matrix(table)[:, 0]).all()
    values = np.zeros((2, 2))
    assert to_array(schema.columns, values)[:, 0].tolist() == [None, None]
    assert pd.isna(np.asarray(to_frame(schema.columns, values, schema.backend)["id"])).all()
    gaps = frame({"id": ["kept", None], "x": [None, 1.0]})
    filled = fill(schema.columns, gaps, np.isnan(schema.matrix(gaps)), values)
    assert filled.equals(frame({"id": ["kept", None], "x": [0.0, 1.0]}))


def test_a_stream_reveals_an_identifier():
    schema = described(people(range(5)))
    assert schema.columns[0].has_labels
    for start in range(5, 2000, 5):
        schema = schema.extended(people(range(start, start + 5)), None)
        assert schema.columns[0].identifier == (start >= 15)
    assert b"example.org" not in pickle.dumps(schema)


def test_a_stream_reveals_a_large_category(rng):
    schema = described(people(rng.integers(500, size=50)))
    assert schema.columns[0].identifier
    for _ in range(100):
        schema = schema.extended(people(rng.integers(500, size=50)), None)
    assert len(schema.columns[0].labels) > 490


def test_ever_new_labels_are_capped():
    size, limit = 20_000, labels.MAX_LABELS
    schema = described(people([*range(size)] * 2))
    first, sizes = schema.columns[0].labels, []
    for start in range(size, 5 * size, size):
        schema = schema.extended(people([*range(start, start + size)] * 2), None)
        sizes.append(len(pickle.dumps(schema.columns[0].tally)))
    assert len(schema.columns[0].labels) == limit == 50_000
    assert sizes[-1] == pytest.approx(sizes[1], rel=0.001)
    assert_array_equal(schema.columns[0].labels[:size], first)
    assert schema.matrix(people([5 * size - 1]))[0, 0] == limit


@pytest.mark.parametrize("scale", [1, 1e-300, 1e307])
def test_labels_go_by_weight_whatever_the_order_of_the_rows(rng, scale):
    cells = np.array(["many"] * 30 + ["heavy"] * 2 + ["tie b"] * 3 + ["tie a"] * 3 + ["none"])
    weights = np.array([0.1] * 30 + [15] * 2 + [0.1, 0.2, 0.3] * 2 + [0]) * scale
    for _ in range(10):
        rows = rng.permutation(len(cells))
        found = described(cells[rows, None], weights[rows]).columns[0].labels
        assert list(found) == ["heavy", "many", "tie a", "tie b"]


def test_a_later_batch_gives_an_empty_column_a_kind():
    schema = described(people(range(3)).assign(id=np.nan))
    assert np.isnan(schema.matrix(people(range(3)))[:, 0]).all()
    assert len(schema.extended(people(range(3)), None).columns[0].labels) == 3


def test_an_identifier_takes_no_part_in_the_model():
    train, new = people(range(500)), people(range(500, 1000))
    model = Density().fit(train)
    assert b"example.org" not in pickle.dumps(model)
    assert_array_equal(model.score_samples(new), model.score_samples(train))
    assert model.score(new) == pytest.approx(
        Density().fit(train[["x"]]).score(new[["x"]]), rel=0.02
    )
    assert model.sample(100, 0, as_frame=True)["id"].isna().all()
    assert (DensityOutlierDetector().fit(train).predict(new) == -1).mean() < 0.2
    gaps = new.mask(np.arange(1000).reshape(500, 2) % 7 == 0)
    filled = DensityImputer().fit(train).transform(gaps)
    assert filled["id"].equals(gaps["id"])
    assert filled["x"].notna().all()


def test_a_streamed_model_forgets_an_identifier():
    model, table = Density(), people(range(60))
    for start in range(0, 60, 6):
        model.partial_fit(table[start : start + 6])
    assert b"example.org" not in pickle.dumps(model)
    assert model.sample(100, 0, as_frame=True)["id"].isna().all()
    assert np.isfinite(model.score(table))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_trailing_separator_leaves_a_column_that_stays_missing(rng, read):
    table = read(io.StringIO("a,b,\n" + "".join(f"{a},{b},\n" for a, b in rng.random((50, 2)))))
    model = Density().fit(table)
    drawn = model.sample(20, 0, as_frame=True)
    assert list(drawn.dtypes) == list(table.dtypes)
    assert_array_equal(pd.isna(drawn.to_numpy()).mean(axis=0), [0, 0, 1])
    assert_array_equal(np.isnan(model.sample(20, 0)).mean(axis=0), [0, 0, 1])
    assert model.impute(table).equals(table)
    assert_allclose(
        model.score_samples(table),
        model.marginal([0, 1]).score_samples(table[["a", "b"]]),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    "query",
    [
        lambda m: m.conditional({"carrier": "ua"}),
        lambda m: m.cdf({"carrier": ["AA", "UA "]}),
        lambda m: m.cdf(pd.Series({"carrier": "ua", "x": 1})),
        lambda m: m.cdf(pl.DataFrame({"carrier": ["AA", "ua"], "x": 1})),
        lambda m: m.probability(["UAL", 0], ["UAL", 1]),
    ],
)
def test_a_query_refuses_a_label_never_seen(rng, query):
    table = pd.DataFrame({"carrier": rng.choice(["AA", "DL", "UA", "B6"], 80), "x": rng.random(80)})
    model = Density(2).fit(table)
    with pytest.raises(
        ValueError, match=r"'carrier' has no label '(ua|UA |UAL)'.* nearest are 'UA'"
    ):
        query(model)
    assert np.isfinite(model.score(table.assign(carrier="ua")))


def test_a_query_cannot_name_an_identifier_but_its_rows_may_hold_one():
    table = people(range(50))
    schema = described(table)
    with pytest.raises(ValueError, match="'id' is an identifier"):
        schema.rows({"id": table["id"][0]})
    assert_array_equal(schema.rows(table.iloc[0]), [[np.nan, table["x"][0]]])


@pytest.mark.parametrize(
    "form",
    [
        "{:.1f} mm",
        "{:.0f}kg",
        "${:,.0f}",
        "-${:.2f}",
        "{:.2f} €",
        "USD {:.0f}",
        "${:.1f}M",
        "{:.1f}°C",
        "{:.1f} furlongs",
        "{:.0f} years",
        "{:.1f} km/h",
    ],
)
@pytest.mark.parametrize("repeats", [1, 10])
def test_amounts_with_units_are_refused(form, repeats):
    cells = [form.format(amount) for amount in np.linspace(39.1, 1200, 30)] * repeats
    with pytest.raises(ValueError, match="Column 'v' holds numbers"):
        Density().fit(pd.DataFrame({"v": cells, "x": 0.5}))


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["36 months", "60 months"],
        ["18-25", "26-35"],
        ["4G", "5G"],
        [f"{row}{seat}" for row in range(1, 31) for seat in "ABCDEF"],
    ],
)
def test_labels_that_start_with_digits_are_labels(cells):
    assert set(described(pd.DataFrame({"v": cells * 5})).columns[0].labels) == set(cells)


@pytest.mark.parametrize("n", [5, 300])
def test_a_file_read_with_the_wrong_separator_is_refused(n):
    text = "name;size\n" + "".join(f"item{i};{i % 7}\n" for i in range(n))
    with pytest.raises(ValueError, match=r"Column 'name;size'.*separator"):
        Density().fit(pd.read_csv(io.StringIO(text)))


def test_identifiers_alone_are_refused():
    with pytest.raises(ValueError, match="Column 'id' holds identifiers"):
        Density().fit(people(range(50)).assign(x=None))


@pytest.mark.parametrize(
    "label", ["1" * 32_000 + "x", "1" + " " * 32_000 + "x"], ids=["digits", "spaces"]
)
def test_a_long_label_costs_no_more_than_its_length(label):
    rows, start = [[label], *[["short"]] * 1000], time.process_time()
    tracemalloc.start()
    schema = described(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with pytest.raises(ValueError, match="has no label") as refusal:
        schema.rows({0: label + "y"})
    assert time.process_time() - start < 2
    assert peak < 10**7
    assert len(str(refusal.value)) < 300
