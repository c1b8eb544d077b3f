"""The displays draw what the model says, and keep users' text as text."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import of_kind
from numpy.testing import assert_allclose

from skmultiview import LowRankHistogramDensity, plot

PRICE = r"cost $\bad{$"


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            PRICE: rng.exponential(size=300) * (rng.random(300) < 0.6),
            "band": rng.choice([r"$\oops{$", "b"], 300),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=300), "D"),
            "same": 2.5,
        }
    )


def test_pair_plot_of_a_mixed_table(frame, decomposition):
    model = of_kind(decomposition, 2).fit(frame)
    display = plot.PairDisplay.from_estimator(model, X=frame)
    display.figure_.canvas.draw()  # Parsing the names as maths would raise here.
    assert [ax.get_xlabel() for ax in display.axes_[-1]] == list(frame)
    assert r"$\oops{$" in [label.get_text() for label in display.axes_[1, 0].get_yticklabels()]
    assert "Feb" in [label.get_text() for label in display.axes_[-1, 2].get_xticklabels()]


@pytest.mark.parametrize("features", [1, [2, 0]])
def test_regions_are_the_models_own(curve, features):
    model = LowRankHistogramDensity(8).fit(curve)
    display = plot.MarginalDisplay.from_estimator(model, features, masses=[0.5, 0.9])
    assert_allclose(
        np.log(display.levels), model.marginal(features).hdr_level([0.9, 0.5]), atol=0.03
    )


def test_components_are_densities(curve):
    model = LowRankHistogramDensity(5).fit(curve)
    display = plot.ComponentsDisplay.from_estimator(model, n_components=3)
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in display.axes_[1].lines]
    assert_allclose(areas, [1, 1, 1], atol=0.02)
    assert_allclose(display.weights, np.sort(model.factorization_.weights)[:1:-1])


@pytest.mark.parametrize("rank", [1, 12])
def test_spectrum(curve, rank):
    display = plot.SpectrumDisplay.from_estimator(LowRankHistogramDensity(rank).fit(curve))
    display.figure_.canvas.draw()
    assert_allclose(display.axes_[1].lines[0].get_ydata(), display.spectrum.L)


def test_refusals(curve):
    model = LowRankHistogramDensity(2, decomposition="tucker").fit(curve)
    with pytest.raises(ValueError, match="PairDisplay"):
        plot.MarginalDisplay.from_estimator(model, [0, 1, 2])
    with pytest.raises(ValueError, match="decomposition='cp'"):
        plot.ComponentsDisplay.from_estimator(model)


def outlines(display):
    return sum(len(path.to_polygons()) for path in display.ax_.collections[-1].get_paths())


def test_contours_of_clustered_points_have_few_specks(rng):
    towns = rng.normal(size=(150, 2))
    X = towns[rng.integers(150, size=3000)] + 0.02 * rng.normal(size=(3000, 2))
    model = LowRankHistogramDensity(128).fit(X)
    own, clean = (plot.MarginalDisplay.from_estimator(model, blur=b) for b in (0, "auto"))
    assert outlines(clean) < outlines(own) / 5


def test_a_kernel_estimate_is_drawn_as_it_is():
    model = LowRankHistogramDensity(bandwidth=2).fit([[0.0, 0]])
    display = plot.MarginalDisplay.from_estimator(model, masses=[0.5])
    [circle] = display.ax_.collections[-1].get_paths()
    assert_allclose(np.hypot(*circle.vertices.T), 2 * np.sqrt(2 * np.log(2)), rtol=0.01)


@pytest.mark.parametrize("features", [["x", "kind"], ["kind", "x"]])
def test_a_rare_label_gets_a_full_violin(features, rng):
    rare = np.arange(1000) < 30
    table = pd.DataFrame({"x": rng.normal(size=1000) + 6 * rare, "kind": np.where(rare, "r", "c")})
    model = LowRankHistogramDensity(2).fit(table)
    shapes = plot.MarginalDisplay.from_estimator(model, features).ax_.collections
    vertices = np.vstack([path.vertices for shape in shapes for path in shape.get_paths()])
    x, across = vertices[:, np.argsort(features)[::-1]].T
    assert across.max() == pytest.approx(1.42)
    assert x[across.argmax()] == pytest.approx(6, abs=0.7)
