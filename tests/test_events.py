"""Events and the conditionals on them, against draws that pandas filters."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from flights import flights
from helpers import nodes, of_kind
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from skmultiview import LowRankHistogramDensity as Density
from skmultiview._grid.lattice import Lattice
from skmultiview._table.value_sets import ValueSet
from skmultiview.plot import MarginalDisplay

EVENTS = [
    "delay > 30",
    "delay >= 30 & `air time` < 150.5",
    "-5 < delay <= 5 and carrier in ['UA', 'AA']",
    "delay in [0, 1, 7] and carrier != 'UA'",
    "delay not in (0, 1, 7) and 1000 < distance and `air time` <= 200",
    "fee > 0",
    "fee <= 0 and distance > 900",
    "fee < 12.5 and delay > 0 and distance < 1500",
    "size >= 'medium' and distance < 1200",
    "size != 'medium' and carrier not in ['DL']",
    "day >= '2024-03-01' and day < '2024-04-15' and late == True",
]


@pytest.fixture(scope="module", params=["auto", "cp", "tucker", "tree"])
def model(request):
    model = of_kind(request.param, 2).fit(flights(np.random.default_rng(0), 1000))
    assert any(m.copulas for m in model._model.mixture.members) == (request.param == "auto")
    return model


@pytest.fixture(scope="module")
def draws(model):
    return model.sample(100_000, 0, as_frame=True)


def assert_share(probability, hits):
    """Allow for the draws' noise, and for new labels, which are never drawn."""
    noise = np.sqrt(probability * (1 - probability) / len(hits))
    assert abs(hits.mean() - probability) < 4 * noise + 1e-3


@pytest.mark.parametrize("event", EVENTS)
def test_probability_matches_draws(model, draws, event):
    assert_share(model.probability(event), draws.eval(event))
    condition = "distance > 700 and carrier in ['AA', 'DL']"
    assert_share(model.probability(event, given=condition), draws.query(condition).eval(event))


@pytest.mark.parametrize("event", EVENTS[1:9:2])
def test_a_conditional_draws_and_answers_as_filtered_draws_do(model, draws, event):
    conditional, kept = model.conditional(event), draws.query(event)
    own = conditional.sample(5000, 1, as_frame=True)
    assert own.eval(event).all()
    for name in ("delay", "distance", "air time", "fee"):
        assert stats.ks_2samp(own[name], kept[name]).pvalue > 1e-4
        [[cut]] = conditional.quantiles({}, name, 0.7)
        assert_share(conditional.cdf({name: cut})[0], kept[name] <= cut)
        noise = 4 * np.sqrt(0.7 * 0.3 / len(kept))
        assert (kept[name] < cut).mean() - noise < 0.7 < (kept[name] <= cut).mean() + noise
        assert_share(conditional.marginal(name).cdf({name: cut})[0], kept[name] <= cut)
        filled = conditional.impute({})[name]
        assert abs(filled - kept[name].mean()) < 5 * kept[name].sem() + 0.5
    shares = kept["carrier"].value_counts(normalize=True)
    expected = shares.reindex(conditional.categories_[0], fill_value=0)
    assert_allclose(conditional.label_probabilities({}, "carrier")[0], expected, atol=0.03)


def test_scores_follow_bayes_rule_with_and_without_the_held_cells(model, draws):
    event = "distance > 900.3 and `air time` < 220"
    conditional, log_mass = model.conditional(event), np.log(model.probability(event))
    rows = draws[:200]
    expected = np.where(rows.eval(event), model.score_samples(rows) - log_mass, -np.inf)
    assert_allclose(conditional.score_samples(rows), expected, atol=5e-3)
    for known in rows.query(event)[:3][["delay", "fee", "air time"]].to_dict("records"):
        for row in (known, {"delay": known["delay"]}):
            expected = model.score_samples(row) + np.log(model.probability(event, row)) - log_mass
            assert_allclose(conditional.score_samples(row), expected, atol=0.01)
            assert_allclose(conditional.marginal(list(row)).score_samples(row), expected, atol=0.01)


def test_conditionals_chain_and_pickle(model):
    once = model.conditional("distance > 900 and delay > 0 and carrier == 'UA' and fee == 0")
    steps = model.conditional("distance > 600").conditional(
        {"carrier": "UA", "delay": slice(1, None)}
    )
    steps = pickle.loads(pickle.dumps(steps.conditional("fee == 0 and distance > 900")))
    assert list(steps.feature_names_in_) == ["distance", "air time", "delay", "size", "day", "late"]
    rows = once.sample(20, 0, as_frame=True)
    assert_allclose(steps.score_samples(rows), once.score_samples(rows), atol=0.01)
    assert steps.probability("distance <= 900") == 0
    assert steps.probability("delay > 0") == pytest.approx(1, abs=1e-3)


def test_fills_given_a_value_keep_to_the_event(model):
    conditional = model.conditional("distance > 1000 and delay > 5")
    rows = pd.DataFrame({"air time": 150.0, "distance": np.full(1000, np.nan), "delay": np.nan})
    filled = conditional.impute(rows, "sample", 0)
    assert filled.eval("distance > 1000 and delay > 5").all()
    exact = conditional.conditional({"air time": 150.0})
    assert stats.kstest(filled["distance"], lambda x: exact.cdf({"distance": x})).pvalue > 1e-4
    found = conditional.quantiles({"air time": 150.0}, "distance", [0.1, 0.9])[0]
    assert_allclose(exact.cdf({"distance": found}), [0.1, 0.9], atol=3e-3)


@pytest.mark.parametrize("event", ["distance > 50000", "20000 < distance < 30000 and delay > 40"])
def test_rare_events_are_drawn(model, event):
    assert 0 < model.probability(event) < 1e-5
    conditional = model.conditional(event)
    own = conditional.sample(2000, 0, as_frame=True)
    assert own.eval(event).all()
    for name in ("distance", "air time"):
        [[median]] = conditional.quantiles({}, name, 0.5)
        assert (own[name] < median).mean() == pytest.approx(0.5, abs=0.05)


def test_a_conditional_integrates_to_one(curve_model):
    marginal = curve_model.conditional({0: slice(0.3, 9), 1: slice(None, 0.8)}).marginal(0)
    points, weights = nodes(marginal.bin_edges_[0], 4)
    assert np.exp(marginal.score_samples(points[:, None])) @ weights == pytest.approx(1, abs=2e-3)


def test_a_conditional_has_plots_and_a_factorization(model):
    conditional = model.conditional("950.5 < distance < 1200").marginal(["distance", "air time"])
    display = MarginalDisplay.from_estimator(conditional, ax=Figure().subplots())
    centers = display._scales[0].centers
    assert (display.density.any(axis=1) == ((centers > 950.5) & (centers < 1200))).all()
    if conditional.decomposition_ in ("cp", "tucker"):
        bins = conditional.factorization_.to_tensor().sum(axis=1)
        assert_allclose(bins, np.diff(conditional.cdf({0: conditional.bin_edges_[0]})), atol=2e-3)


def test_strict_and_closed_ends(model):
    p = model.probability
    for name, value in [("delay", 3), ("fee", 0), ("`air time`", 150.1), ("size", "'medium'")]:
        less, equal, more = (p(f"{name} {sign} {value}") for sign in ("<", "==", ">"))
        assert equal > 1e-4
        assert less + equal + more == pytest.approx(1, abs=1e-5)
        assert p(f"{name} <= {value}") == pytest.approx(less + equal, abs=1e-5)
        assert p(f"{name} != {value}") == pytest.approx(less + more, abs=1e-5)
    assert p("delay > 30") == p("delay >= 31") == p("delay > 30.5")
    assert p("delay == 0.5") == p("distance == 1000") == p("delay in []") == p("1 < delay < 2") == 0
    assert p("delay > 3", given="delay == 4") == 1 - p("delay > 4", given="delay == 4") == 1


def test_dicts_strings_and_boxes_agree(model):
    text = "carrier in ['UA'] and 0 <= delay <= 9 and day <= '2024-03'"
    event = {"carrier": {"UA"}, "delay": slice(0, 9), "day": slice(None, dt.date(2024, 3, 1))}
    high = {"carrier": "UA", "delay": 9, "day": dt.date(2024, 3, 1)}
    assert model.probability(event) == model.probability(text)
    box = model.probability(low={"delay": 0}, high=high)
    assert model.probability(text) == pytest.approx(box[0], abs=1e-3)
    assert model.probability(event, {"late": True}) == model.probability(text, given="late == True")
    assert "carrier" in model.conditional(given=event).feature_names_in_


def test_times_and_odd_names_as_text(rng):
    table = pd.DataFrame(
        {
            "a`b & c": pd.date_range("2024-01-01", periods=200, freq="h", tz="Asia/Tokyo"),
            "µs": pd.to_timedelta(rng.integers(0, 200, 200), "min"),
        }
    )
    model = Density(1).fit(table)
    start = pd.Timestamp("2024-01-03", tz="Asia/Tokyo")
    event = {"a`b & c": slice(start, None), "µs": slice(None, dt.timedelta(minutes=90))}
    found = model.probability("\n `a``b & c` >= '2024-01-03'\n and µs <= '1h 30min'")
    assert found == model.probability(event) == pytest.approx(0.76 * 0.45, abs=0.08)
    assert 0.3 < Density(1).fit(rng.normal(size=(200, 2))).probability("`1` > 0") < 0.7


@pytest.mark.parametrize(
    ("event", "position", "reason"),
    [
        ("delay > 1 or fee > 1", 10, "'or'"),
        ("delay > 1 and not late", 14, "compares columns"),
        ("`air time` + 1 > 3", 0, "column's name"),
        ("`air time` > distance", 13, "Expected a number"),
        ("carrier == 'é' & delay > print(1)", 25, "Expected a number"),
        ("delay > @limit", 8, "dict"),
        ("delay = 3", 6, "syntax"),
        ("delay >", 7, "syntax"),
        ("", 0, "syntax"),
        ("delay is 3", 0, "comparisons are"),
        ("delay in 3", 9, "list"),
        ("delay < [3]", 8, "one constant"),
        ("fee > 0 and dealy > 3", 12, "no feature 'dealy'"),
        ("carrier in ['ua']", 0, "nearest are 'UA'"),
        ("carrier > 'UA'", 0, "unordered"),
        ("day > 'March'", 0, "form of dates"),
        ("delay > 'a'", 0, "held numbers"),
    ],
)
def test_text_is_refused_with_its_position(model, event, position, reason):
    with pytest.raises(ValueError, match=f"position {position}\\. .*{reason}"):
        model.probability(event)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("delay > 3 and delay < 2", "probability zero"),
        ("delay == 3 and delay == 4", "probability zero"),
        ("carrier not in ['UA', 'AA', 'DL']", "probability zero"),
        ({"delay": slice(0, 9, 2)}, "without a step"),
        ({"delay": {1, None}}, "missing value"),
        (3, "An event is"),
    ],
)
def test_refused_conditions(model, event, message):
    with pytest.raises(ValueError, match=message):
        model.conditional(event)


small = st.integers(0, 5)


@given(members=st.sets(small), low=small, high=small, strict=st.booleans())
def test_value_sets_act_as_sets(members, low, high, strict):
    values = ~ValueSet.of(members) & ValueSet.above(low, strict=strict)
    values &= ValueSet.below(high, strict=not strict)
    for x in np.arange(-1, 7, 0.5):
        inside = low < x <= high if strict else low <= x < high
        assert (x in values) == (inside and x not in members) != (x in ~values)


def test_zero_is_on_a_fine_lattice_with_a_distant_origin():
    assert Lattice(132.0, 1e-9, 9, low=0.0).nearest(np.zeros(1)) == 0
