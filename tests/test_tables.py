"""Frames, labels, dates and missing values."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import clusters, of_kind
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

SIZES = ["small", "medium", "large"]


@pytest.fixture(scope="module")
def shop():
    rng, n = np.random.default_rng(0), 600
    size = rng.integers(3, size=n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 100, n) + 100 * size, "D")
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(size, 0.3).astype(np.float32),
            "count": pd.array(rng.poisson(3 + size), "UInt8"),
            "paid": rng.random(n) < 0.2 + 0.3 * size,
            "gift": pd.array(rng.random(n) < 0.3, "boolean"),
            "size": pd.Categorical.from_codes(size, SIZES, ordered=True),
            "town": np.array(["Oslo", "Rome", "Lima"])[(size + (rng.random(n) < 0.1)) % 3],
            "shelf": pd.Categorical(rng.choice(["a", "b"], n), ["b", "a", "unused"]),
            "day": day.astype("datetime64[ns]"),
            "stamp": (day + pd.to_timedelta(rng.random(n), "D")).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta(rng.integers(1, 5000, n), "s").astype("timedelta64[ms]"),
        },
        index=np.arange(n)[::-1] // 2,
    )
    for name in frame.columns.drop("paid"):
        frame.loc[rng.random(n) < 0.1, name] = None
    return frame


@pytest.fixture(scope="module", params=["pandas", "polars"])
def frame(request, shop):
    if request.param == "pandas":
        return shop
    return pl.from_pandas(shop).with_columns(
        pl.col("size").cast(pl.String).cast(pl.Enum(SIZES)), pl.col("day").cast(pl.Date)
    )


@pytest.fixture(scope="module")
def model(frame, decomposition):
    return of_kind(decomposition, 2 if decomposition == "tucker" else 6).fit(frame)


def test_samples_come_back_as_the_table_was(frame, model):
    drawn = model.sample(3000, 0, as_frame=True)
    assert type(drawn) is type(frame)
    assert list(drawn.columns) == list(frame.columns) == list(model.feature_names_in_)
    assert list(drawn.dtypes) == list(frame.dtypes)
    assert set(drawn["town"]) == {"Oslo", "Rome", "Lima"}
    assert set(drawn["shelf"]) == {"a", "b"}
    array = model.sample(3000, 0)
    assert array.dtype == object
    assert_allclose(
        np.median(model.score_samples(array) - model.score_samples(drawn)), 0, atol=1e-6
    )
    assert model.sample(0, as_frame=True).shape == (0, 10)


def test_pandas_and_polars_agree(shop, frame):
    expected = Density(3).fit(shop).score_samples(shop)
    assert_allclose(Density(3).fit(frame).score_samples(frame), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["mean", "sample"])
def test_impute_fills_only_the_gaps(frame, model, method):
    before = pickle.loads(pickle.dumps(frame))
    filled = model.impute(frame, method, random_state=0)
    assert frame.equals(before)
    assert type(filled) is type(frame)
    assert list(filled.dtypes) == list(frame.dtypes)
    given, filled = (f.to_pandas() if isinstance(f, pl.DataFrame) else f for f in (frame, filled))
    assert filled.index.equals(given.index)
    assert not filled.isna().any(axis=None)
    for name in given:
        known = given[name].notna().to_numpy()
        assert given[name][known].tolist() == filled[name][known].tolist()


def test_impute_predicts_an_emptied_column(shop):
    model = Density().fit(shop)
    filled = model.impute(shop.assign(town=np.nan, day=None))
    assert list(filled.dtypes) == list(shop.dtypes)
    assert (filled["town"] == shop["town"])[shop["town"].notna()].mean() > 0.8
    assert (filled["day"] - shop["day"]).abs().mean() < pd.Timedelta(days=25)


def test_queries_by_name(frame, model):
    given = model.conditional({"size": "large", "day": dt.date(2024, 9, 1)})
    assert "size" not in given.feature_names_in_
    assert given.probability({"town": "Lima"}, {"town": "Lima"}) > 0.5
    sizes = np.exp(model.marginal("size").score_samples(np.array(SIZES)[:, None]))
    assert_allclose(model.cdf({"size": SIZES}), sizes.cumsum(), atol=1e-5)
    assert_allclose(model.cdf({"size": "large"}), 1, atol=1e-5)
    assert set(model.quantiles(frame, "size", [0.01, 0.99]).ravel()) == set(SIZES)
    days = model.quantiles(frame[[c for c in frame.columns if c != "day"]], "day", [0.1, 0.9])
    assert days.dtype.kind == "M"
    assert (days[:, 0] <= days[:, 1]).all()
    assert (days[:, 0] < days[:, 1]).any()
    assert model.cdf(pd.Series({"count": 3, "price": 2})) == model.cdf({"price": 2, "count": 3})
    assert 0 < model.cdf(frame).max() < 1
    spring = model.probability({"day": -np.inf}, {"day": pd.Timestamp("2024-04-09")})
    assert spring == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize(
    "query",
    [
        lambda m: m.probability({"town": "Lima"}, {"town": "Oslo"}),
        lambda m: m.quantiles(m.sample(2), "town", 0.5),
        lambda m: m.cdf({"size": "huge"}),
        lambda m: m.cdf({"town": 3}),
    ],
)
def test_labels_refuse_what_has_no_meaning(model, query):
    with pytest.raises(ValueError, match=r"Column '(town|size)'"):
        query(model)


def test_renamed_and_unseen_labels(shop):
    table = shop[["price", "town"]]
    renamed = table.assign(town=table["town"].map({"Oslo": "z", "Rome": "a", "Lima": "m"}))
    model = Density().fit(table)
    assert_array_equal(Density().fit(renamed).score_samples(renamed), model.score_samples(table))
    masses = np.exp(model.marginal("town").score_samples([["Oslo"], ["Rome"], ["Lima"], ["Bern"]]))
    assert masses.sum() == pytest.approx(1, abs=1e-6)
    assert 0 < masses[-1] < 0.002


def test_marked_columns_of_an_array(rng):
    X = np.column_stack([rng.choice([3.5, 10, 700], 300), rng.normal(size=300)])
    for marks in ([0], [True, False]):
        model = Density(categorical_features=marks).fit(X)
        assert set(model.sample(2000, 0)[:, 0]) == {3.5, 10, 700} == set(model.categories_[0])
        assert model.impute([[np.nan, 0]])[0, 0] in {3.5, 10, 700}


def test_a_label_with_zero_weight_is_unseen():
    X = [["a"], ["b"], ["a"], ["c"]]
    assert list(Density().fit(X, sample_weight=[1, 1, 1, 0]).categories_[0]) == ["a", "b"]


def test_times_are_days_in_utc(shop):
    stamps = shop["stamp"].dropna().dt.as_unit("ms").to_frame()
    days = ((stamps["stamp"] - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()[
        :, None
    ]
    model, expected = Density().fit(stamps), Density().fit(days).score_samples(days)
    for zone in ("Asia/Tokyo", "America/Lima"):
        moved = stamps["stamp"].dt.tz_convert(zone).to_frame()
        assert_allclose(model.score_samples(moved), expected, atol=1e-5)
        assert_allclose(model.score_samples(moved.astype(object)), expected, atol=1e-5)
    assert model.score_samples(stamps[:1].assign(stamp=pd.NaT)) == 0


def test_python_objects_in_cells(rng):
    rows = [
        [dt.date(2024, 1, 1) + dt.timedelta(int(i)), Decimal(int(i)) / 4]
        for i in rng.integers(99, size=80)
    ]
    day, amount = Density().fit(rows).sample(1, 0)[0]
    assert (type(day), type(amount)) == (dt.date, float)
    assert (
        Density()
        .fit(pl.DataFrame(rows, orient="row"))
        .sample(2, as_frame=True)
        .dtypes[1]
        .is_decimal()
    )


def test_every_spelling_of_missing(rng, decomposition):
    full = clusters(rng, 900, 4)
    gaps = (rng.random(full.shape) < 0.07) | (np.arange(900)[:, None] % 4 == np.arange(4))
    X = np.where(gaps, np.nan, full)
    model = of_kind(decomposition, 3).fit(X)
    assert model.score(full) > of_kind(decomposition, 3).fit(full).score(full) - 0.2 * 900
    assert model.score_samples([[np.nan] * 4]) == 0
    spellings = [
        np.ma.masked_array(full, gaps),
        np.where(gaps, None, full),
        np.where(gaps, pd.NA, full),
    ]
    for other in [*spellings, pd.DataFrame(X).astype("Float64")]:
        refitted = of_kind(decomposition, 3).fit(other)
        assert_array_equal(refitted.score_samples(other), model.score_samples(X))
        assert type(model.impute(other)) is type(other)
        assert_allclose(np.asarray(model.impute(other), float), model.impute(X))


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2,25"],
        [" 2.0", "3.5"],
        ["1", "-2"],
        [1.5, "n/a"],
        ["1.5", "2", "?"],
        ["2024-01-02"],
    ],
)
def test_numbers_held_as_text_are_refused_unless_declared(cells):
    frame = pd.DataFrame({"amount": cells * 5})
    with pytest.raises(ValueError, match="Column 'amount'"):
        Density().fit(frame)
    for model in (
        Density(categorical_features=["amount"]).fit(frame),
        Density().fit(frame.astype("category")),
    ):
        assert set(model.categories_[0]) == set(cells)


def test_postcodes_are_labels():
    assert set(Density().fit([["01234"], ["99501"]] * 5).sample(50, 0)[:, 0]) == {"01234", "99501"}


def test_needs_no_frame_library():
    program = (
        "import sys; sys.modules.update(pandas=None, polars=None, pyarrow=None, dask=None);"
        "from skmultiview import LowRankHistogramDensity as D;"
        "print(D().fit([['a', 1.5], [None, 2.5], ['a', None]]).impute([[None, 2.0]]))"
    )
    assert "'a'" in subprocess.check_output([sys.executable, "-c", program], text=True)
