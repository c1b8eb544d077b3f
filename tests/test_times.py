"""Times come back on their column's step, and within what the dtype holds."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from skmultiview import LowRankHistogramDensity as Density
from skmultiview._table import Schema, to_frame
from skmultiview.plot import MarginalDisplay


def outputs(times, rng, container=pd.DataFrame):
    """Return a column's samples, mean fills and drawn fills, all in one series."""
    series = pd.Series(times)
    frame = container(
        pd.DataFrame({"t": series.mask(series.index % 4 == 3), "x": rng.random(len(series))})
    )
    model = Density(2).fit(frame)
    results = [
        model.sample(2000, 0, as_frame=True),
        model.impute(frame),
        model.impute(frame, "sample", 0),
    ]
    return pd.concat([r["t"] if container is pd.DataFrame else r["t"].to_pandas() for r in results])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.parametrize("time", [dt.time(0), dt.time(9, 30)])
def test_a_time_of_day_is_kept_across_changes_of_the_clocks(rng, zone, time, container):
    days = pd.date_range(f"2022-01-01 {time}", periods=900, tz=zone)
    assert set(outputs(days[rng.integers(900, size=300)], rng, container).dt.time) == {time}


def test_a_day_whose_midnight_is_skipped_starts_at_one():
    days = pd.date_range("2017-09-01", periods=200)
    frame = pd.DataFrame({"t": days.tz_localize("America/Sao_Paulo", nonexistent="shift_forward")})
    schema = Schema.describe(frame, None, "test")
    for shift in (-0.4, 0, 0.4):
        assert to_frame(schema.columns, schema.matrix(frame) + shift, "pandas").equals(frame)


@pytest.mark.parametrize("step", ["1us", "1ms", "1s", "1min", "15min", "1h"])
@pytest.mark.parametrize("start", [pd.Timestamp("2024-03-30", tz="Europe/Oslo"), pd.Timedelta(0)])
def test_whole_steps_are_kept(rng, step, start):
    times = start + pd.Timedelta(step) * rng.integers(10**5, size=200)
    steps = (outputs(pd.Series(times).dt.as_unit("ns"), rng) - start).to_numpy("m8[ns]")
    assert np.gcd.reduce(steps.astype(np.int64)) == pd.Timedelta(step).value


@pytest.mark.parametrize("frequency", ["W-MON", "MS", "ME", "QS", "YE"])
def test_calendar_steps_are_kept(rng, frequency):
    found = outputs(pd.date_range("1990", periods=60, freq=frequency, tz="Europe/Oslo"), rng)
    assert all(map(pd.tseries.frequencies.to_offset(frequency).is_on_offset, found))
    assert set(found.dt.time) == {dt.time(0)}


def test_a_time_of_day_stays_within_the_day():
    table = pl.DataFrame({"t": [dt.time(0, 5), dt.time(12, 15), dt.time(23, 55)]})
    schema = Schema.describe(table, None, "test")
    assert schema.rows({"t": dt.time(12)}) == 0.5
    assert to_frame(schema.columns, np.array([[-3], [0.51], [3]]), "polars").equals(table)


def test_a_later_batch_refines_the_step():
    days, hours = (pd.DataFrame({"t": pd.date_range("2024", periods=50, freq=f)}) for f in "Dh")
    schema = Schema.describe(days, None, "test").extended(hours, None)
    assert to_frame(schema.columns, schema.matrix(hours) + 0.01, "pandas").equals(hours)


@pytest.mark.parametrize(
    "mark",
    [
        pd.Timestamp("9999-12-31"),
        pd.Timestamp("9999-12-31 23:59:59"),
        pd.Timestamp(dt.datetime.max),
        pd.Timestamp(dt.datetime.min),
        pd.Timestamp.max,
    ],
)
def test_a_mark_for_no_end_comes_back_exactly_and_plots(rng, mark):
    days = pd.Series(pd.date_range("2020", periods=300, unit="ns" if mark.nanosecond else "us"))
    frame = pd.DataFrame({"end": days.mask(rng.random(300) < 0.3, mark), "x": rng.random(300)})
    model = Density(2).fit(frame)
    drawn = model.sample(2000, 0, as_frame=True)["end"]
    assert (drawn == mark).mean() == pytest.approx(0.3, abs=0.07)
    assert set(drawn[drawn != mark].dt.time) == {dt.time(0)}
    for features in (["end"], ["x", "end"]):
        figure = Figure()
        MarginalDisplay.from_estimator(model, features, X=frame, ax=figure.subplots())
        figure.draw_without_rendering()


def test_the_last_date_comes_back_as_a_date():
    days = [dt.date(2020, 1, 1) + dt.timedelta(i) for i in range(70)] + [dt.date.max] * 30
    drawn = Density(1).fit(pl.DataFrame({"end": days})).sample(1000, 0, as_frame=True)
    assert (drawn["end"] == dt.date.max).mean() == pytest.approx(0.3, abs=0.05)


@pytest.fixture
def burst():
    return pd.DataFrame(
        {"t": pd.date_range("2024-05-01 12:00", periods=100, freq="1us", unit="ns")}
    )


def test_microseconds_survive_as_days(burst):
    schema = Schema.describe(burst, None, "test")
    days = schema.matrix(burst)
    assert to_frame(schema.columns, days, "pandas").equals(burst)
    assert_array_equal(schema.matrix(burst.astype("M8[us]")), days)


def test_close_timestamps_stay_distinct(burst):
    model = Density(1).fit(burst)
    assert model.sample(2000, 0, as_frame=True)["t"].nunique() > 40
    assert_allclose(model.bin_edges_[0], 19_844.5, rtol=0, atol=1e-8)
