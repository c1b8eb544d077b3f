"""
Imputation
==========

Remove a fifth of the wine table's cells, and fill them in again.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import scale

from skmultiview import DensityImputer

X = scale(load_wine().data)
missing = np.random.default_rng(0).random(X.shape) < 0.2
gaps = np.where(missing, np.nan, X)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.5), sharex=True, sharey=True, layout="constrained")
for ax, imputer in zip(axes, [SimpleImputer(), KNNImputer(), DensityImputer()], strict=True):
    filled = imputer.fit_transform(gaps)[missing]
    error = np.sqrt(np.mean((filled - X[missing]) ** 2))
    ax.scatter(X[missing], filled, 6)
    ax.axline((0, 0), slope=1, color="0.5", lw=1)
    ax.set(title=f"{type(imputer).__name__}: RMSE {error:.2f}", xlabel="true value")
axes[0].set_ylabel("filled value")
plt.show()
