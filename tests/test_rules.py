"""Rules are found where they hold, and only there."""

import numpy as np
import pandas as pd
import pytest
from stays import stays

from skmultiview._rules import Domain, find_rules
from skmultiview._table import Schema


def rules_of(table):
    schema = Schema.describe(table, None, "test").settled()
    values = np.array(schema.matrix(table), float)
    return schema, find_rules(values, list(map(Domain.of, schema.columns, values.T)))


def listed(table):
    return set(map(str, rules_of(table)[1].rules))


def test_every_kind_is_found_and_nothing_is_repeated():
    assert listed(stays(1500)) == {
        "weekday(booked) is Mon to Fri",
        "hour(booked) is 9 to 16",
        "weekday(start) is Mon to Fri",
        "booked < start",
        "start <= end",
        "month(start) fixes month",
        "beds fixes city",
        "beds fixes chain",
        "mortgage is missing where home is 'rent' or 'other'",
        "mortgage is never missing where home is 'own'",
        "room = guests * rate",
        "total = room + extras",
    }


def test_rows_are_told_which_rule_they_break():
    schema, rules = rules_of(stays(600))
    new = stays(40, seed=1)
    new.loc[3, "total"] += 0.01
    new.loc[5, "end"] = new.loc[5, "start"] - pd.Timedelta(days=1)
    new.loc[7, ["home", "mortgage"]] = "rent", 1000.0
    new.loc[9, ["beds", "total"]] = 7, np.nan  # A new key and a gap contradict nothing.
    found = {(row, str(rules.rules[i])) for row, i in np.argwhere(rules.broken(schema.matrix(new)))}
    assert found == {
        (3, "total = room + extras"),
        (5, "start <= end"),
        (7, "mortgage is missing where home is 'rent' or 'other'"),
    }


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda t: t.a + t.b + t.c + t.d, "y = a + b + c + d"),
        (lambda t: (1.8 * t.a + 32).round(1), "y = 1.8 * a + 32"),
        (lambda t: 100 * t.a / t.b, "y = 100 * a / b"),
        (lambda t: (t.a / t.b**2).round(7), "y = a / b**2"),
        (lambda t: (t.a * t.b).round(2).mask(t.c > 70), "y = a * b"),
        (lambda t: (t.a * t.b).astype("f4"), "y = a * b"),
    ],
)
def test_formulas(rng, compute, expected):
    table = pd.DataFrame(rng.uniform(10, 90, (300, 4)).round(2), columns=list("abcd"))
    assert expected in listed(table.assign(y=compute(table)))


def test_a_formula_that_one_row_breaks_is_no_rule(rng):
    table = pd.DataFrame(rng.integers(-500, 500, (2000, 2)), columns=["a", "b"]).eval("y = a + b")
    assert listed(table) == {"y = a + b"}
    table.loc[1999, "y"] += 2
    assert not listed(table)


def test_two_columns_fix_a_third_despite_a_rare_second_value(rng):
    origin, dest = rng.integers(6, size=(2, 2000))
    distance = rng.integers(1, 9, (6, 6))[origin, dest] * 100
    distance[:3] += 1
    table = pd.DataFrame({"origin": origin, "dest": dest, "distance": distance})
    assert "origin and dest fix distance" in listed(table)


def test_a_column_known_for_one_label_is_missing_for_the_others(rng):
    purpose = rng.choice(["work", "holiday"], 300)
    employer = pd.Series(rng.choice(list("abc"), 300)).where(purpose == "work")
    assert listed(pd.DataFrame({"purpose": purpose, "employer": employer})) == {
        "employer is missing where purpose is 'holiday'",
        "employer is never missing where purpose is 'work'",
    }


def test_structural_zeros(rng):
    visits = rng.poisson(1, 500)
    table = pd.DataFrame({"visits": visits, "seconds": rng.gamma(visits * 0.5, 2).round(1)})
    assert "seconds is 0 where visits is 0" in listed(table)


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize("seed", range(4))
def test_fifty_independent_rows_have_no_rules(seed, copies):
    rng = np.random.default_rng(seed)
    makers = [
        lambda: rng.normal(rng.normal(), 1, 50).round(1),
        lambda: rng.poisson(rng.uniform(0.2, 4), 50),
        lambda: rng.choice(list("abcdefgh")[: rng.integers(2, 9)], 50),
        lambda: np.where(rng.random(50) < 0.3, np.nan, rng.lognormal(size=50)),
        lambda: np.datetime64("2020-01-01") + rng.integers(900, size=50),
    ]
    table = pd.DataFrame({f"x{j}": makers[j % 5]() for j in range(30)})
    assert not listed(pd.concat([table] * copies))


def test_rules_are_found_among_many_columns(rng):
    table = pd.DataFrame(rng.normal(size=(300, 200)).round(3)).add_prefix("x")
    table["x150"] = table.x7 - table.x90
    table["x20"] = rng.integers(12, size=300)
    table["x199"] = table.x20 % 5
    assert listed(table) == {"x7 = x90 + x150", "x20 fixes x199"}
