"""
Prediction intervals
====================

The joint density of the diabetes table gives quantiles of any column, given whatever else is
known.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from skmultiview import LowRankHistogramDensity

table = load_diabetes(as_frame=True, scaled=False).frame
train, test = train_test_split(table, random_state=0)
model = LowRankHistogramDensity(bounds={"target": (0, None)}).fit(train)

low, high = model.quantiles(test, "target", [0.05, 0.95]).T
print(f"90% intervals cover {test['target'].between(low, high).mean():.0%} of held-out rows")

bmi = np.linspace(19, 38, 100)
pair = model.marginal(["bmi", "target"])
low, median, high = pair.quantiles(np.column_stack([bmi, bmi]), "target", [0.05, 0.5, 0.95]).T
figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
ax.fill_between(bmi, low, high, alpha=0.25, label="90% interval, given bmi alone")
ax.plot(bmi, median, label="median")
ax.scatter(test["bmi"], test["target"], 10, "0.2", label="held-out rows")
ax.set(xlabel="bmi", ylabel="disease progression")
ax.legend(loc="upper left")
plt.show()
