"""
Synthetic tables
================

A table of hotel stays has identifiers, dates, a total, and cells that are missing for a reason.
The synthesizer finds its rules and keeps them. Synthetic rows carry no formal privacy guarantee.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skmultiview import DensitySynthesizer

rng, n = np.random.default_rng(0), 2000
purpose = rng.choice(["work", "holiday", "wedding"], n, p=[0.55, 0.4, 0.05])
at_work = purpose == "work"
arrival = pd.Series(rng.choice(pd.bdate_range("2023-01-01", "2024-12-31"), n))
nights = 1 + rng.poisson(np.where(at_work, 1, 6))
rate = rng.lognormal(np.where(at_work, 5, 4.5) + 0.8 * (purpose == "wedding"), 0.2).round(2)
stays = pd.DataFrame(
    {
        "booking": [f"B{number}" for number in rng.permutation(n)],
        "purpose": purpose,
        "employer": pd.Series(rng.choice(["Acme", "Globex", "Initech"], n)).where(at_work),
        "arrival": arrival,
        "departure": arrival + pd.to_timedelta(nights, "D"),
        "nights": nights,
        "rate": rate,
        "total": (nights * rate).round(2),
    }
)
real, held_out = stays[:1500], stays[1500:]

synthesizer = DensitySynthesizer().fit(real)
synthetic = synthesizer.sample(len(real), random_state=0)
print(*synthesizer.rules_, "", synthetic.head().to_string(), sep="\n")

# %%
# Weddings are rare. Ask for more of them, and they keep their own rates.
weddings = synthesizer.sample(500, random_state=0, given={"purpose": "wedding"})
tables = {"real": real, "synthetic": synthetic, "rebalanced": pd.concat([real, weddings])}

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharex=True, sharey=True, layout="constrained")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    for label, rows in table.groupby("purpose"):
        ax.scatter(rows["rate"], rows["total"], 5, alpha=0.6, label=label)
    ax.set(title=title, xlabel="rate")
axes[0].set_ylabel("total")
axes[0].legend()
plt.show()

# %%
# Rows that were held out of the fit show how realistic the result is, and whether it copies.
print(pd.Series(synthesizer.evaluate(held_out)).round(2))
