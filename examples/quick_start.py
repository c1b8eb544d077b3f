"""
Quick start: beside KernelDensity
=================================

Choose the rank and the bins with ``GridSearchCV`` on scikit-learn's breast cancer measurements,
and compare the result with a bandwidth search and with the untuned estimators.
"""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import scale

from skmultiview import LowRankHistogramDensity, RotatedHistogramDensity

# Only KernelDensity needs the scaling, but scores are comparable only in the same units.
train, test = train_test_split(scale(load_breast_cancer().data[:, :10]), random_state=0)

print("Loading the kernels, which compile on the very first run...")
RotatedHistogramDensity().fit(train[:100]).score(test)

models = {
    "KernelDensity, searched": GridSearchCV(
        KernelDensity(), {"bandwidth": np.geomspace(0.1, 2, 20)}
    ),
    "low rank, searched": GridSearchCV(
        LowRankHistogramDensity(), {"n_components": [4, 16, 64], "n_bins": [8, 32]}, cv=3
    ),
    "low rank, untuned": LowRankHistogramDensity(),
    "rotated, untuned": RotatedHistogramDensity(),
}
print(f"{'':25}{'held-out log-likelihood':>24}{'seconds':>9}")
for name, model in models.items():
    start = time.perf_counter()
    score = model.fit(train).score(test) / len(test)
    print(f"{name:25}{score:24.2f}{time.perf_counter() - start:9.2f}")
print("The search chose", models["low rank, searched"].best_params_)
