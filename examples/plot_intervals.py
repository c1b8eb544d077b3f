"""
Prediction intervals
====================

One fit gives every quantile of the target, given whichever features a row has. The intervals widen
as less is known.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from skmultiview import DensityRegressor

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
train, test, y_train, y_test = train_test_split(X, y, random_state=0)
model = DensityRegressor().fit(train, y_train)

known = {"all features": test, "bmi alone": test[["bmi"]].reindex(columns=X.columns)}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, (name, rows) in zip(axes, known.items(), strict=True):
    low, median, high = model.predict(rows, quantiles=[0.05, 0.5, 0.95]).T
    order, places = median.argsort(), np.arange(len(rows))
    ax.fill_between(places, low[order], high[order], alpha=0.25, label="90% interval")
    ax.plot(places, median[order], label="median")
    ax.scatter(places, y_test.iloc[order], 10, "0.2", label="truth")
    title = f"Given {name}: {y_test.between(low, high).mean():.0%} covered"
    ax.set(title=title, xlabel="held-out rows, by predicted median")
axes[0].set_ylabel("disease progression")
axes[0].legend(loc="upper left")
plt.show()
