"""
Marginals, components and the spectrum
======================================

One fit of the iris table, species included, gives every marginal exactly.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from skmultiview import LowRankHistogramDensity, plot

iris = load_iris(as_frame=True)
table = iris.data.assign(species=iris.target_names[iris.target])
model = LowRankHistogramDensity().fit(table)

figure, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
panels = [
    ["petal length (cm)"],
    ["petal length (cm)", "sepal width (cm)"],
    ["petal length (cm)", "species"],
]
for ax, features in zip(axes, panels, strict=True):
    plot.MarginalDisplay.from_estimator(model, features, X=table, ax=ax, legend=ax is axes[0])

# %%
# The pair plot shows them all.
plot.PairDisplay.from_estimator(model, X=table)

# %%
# A small, given rank has components that can be read. Here they are nearly the species.
plot.ComponentsDisplay.from_estimator(LowRankHistogramDensity(3).fit(table))

# %%
# The NL-spectrum says how fast the weights fall and the components sharpen.
plot.SpectrumDisplay.from_estimator(LowRankHistogramDensity(16).fit(iris.data))
plt.show()
