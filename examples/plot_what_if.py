"""
What-if analysis
================

One density of the diabetes table answers for any group of patients, even one with few rows of its
own. The answers describe such patients. They are not the effects of a treatment.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from skmultiview import LowRankHistogramDensity

table = load_diabetes(as_frame=True, scaled=False).frame[["age", "bmi", "bp", "target"]]
table = table.rename(columns={"target": "progression"})
model = LowRankHistogramDensity(bounds={"progression": (0, None)}).fit(table)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
levels = np.arange(0, 360, 5)
for event in ["bmi < 25", "25 <= bmi < 30", "bmi >= 30", "bmi >= 30 and bp > 110"]:
    group, rows = model.conditional(event), table.query(event)["progression"]
    print(
        f"{event:>22}: mean {group.mean()['progression']:.0f}, "
        f"P(progression > 200) = {group.probability('progression > 200'):.2f}; "
        f"its {len(rows)} rows give {rows.mean():.0f} and {(rows > 200).mean():.2f}"
    )
    left.plot(levels, 1 - group.cdf({"progression": levels}), label=event)
left.set(xlabel="progression", ylabel="probability of more")
left.legend()

# A dict says the same from code: a value fixes a column, and a slice holds it to a range.
bmi = np.arange(20, 37)
for label, pressure in {"bp up to 90": slice(None, 90), "bp from 105": slice(105, None)}.items():
    risks = [model.probability("progression > 200", given={"bmi": b, "bp": pressure}) for b in bmi]
    right.plot(bmi, risks, "o-", label=label)
right.set(xlabel="bmi", ylabel="P(progression > 200)", ylim=(0, 1))
right.legend()
plt.show()
