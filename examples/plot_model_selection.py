"""
Choosing the rank and the bins
==============================

Three criteria on the same grid, for four columns of the diabetes data: the likelihood, the L2
score, and the minimum-distance rule, which aims at L1 error. The paper's plain histograms are
used, so that the bin count matters. The likelihood needs a trace of smoothing to stay finite.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV

from skmultiview import LowRankHistogramDensity, theory

X = load_diabetes(as_frame=True, scaled=False).data[["bmi", "bp", "s1", "s2"]]
grid = {"n_components": [1, 2, 4, 8], "n_bins": [3, 6, 12, 24]}
histogram = LowRankHistogramDensity(binning="uniform", smoothing=0.05, solver="em")
searches = {
    "likelihood": GridSearchCV(histogram, grid, cv=3),
    "L2 score": GridSearchCV(histogram, grid, cv=3, scoring=theory.l2_scorer),
    "minimum distance": theory.MinimumDistanceSearch(histogram, grid, n_draws=2000),
}

figure, axes = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained", sharey=True)
for ax, (name, search) in zip(axes, searches.items(), strict=True):
    ranks = search.fit(X).cv_results_["rank_test_score"].reshape(4, 4)
    image = ax.imshow(ranks, cmap="Blues_r", aspect="auto", origin="lower")
    best = search.best_params_
    ax.set(title=f"{name}: k={best['n_components']}, b={best['n_bins']}", xlabel="rank k")
    ax.set_xticks(range(4), grid["n_components"])
axes[0].set_yticks(range(4), grid["n_bins"])
axes[0].set_ylabel("bins b")
figure.colorbar(image, ax=axes, label="place (1 is best)")
plt.show()
