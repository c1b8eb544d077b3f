"""Synthetic tables pass the checks that a reviewer would make."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from stays import stays

from skmultiview import DensitySynthesizer
from skmultiview import LowRankHistogramDensity as Density
from skmultiview._synthesis import closeness, realism
from skmultiview._synthesis.boosting import BoostedRatio


def quick(**parameters):
    return DensitySynthesizer(Density(3), **parameters)


@pytest.fixture(scope="module")
def real():
    return stays(1500)


@pytest.fixture(scope="module")
def model(real):
    return DensitySynthesizer().fit(real)


@pytest.fixture(scope="module")
def rows(model):
    return model.sample(3000, 0)


def assert_keeps_the_rules(rows, real):
    assert (rows.start <= rows.end).all()
    assert (rows.start.dt.day_of_week < 5).all()
    assert (rows.booked.dt.hour.between(9, 16) & (rows.booked.dt.day_of_week < 5)).all()
    assert (rows.month == rows.start.dt.month_name()).all()
    assert (rows.mortgage.notna() == (rows.home == "own")).all()
    assert len(rows.merge(real[["city", "chain", "beds"]].drop_duplicates())) == len(rows)
    assert_allclose(rows.room, rows.guests * rows.rate)
    assert_allclose(rows.total, rows.room + rows.extras)


@parametrize_with_checks([quick()])
def test_common_checks(estimator, check):
    check(estimator)


def test_column_names_check():
    check_dataframe_column_names_consistency("DensitySynthesizer", quick())


def test_dtypes_steps_and_limits_are_kept(rows, real):
    assert rows.dtypes.equals(real.dtypes)
    assert rows.total.equals(rows.total.round(2))
    assert rows.start.equals(rows.start.dt.normalize())
    assert rows.extras.min() == 0
    assert set(rows.stars.dropna()) == {1, 2, 3, 4, 5}


def test_rules_are_kept(model, rows, real):
    assert {"total = room + extras", "start <= end"} <= set(model.rules_)
    assert_keeps_the_rules(rows, real)


def test_gaps_ties_and_lengths_of_stay_are_as_common_as_in_training(rows, real):
    def shares(t):
        nights = (t.end - t.start).dt.days
        masks = t.stars.isna(), t.mortgage.isna(), t.extras == 0, nights == 0, nights > 5
        return [mask.mean() for mask in masks]

    assert_allclose(shares(rows), shares(real), atol=0.04)


def test_evaluate(model):
    held_out = stays(600, seed=1)
    held_out.loc[:59, "total"] += 1
    report = model.evaluate(held_out)
    assert report["realism"] > 0.75
    assert report["closeness"] < 0.56
    assert report["copies"] == report["held_out_copies"] == report["broken_rules"] == 0
    assert report["held_out_broken_rules"] == pytest.approx(0.1, abs=0.01)


def test_the_measures_expose_copies_and_lost_dependence(rng):
    training, real = rng.normal(size=(2, 300, 1)) + 0.1 * rng.normal(size=(2, 300, 3))
    labelled = np.zeros(3, bool)
    assert closeness(training, real, training, labelled) == 1
    assert closeness(training, real[:150], real[150:], labelled) == pytest.approx(0.5, abs=0.1)
    assert realism(real, rng.permuted(training, axis=0), labelled) < 0.2


@pytest.mark.parametrize("levels", [3, 12, 40])
def test_copies_are_no_commoner_than_among_real_rows(rng, levels):
    X = rng.binomial(levels, 0.5, (4000, 4))
    seen = set(map(tuple, X[:1000]))
    drawn = quick().fit(X[:1000]).sample(3000, 0)
    ours, real = (np.mean([tuple(row) in seen for row in part]) for part in (drawn, X[1000:]))
    assert ours == pytest.approx(real, abs=0.05)  # The training rows tell the rate to 0.02.


def test_distinct_rows_are_not_copied(rng):
    X = np.unique(rng.binomial(60, 0.5, (1000, 4)), axis=0)
    assert not set(map(tuple, X)) & set(map(tuple, quick().fit(X).sample(2000, 0)))


def test_thinning_restores_what_the_density_lacks(rng):
    X = rng.normal(size=(2000, 2)) @ [[1, 0.6], [0, 0.8]]
    drawn = DensitySynthesizer(Density(1)).fit(X).sample(4000, 0)
    assert np.corrcoef(drawn.T)[0, 1] == pytest.approx(0.6, abs=0.07)


def test_trees_match_a_plain_descent(rng):
    real, drawn = rng.integers(1, [[[9]], [[12]]], (2, 3, 2500)).astype(np.uint8)
    ratio = BoostedRatio.fit(real, drawn, np.array([True, False, False]), 4, 0.5, rng)
    expected = np.zeros(2500)
    for splits, leaves in zip(ratio.splits, ratio.leaves, strict=True):
        nodes = np.zeros(2500, int)
        while nodes[0] < len(splits):
            feature, low, high = splits[nodes].T
            cells = drawn[feature, np.arange(2500)]
            nodes = 2 * nodes + 1 + ((low <= cells) & (cells <= high))
        expected += leaves[nodes - len(splits)]
    assert expected.std() > 0
    assert_allclose(ratio.log_ratio(drawn), expected, atol=1e-5)


def test_identifiers_are_fresh(rows, real, rng):
    assert rows.guest.is_unique
    assert not rows.guest.isin(real.guest).any()
    table = pd.DataFrame(
        {
            "key": np.arange(100, dtype="int16"),
            "name": rng.choice(["Ann", "Bo"], 100),
            "phone": [str(5550000 + i) for i in range(100)],
            "x": rng.normal(size=100),
        }
    )
    fitted = quick(identifiers=["key", "name", "phone"]).fit(table)
    new = fitted.sample(300, 0)
    assert new.dtypes.equals(table.dtypes)
    for name in ("key", "name", "phone"):
        assert new[name].is_unique
        assert not new[name].isin(table[name]).any()
    assert b"Ann" not in pickle.dumps(fitted)
    with pytest.raises(ValueError, match="cannot hold 40000"):
        fitted.sample(40_000)


def test_polars_and_arrays_come_back_as_they_came(real, rng):
    frame = pl.from_pandas(real[:200])
    assert quick().fit(frame).sample(20, 0).schema == frame.schema
    X = np.where(rng.random((200, 2)) < 0.2, np.nan, rng.normal(size=(200, 2)))
    drawn = DensitySynthesizer(Density(2, [8, 9], bounds=(-9, 9))).fit(X).sample(2000, 0)
    assert np.isnan(drawn).mean() == pytest.approx(np.isnan(X).mean(), abs=0.03)


def test_seeds_pickles_and_threads(model, rng):
    assert_frame_equal(pickle.loads(pickle.dumps(model)).sample(50, 1), model.sample(50, 1))
    assert not model.sample(50, 2).equals(model.sample(50, 1))
    assert model.sample(0).shape == (0, model.n_features_in_)
    X = rng.normal(size=(100, 20))
    one, two = (DensitySynthesizer(Density(2, n_jobs=n)).fit(X).sample(5000, 0) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    "event",
    [
        "home == 'other'",
        "total > 400 and city in ['Oslo', 'Rome']",
        "month == 'March' and stars >= 4",
        "mortgage > 90000",
        "total == 200",
        "'2022-03-04' <= end <= '2022-03-08'",
    ],
)
def test_given_an_event(model, real, event):
    new = model.sample(100, 0, given=event)
    assert len(new.query(event)) == 100
    assert_keeps_the_rules(new, real)


def test_a_rare_class_keeps_its_own_distribution(model, real):
    new = model.sample(400, 0, given={"home": "other"})
    assert new.rate.median() == pytest.approx(real.query("home == 'other'").rate.median(), rel=0.15)


def test_given_rows_keep_their_columns(model, real):
    given = stays(60, seed=2)[["mortgage", "guest", "city", "end", "room"]]
    new = model.sample(random_state=0, given=given)
    assert_frame_equal(new[given.columns], given)
    assert_keeps_the_rules(new, real)
    assert model.sample(given={"home": ["own", "rent"]}).mortgage.isna().tolist() == [False, True]


def test_given_values_that_break_a_rule_are_kept_with_a_warning(model):
    with pytest.warns(UserWarning, match="breaks the rule 'weekday"):
        new = model.sample(2, 0, given={"start": "2022-03-05"})
    assert (new.start == "2022-03-05").all()


def test_refusals(model, real):
    with pytest.raises(ValueError, match="given has 2 rows, but n_samples is 3"):
        model.sample(3, given=real[["city"]][:2])
    with pytest.raises(ValueError, match="no label 'Olso'"):
        model.sample(given=pd.DataFrame({"city": ["Olso"]}))
    with pytest.raises(ValueError, match="may contradict"):
        model.sample(given="room > 300 and total < 200")
    with pytest.raises(ValueError, match="identifiers: There is no feature 'gest'"):
        quick(identifiers=["gest"]).fit(real)
    with pytest.raises(ValueError, match="at least 3 held-out rows"):
        model.evaluate(real[:2])
