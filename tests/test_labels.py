"""Rare, new and very many labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmultiview import DensityClassifier
from skmultiview import LowRankHistogramDensity as Density


@pytest.mark.parametrize("exponent", [1.3, 2, 4])
def test_the_share_of_new_labels_follows_the_rare_ones(rng, exponent):
    train, test = (rng.zipf(exponent, n).astype(str) for n in (3000, 50_000))
    model = Density().fit(pd.DataFrame({"label": train, "x": rng.normal(size=3000)}))
    new = np.exp(model.score_samples(pd.DataFrame({"label": ["new"], "x": [np.nan]})))
    assert new == pytest.approx(1 - np.isin(test, train).mean(), rel=0.3, abs=1e-3)


@pytest.mark.parametrize("label", ["new", "7"])
def test_an_unfamiliar_label_in_a_noise_column_leaves_a_rare_class_rare(rng, label):
    y = np.arange(2000) < 20
    frame = pd.DataFrame({"noise": rng.integers(8 * y, 60).astype(str), "x": rng.normal(size=2000)})
    chances = DensityClassifier().fit(frame, y).predict_proba(frame.assign(noise=label))[:, 1]
    assert 0.002 < chances.mean() < 0.02


def test_thousands_of_labels_that_each_fix_the_class(rng):
    classes, labels = rng.integers(2, size=5000), rng.integers(5000, size=60_000)
    frame = pd.DataFrame({"label": labels.astype(str), "x": rng.normal(size=60_000)})
    model = DensityClassifier().fit(frame[:50_000], classes[labels[:50_000]])
    assert model.score(frame[50_000:], classes[labels[50_000:]]) > 0.99


@pytest.mark.parametrize("decomposition", ["auto", "cp", "tree"])
@pytest.mark.parametrize("dependent", [False, True])
def test_a_rare_label_keeps_its_own_amounts(rng, decomposition, dependent):
    frame = pd.DataFrame(rng.normal(size=(5000, 6))).add_prefix("noise")
    frame["noise0"] += dependent * frame["noise1"]
    frame["label"] = np.where(np.arange(5000) < 5, "rare", rng.choice(["a", "b"], 5000))
    frame["amount"] = rng.normal(np.where(frame["label"] == "rare", 900, 100), 20)
    model = Density(decomposition=decomposition).fit(frame)
    assert model.conditional({"label": "rare"}).probability({"amount": 800}, {"amount": 1000}) > 0.6
    assert model.cdf({"label": "rare"}) == pytest.approx(0.001, rel=0.3)


def test_ordered_labels_join_a_copula(rng):
    grade, size = rng.integers(9, size=3000), rng.normal(size=3000)
    grades = pd.Categorical.from_codes(grade, list("abcdefghi"), ordered=True)
    frame = pd.DataFrame({"grade": grades, "size": size, "price": size + grade / 3})
    frame["price"] += rng.normal(0, 0.3, 3000)
    model = Density().fit(frame)
    assert any(0 in c.features for member in model._model.mixture.members for c in member.copulas)
    rows = frame[:300]
    joint = [model.score_samples(rows.assign(grade=label)) for label in grades.categories]
    totals = np.exp(joint - model.score_samples(rows.assign(grade=None))).sum(axis=0)
    assert_allclose(totals.mean(), 1, atol=0.01)
    assert np.median(np.abs(totals - 1)) < 0.03
    filled = model.impute(rows.assign(grade=None))["grade"].cat.codes
    assert np.mean(np.abs(filled - grade[:300]) <= 1) > 0.85
