"""Moments, dependence, the description and the comparison, against draws and known changes."""

import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from flights import flights
from helpers import of_kind
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.metrics import mutual_info_score

from skmultiview import LowRankHistogramDensity as Density

NUMBERS = ["distance", "air time", "delay", "fee", "late"]


def messy(seed, n):
    rng = np.random.default_rng(seed)
    table = flights(rng, n).assign(id=[f"id{i}" for i in range(n)], empty=np.nan)
    return table.assign(delay=table["delay"].mask(np.arange(n) % 10 == 0))


@pytest.fixture(scope="module")
def model():
    return Density().fit(messy(0, 1500))


@pytest.fixture(scope="module")
def fresh():
    return messy(1, 3000)


@pytest.mark.parametrize("event", [{}, "carrier == 'AA' and delay > 0 and distance < 1300"])
def test_moments_match_draws(model, event):
    model = model.conditional(event)
    draws = model.sample(40_000, 1, as_frame=True)
    numbers, mean = draws[NUMBERS].astype(float), model.mean()
    assert (abs(mean[NUMBERS] - numbers.mean()) < 4 * numbers.sem()).all()
    assert abs(mean["day"] - draws["day"].mean()) < pd.Timedelta(days=1)
    assert mean[["size", "id", "empty"]].isna().all()
    assert_allclose(model.describe()["std"][NUMBERS], numbers.std(), rtol=0.04)
    correlation = model.correlation()
    assert_allclose(correlation.loc[NUMBERS, NUMBERS], numbers.corr(), atol=0.025)
    assert correlation["size"].isna().all()


@pytest.mark.parametrize("decomposition", ["cp", "tucker", "tree"])
def test_moments_of_whole_numbers_are_sums_over_them(rng, decomposition):
    X = rng.integers(0, 3, (400, 2)).cumsum(axis=1)
    model = of_kind(decomposition, 3).fit(X)
    support = np.mgrid[-40:40, -40:40].reshape(2, -1).T
    masses = model.probability(support, support)
    covariance = np.cov(support.T, aweights=masses, ddof=0)
    deviations = np.sqrt(covariance.diagonal())
    assert_allclose(model.mean(), masses @ support, atol=1e-3)
    assert_allclose(model.describe()["std"], deviations, atol=2e-3)
    assert_allclose(model.correlation(), covariance / np.outer(deviations, deviations), atol=5e-3)


def test_mutual_information(model):
    found, draws = model.mutual_information(), model.sample(40_000, 1, as_frame=True)
    assert_allclose(found, found.T)
    for pair in (("carrier", "size"), ("late", "size"), ("size", "size")):
        expected = mutual_info_score(*(draws[name] for name in pair))
        assert found.loc[pair] == pytest.approx(expected, abs=0.01)
    assert found.loc["distance", "air time"] == pytest.approx(-np.log(1 - 0.91) / 2, abs=0.15)
    assert found["id"].isna().all()
    independent = Density(1).fit(draws[["distance", "fee"]][:500]).mutual_information()
    assert independent.iloc[0, 1] < 1e-3


def test_describe(model):
    table = model.describe()
    kinds = [
        "labels",
        *["numbers"] * 4,
        "ordered labels",
        "dates",
        "booleans",
        "identifier",
        "empty",
    ]
    assert table["kind"].tolist() == kinds
    assert table["step"][["distance", "air time", "delay", "day"]].tolist() == [0, 0.1, 1, 1]
    assert table["missing"][["fee", "delay", "id", "empty"]].tolist() == [0, 0.1, 0, 1]
    assert table.loc["fee", ["low", "high"]].tolist() == [0, np.inf]
    assert table.loc["carrier", ["labels", "mode"]].tolist() == [3, "UA"]
    assert "distance" in table.loc["air time", "grouped_with"]
    assert table.loc["id", "grouped_with"] == []


def test_missing_shares_follow_weights_and_batches():
    table = pd.DataFrame({"x": [1.0, None, 3, 4] * 9, "label": ["a", "b", None, "a"] * 9})
    weights = np.tile([1, 2, 3, 4], 9) * 1e300
    model = Density(1).fit(table, sample_weight=weights)
    assert_allclose(model.describe()["missing"], [0.2, 0.3])
    model.partial_fit(table.assign(x=np.nan), sample_weight=weights)
    assert_allclose(model.describe()["missing"], [0.6, 0.3])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_results_come_in_the_fitted_library(fresh, convert):
    table = convert(fresh[:200][["carrier", "fee", "day"]].rename(columns={"fee": "column"}))
    model = Density(2).fit(table)
    report = model.compare(table)
    results = model.mean(), model.correlation(), model.describe(), report.columns, report.pairs
    assert all(type(result) is type(table) for result in results)
    assert [result.shape for result in results[:2]] == [(1, 3), (3, 4)]


def test_one_constant_column():
    model = Density().fit(np.full((30, 1), 2.5))
    assert model.mean() == 2.5
    assert np.isnan(model.correlation()).all()
    assert model.compare(np.full((30, 1), 2.5)).flagged == []
    assert model.compare(np.full((30, 1), 7.0)).flagged == [0]


def test_the_notebook_view_shows_scores_and_escapes_text(model):
    html = model._repr_mimebundle_()["text/html"]
    assert f"{model.validation_score_:.3f}, against {model.independence_score_:.3f}" in html
    hostile = Density(1).fit(pd.DataFrame({"<b>": ["<i>", "<i>", "b"]}))
    view = hostile._repr_html_().rpartition("<p>")[2]
    assert "<td>&lt;b&gt;</td>" in view
    assert "<td>&lt;i&gt;</td>" in view
    assert "grouped_with" not in Density()._repr_html_()
    with config_context(display="text"):
        assert not hasattr(model, "_repr_html_")
        assert "text/html" not in model._repr_mimebundle_()


@pytest.mark.parametrize("n", [1, 40, 3000])
def test_fresh_rows_are_not_flagged(model, fresh, n):
    report = model.compare(fresh[1:][:n])
    assert report.flagged == []
    assert not report.pairs["flagged"].any()


def test_chance_is_the_distance_of_the_models_own_rows(rng):
    model = Density(1, 16).fit(rng.normal(size=(20_000, 12)))
    report = model.compare(model.sample(500, 1))
    for table in (report.columns, report.pairs):
        assert table["distance"].mean() == pytest.approx(table["chance"].mean(), rel=0.15)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("distance", lambda x: x + 100),
        ("fee", lambda x: x * np.nan),
        ("air time", lambda x: x.mask(x.index % 5 == 0)),
        ("air time", lambda x: x.sample(frac=1, random_state=0).to_numpy()),
        ("size", lambda x: x.sample(frac=1, random_state=0).array),
        ("carrier", lambda x: x.mask(x.index % 10 == 0, "B6")),
    ],
)
def test_a_changed_column_is_singled_out(model, fresh, name, change):
    report = model.compare(fresh.assign(**{name: change(fresh[name])}))
    assert report.flagged == [name] == [report.columns.index[0]]
    assert all(name in pair for pair in report.pairs.query("flagged").index)


def test_a_shuffle_shows_in_weak_dependence(rng):
    common = rng.random((40_000, 1)) < 0.3
    X = (
        rng.random((40_000, 4)) < np.where(common, [0.9, 0.9, 0.9, 0.06], [0.1, 0.1, 0.1, 0.01])
    ) * 1
    model, rows = Density(2).fit(X[:20_000]), X[20_000:]
    assert model.compare(rows).flagged == []
    rng.shuffle(rows[:, 3])
    report = model.compare(rows)
    assert report.flagged == [3]
    assert (report.pairs["distance"] < report.pairs["limit"]).all()


def test_compare_reports_shares_and_takes_some_columns(model, fresh):
    rows = fresh[["delay", "carrier"]].assign(carrier=fresh["carrier"].mask(fresh.index < 600, "?"))
    table = model.compare(rows).columns
    shares = table[["missing", "missing_in_fit", "new_labels"]]
    assert_allclose(shares.loc[["carrier", "delay"]], [[0, 0, 0.2], [0.1, 0.1, 0]])
    assert len(table) == 2
    with pytest.raises(ValueError, match="at least one row"):
        model.compare(rows[:0])


def test_partial_rows_are_rows_with_missing_cells(model, fresh):
    some = fresh[:20][["late", "air time", "carrier"]]
    whole = some.reindex(columns=fresh.columns)
    records = some.to_dict("records")
    forms = some, pl.from_pandas(some), pa.table(some), records, some.to_dict("list")
    for query in (
        lambda X: model.quantiles(X, "delay", [0.1, 0.9]),
        lambda X: model.label_probabilities(X, "size"),
        model.cdf,
    ):
        for form in forms:
            assert_allclose(query(form), query(whole))
        assert_allclose(query(records[0]), query(whole)[:1])
    assert_allclose(model.score_samples(records), model.score_samples(whole))
    ragged = [{"fee": 0, "id": "new"}, {}, {"carrier": "new"}]
    expected = model.score_samples(pd.DataFrame(ragged).reindex(columns=fresh.columns))
    assert_allclose(model.score_samples(ragged), expected)


def test_partial_rows_are_filled_in_kind(model, fresh):
    some = fresh[:20][["delay", "distance"]]
    expected = model.impute(some.reindex(columns=fresh.columns))
    assert model.impute(some).equals(expected[["delay", "distance"]])
    records = model.impute(some.to_dict("records"))
    assert_allclose(pd.DataFrame(records)[NUMBERS].astype(float), expected[NUMBERS].astype(float))
    assert model.impute(some.iloc[0].to_dict()) == model.impute(some.iloc[0]) == records[0]


def test_label_probabilities_follow_the_scores(model, fresh):
    rows = fresh[:30]
    scores = [model.score_samples(rows.assign(size=label)) for label in model.categories_[5]]
    expected = np.exp(scores - np.logaddexp.reduce(scores)).T
    assert_allclose(model.label_probabilities(rows, "size"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda m: m.quantiles(pd.DataFrame({"dealy": [1]}), "fee", 0.5), "dealy"),
        (lambda m: m.score_samples([{"dealy": 1}]), "no feature 'dealy'"),
        (lambda m: m.score_samples(pd.DataFrame({"delay": [1]})), "feature names should match"),
        (lambda m: m.score_samples([{"delay": 1}, [1]]), "mixes dicts"),
        (lambda m: m.quantiles({"carrier": "ua"}, "fee", 0.5), "nearest are 'UA'"),
        (lambda m: m.quantiles({"delay": slice(1, 2)}, "fee", 0.5), "Only an event"),
        (lambda m: m.cdf({"delay": [1, 2], "fee": [1, 2, 3]}), "differ in length"),
        (lambda m: m.impute({"delay": [1, 2]}), "one row"),
        (lambda m: m.label_probabilities({}, "fee"), "has no labels"),
        (lambda m: m.probability("id == 'id3'"), "identifier"),
        (lambda m: m.probability("empty > 3"), "no values"),
    ],
)
def test_refused_rows(model, query, message):
    with pytest.raises(ValueError, match=message):
        query(model)


def test_the_manuals_page_runs():
    page = Path(__file__).parents[1] / "doc" / "queries.rst"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed
