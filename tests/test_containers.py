"""Every dtype of every frame library: read, filled and returned in kind."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import DensityImputer
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._table import Schema, fill, to_array, to_frame

N = 60
WORDS = ["ant", "bee", "cat"]


def integers(low, high):
    """Draw values that reach both limits, with digits that no float holds."""
    return lambda rng: [
        low,
        high,
        *(low + (high - low) * int(i) // 997 for i in rng.integers(997, size=N - 2)),
    ]


def decimals(precision, scale):
    units = integers(1 - 10**precision, 10**precision - 1)
    return lambda rng: [Decimal(f"{unit}e-{scale}") for unit in units(rng)]


def floats(dtype):
    return lambda rng: (rng.uniform(-1, 1, N) * 65_000).astype(dtype)


def times(kind, unit):
    return lambda rng: rng.integers(10**18 if unit == "ns" else 10**9, size=N).astype(
        f"{kind}8[{unit}]"
    )


def dates(rng):
    return rng.integers(20_000, size=N).astype("M8[D]").tolist()


def times_of_day(rng):
    return [
        dt.time(h, m, 59) for h, m in [(0, 0), (23, 59), *rng.integers((24, 60), size=(N - 2, 2))]
    ]


def choice(*labels):
    return lambda rng: [labels[i] for i in rng.integers(len(labels), size=N)]


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARROW = [
    *[(pa.type_for_alias(t), integers(np.iinfo(t).min, np.iinfo(t).max)) for t in INTEGERS],
    *[(pa.from_numpy_dtype(np.dtype(t)), floats(t)) for t in ("f2", "f4", "f8")],
    *[(t, choice(*WORDS)) for t in (pa.string(), pa.large_string(), pa.string_view())],
    *[
        (pa.timestamp(u, z), times("M", u))
        for u in ("s", "us", "ns")
        for z in (None, "Europe/Oslo")
    ],
    *[(pa.duration(unit), times("m", unit)) for unit in ("s", "ms", "ns")],
    (pa.timestamp("ms", "+05:30"), times("M", "ms")),
    (pa.bool_(), choice(True, False)),
    (pa.binary(), choice(b"a", b"\xff")),
    (pa.time32("s"), times_of_day),
    (pa.time64("ns"), times_of_day),
    (pa.date32(), dates),
    (pa.date64(), dates),
    (pa.decimal128(4, 2), decimals(4, 2)),
    (pa.decimal128(38, 18), decimals(38, 18)),
    (pa.decimal256(70, 30), decimals(70, 30)),
    (pa.dictionary(pa.int8(), pa.string()), choice(*WORDS)),
    (pa.dictionary(pa.int32(), pa.string(), ordered=True), choice(*WORDS)),
    (pa.dictionary(pa.int32(), pa.int64()), choice(3, 2**60 + 1)),
]
POLARS = [
    *[
        (
            getattr(pl, f"{name}{bits}"),
            integers(-signed * 2 ** (bits - 1), 2 ** (bits - signed) - 1),
        )
        for name, signed in (("Int", 1), ("UInt", 0))
        for bits in (8, 16, 32, 64, 128)
    ],
    *[(t, choice(*WORDS)) for t in (pl.String, pl.Categorical, pl.Enum([*WORDS, "dog"]))],
    *[(pl.Datetime(u, z), times("M", u)) for u in ("ms", "ns") for z in (None, "Europe/Oslo")],
    *[(pl.Duration(unit), times("m", unit)) for unit in ("us", "ns")],
    (pl.Float16, floats("f2")),
    (pl.Float32, floats("f4")),
    (pl.Float64, floats("f8")),
    (pl.Boolean, choice(True, False)),
    (pl.Binary, choice(b"a", b"\xff")),
    (pl.Date, dates),
    (pl.Time, times_of_day),
    (pl.Decimal(4, 2), decimals(4, 2)),
    (pl.Decimal(38, 18), decimals(38, 18)),
]
PANDAS = [
    *[
        (t.title().replace("Ui", "UI"), integers(np.iinfo(t).min, np.iinfo(t).max))
        for t in INTEGERS
    ],
    *[(t, floats(t.lower())) for t in ("float16", "float32", "float64", "Float32", "Float64")],
    *[(t, choice(*WORDS)) for t in ("str", "string[python]", "string[pyarrow]", "category")],
    *[(f"datetime64[{u}{z}]", times("M", u)) for u in ("s", "ns") for z in ("", ", Asia/Tokyo")],
    *[(f"timedelta64[{unit}]", times("m", unit)) for unit in ("s", "ns")],
    *[(object, cells) for cells in (decimals(40, 20), dates, choice(*WORDS), choice(True, False))],
    (object, times_of_day),
    *[(f"period[{step}]", dates) for step in "DWMQ"],
    ("boolean", choice(True, False)),
    ("category", choice(pd.Interval(0, 1), pd.Interval(1, 2))),
    ("category", choice(pd.Timestamp("2024-01-01"), pd.Timestamp("2025-01-01"))),
    (pd.SparseDtype(float), floats("f8")),
]


def arrow_table(dtype, cells, gaps, x):
    array = pa.array(cells, dtype, mask=gaps)
    return pa.table({"v": pa.chunked_array([array[:25], array[25:]]), "x": x})


def arrow_backed(dtype, cells, gaps, x):
    return arrow_table(dtype, cells, gaps, x).to_pandas(types_mapper=pd.ArrowDtype)


def polars_frame(dtype, cells, gaps, x):
    series = pl.Series(cells, dtype=dtype if isinstance(cells, list) else None).cast(dtype)
    return pl.DataFrame({"v": series, "x": x}).with_columns(v=pl.when(pl.Series(~gaps)).then("v"))


def pandas_frame(dtype, cells, gaps, x):
    series = pd.Series(cells, dtype=dtype).iloc[np.flatnonzero(~gaps)].reindex(range(N))
    return pd.DataFrame({"v": series, "x": x}).set_axis(np.arange(N) // 2)


CASES = [
    pytest.param((make, dtype, cells), id=f"{make.__name__}-{dtype}")
    for make, cases in [
        (arrow_table, ARROW),
        (arrow_backed, [case for case in ARROW if case[0] != pa.string_view()]),
        (polars_frame, POLARS),
        (pandas_frame, PANDAS),
    ]
    for dtype, cells in cases
]


@pytest.fixture(params=CASES)
def table(request, rng):
    make, dtype, cells = request.param
    return make(dtype, cells(rng), np.arange(N) % 5 == 4, rng.normal(size=N))


def dtype_of(table):
    return table["v"].type if isinstance(table, pa.Table) else table["v"].dtype


def exact_cells(table):
    """Return the cells without loss, and None for the missing ones."""
    series = table["v"]
    if isinstance(table, pa.Table):
        return [cell if cell.is_valid else None for cell in series]
    if isinstance(table, pl.DataFrame):
        return (series.to_physical() if series.dtype.is_temporal() else series).to_list()
    return [None if gap else cell for cell, gap in zip(series.array, series.isna(), strict=True)]


def test_known_cells_pass_through_and_draws_fit_the_dtype(table):
    model, before = Density(2, 8).fit(table), exact_cells(table)
    drawn = model.sample(500, 0, as_frame=True)
    filled = [model.impute(table, method, random_state=0) for method in ("mean", "sample")]
    assert before.count(None) == N // 5
    assert exact_cells(table) == before
    for result in [drawn, *filled]:
        assert (type(result), dtype_of(result)) == (type(table), dtype_of(table))
        assert None not in exact_cells(result)
        assert np.isfinite(model.score_samples(result)).all()
    for result in filled:
        pairs = zip(before, exact_cells(result), strict=True)
        assert all(old is None or (type(old), old) == (type(new), new) for old, new in pairs)


def test_nan_comes_out_as_the_missing_value(table):
    schema = Schema.describe(table, None, "test").settled()
    values = np.array(schema.matrix(table), float)
    gaps = [cell is None for cell in exact_cells(table)]
    for rows, expected in ((values, gaps), (values * np.nan, [True] * N)):
        frame = to_frame(schema.columns, rows, schema.backend)
        assert dtype_of(frame) == dtype_of(table)
        assert [cell is None for cell in exact_cells(frame)] == expected
        assert_array_equal(pd.isna(to_array(schema.columns, rows.copy())[:, 0]), expected)
    assert exact_cells(fill(schema.columns, table, np.isnan(values), values)) == exact_cells(table)


def test_an_empty_column_of_any_dtype_holds_nothing(table):
    schema = Schema.describe(table, None, "test", np.arange(N) % 5 == 4).settled()
    assert schema.columns[0].kind == "nothing"
    values = schema.matrix(table)
    assert np.isnan(values[:, 0]).all()
    frame = to_frame(schema.columns, values, schema.backend)
    assert dtype_of(frame) == dtype_of(table)
    assert exact_cells(frame) == [None] * N


def test_numpy_integers_and_booleans_become_nullable_for_a_missing_cell():
    schema = Schema.describe(pd.DataFrame({"n": [1, 2], "b": [True, False]}), None, "test")
    frame = to_frame(schema.columns, np.array([[1, 1], [np.nan, np.nan]]), "pandas")
    assert frame.equals(pd.DataFrame({"n": [1, None], "b": [True, None]}).convert_dtypes())


def test_parquet_read_with_arrow_dtypes(rng, tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical(choice(*WORDS, None)(rng)), "x": rng.random(N)})
    frame.to_parquet(tmp_path / "rows.parquet")
    arrow = pd.read_parquet(tmp_path / "rows.parquet", dtype_backend="pyarrow")
    model = Density(2).fit(arrow)
    assert_array_equal(model.score_samples(arrow), Density(2).fit(frame).score_samples(frame))
    assert list(model.impute(arrow).dtypes) == list(arrow.dtypes)


@pytest.mark.parametrize("dtypes", [(pl.Int128, pl.Int128), (pl.UInt64, pl.Int64)])
def test_polars_integers_that_numpy_cannot_mix(rng, dtypes):
    X = rng.poisson(5, (N, 2))
    frame = pl.DataFrame(X, schema=dict(zip("ab", dtypes, strict=True)))
    assert_array_equal(
        Density(2).fit(frame).score_samples(frame), Density(2).fit(X).score_samples(X)
    )


@pytest.mark.parametrize(
    "frame", [lambda d: pd.DataFrame(d, dtype="Int64"), pl.DataFrame, pa.table]
)
def test_long_integer_labels_beside_gaps_stay_apart(frame):
    keys = [2**60 + 1, 2**60 + 2]
    model = Density(1, categorical_features=["v"]).fit(frame({"v": [*keys, None] * 5}))
    assert list(model.categories_[0]) == keys
    assert set(np.asarray(model.sample(50, 0, as_frame=True)["v"]).tolist()) == set(keys)


@pytest.mark.parametrize(
    "table",
    [
        pa.table({"v": pa.array(["a", "a", None]).dictionary_encode(null_encoding="encode")}),
        pl.DataFrame({"v": pl.Series(["a", "a", None], dtype=pl.Object)}),
    ],
)
def test_rare_layouts_of_labels(table):
    filled = Density(1).fit(table).impute(table)
    assert dtype_of(filled) == dtype_of(table)
    assert list(map(str, filled["v"])) == ["a"] * 3


def test_xarray(rng):
    X = np.where(rng.random((N, 2)) < 0.1, np.nan, rng.random((N, 2)))
    array = xr.DataArray(X, dims=["row", "band"], coords={"band": ["r", "g"]}, attrs={"unit": "m"})
    model, expected = Density(2).fit(array), Density(2).fit(X)
    assert_array_equal(model.score_samples(array), expected.score_samples(X))
    assert model.impute(array).identical(array.copy(data=expected.impute(X)))
    assert np.isfinite(model.partial_fit(array).score(array))


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_floats_that_are_all_whole_are_filled_whole(rng, container):
    X = np.column_stack([rng.choice([1, 2, np.nan], 200), rng.choice([0.5, 2, np.nan], 200)])
    filled = np.asarray(DensityImputer().fit_transform(container(X)))
    assert set(filled[:, 0]) == {1, 2}
    assert not set(filled[:, 1]) <= {0.5, 1, 2}


def test_a_label_that_the_dtype_lacks_is_added():
    model = Density(1).fit(pd.DataFrame({"v": ["ant"] * 9 + ["bee"]}))
    for frame in (
        pd.DataFrame({"v": pd.Categorical(["bee", None])}),
        pl.DataFrame({"v": ["bee", None]}, schema={"v": pl.Enum(["bee"])}),
        pa.table({"v": pa.array(["bee", None]).dictionary_encode()}),
    ):
        assert_allclose(model._values(model.impute(frame)), [[1], [0]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_names_on_one_side_only_give_scikit_learns_warning(rng, frame):
    X = rng.random((N, 2))
    named = frame({"a": X[:, 0], "b": X[:, 1]})
    with_names, without = Density(1).fit(named), Density(1).fit(X)
    with pytest.warns(UserWarning, match="X does not have valid feature names, but LowRank"):
        with_names.score_samples(X)
    with pytest.warns(UserWarning, match="X has feature names, but LowRank"):
        without.impute(named)
    with warnings.catch_warnings(action="error"):
        with_names.partial_fit(named).cdf([0.5, 0.5])
        without.score_samples(pd.DataFrame(X))
        Density(1).fit(pd.DataFrame(X)).score_samples(X)
