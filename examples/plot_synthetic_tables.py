"""
Synthetic tables
================

Draw new wines with the table's own names and dtypes, at large or for one cultivar. Synthetic
rows carry no privacy guarantee.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from skmultiview import LowRankHistogramDensity

wine = load_wine(as_frame=True)
real = wine.data.astype({"magnesium": int}).assign(cultivar=wine.target_names[wine.target])
model = LowRankHistogramDensity().fit(real)
synthetic = model.sample(len(real), random_state=0, as_frame=True)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharex=True, sharey=True, layout="constrained")
for ax, (title, table) in zip(axes, {"real": real, "synthetic": synthetic}.items(), strict=True):
    for cultivar, rows in table.groupby("cultivar"):
        ax.scatter(rows["flavanoids"], rows["color_intensity"], 12, label=cultivar)
    ax.set(title=title, xlabel="flavanoids")
axes[0].set_ylabel("color_intensity")
axes[0].legend()
plt.show()

# %%
strong = model.conditional({"cultivar": "class_0", "alcohol": 14})
print(strong.sample(3, random_state=0, as_frame=True).iloc[:, :5])
