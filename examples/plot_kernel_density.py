"""
Beside KernelDensity
====================

With the same arguments, both classes give the same density. Without a bandwidth, the low-rank
histogram chooses its own smoothing.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KernelDensity

from skmultiview import LowRankHistogramDensity

rng = np.random.default_rng(0)
X = np.append(rng.normal(0, 1, 30), rng.normal(5, 1, 70))[:, None]
line = np.linspace(-4, 9, 600)[:, None]

figure, axes = plt.subplots(1, 3, figsize=(11, 3), sharey=True, layout="constrained")
for ax, kernel in zip(axes, ["gaussian", "tophat", "epanechnikov"], strict=True):
    for kind, style in [(KernelDensity, {"lw": 5, "color": "0.8"}), (LowRankHistogramDensity, {})]:
        model = kind(kernel=kernel, bandwidth=0.5).fit(X)
        ax.plot(line, np.exp(model.score_samples(line)), label=kind.__name__, **style)
    ax.set_title(kernel)
axes[0].legend(loc="upper left")

# %%
# Two arcs of points on a map, under the haversine metric. ``KernelDensity``'s scores are for each
# unit of the sphere's area, and ours for each unit of the map's, hence the cosine.
angles, second = rng.uniform(0, 2.4, 600), rng.random(600) < 0.4
arcs = np.c_[8 * np.sin(angles), 12 * np.cos(angles)] * np.where(second, -1, 1)[:, None]
places = np.radians(arcs + np.where(second[:, None], [41, 20], [38, 8]) + rng.normal(size=(600, 2)))
latitudes, longitudes = np.meshgrid(np.linspace(28, 51, 80), np.linspace(-6, 34, 80))
mesh = np.radians(np.c_[latitudes.ravel(), longitudes.ravel()])
models = {
    "KernelDensity": KernelDensity(bandwidth=0.015, metric="haversine"),
    "the same arguments": LowRankHistogramDensity(bandwidth=0.015, metric="haversine"),
    "no arguments": LowRankHistogramDensity(),
}

figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
for ax, (title, model) in zip(axes, models.items(), strict=True):
    density = np.exp(model.fit(places).score_samples(mesh))
    if title != "KernelDensity":
        density /= np.cos(mesh[:, 0])
    levels = np.linspace(3, 48, 6)
    ax.contourf(longitudes, latitudes, density.reshape(80, 80), levels, cmap="Blues", extend="max")
    ax.set(title=title, xlabel="longitude")
axes[0].set_ylabel("latitude")
plt.show()
