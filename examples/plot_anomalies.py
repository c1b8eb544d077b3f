"""
Anomaly detection
=================

Fit the benign tumours of the breast cancer data, and flag what is unlike them.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest
from sklearn.metrics import RocCurveDisplay

from skmultiview import DensityOutlierDetector

X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
train = X[benign == 1].sample(frac=0.5, random_state=0)
test, malignant = X.drop(train.index), 1 - benign.drop(train.index)
detector = DensityOutlierDetector().fit(train)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for model in (detector, IsolationForest(random_state=0).fit(train)):
    RocCurveDisplay.from_predictions(
        malignant, -model.score_samples(test), name=type(model).__name__, ax=left
    )

oddest = test.iloc[[detector.score_samples(test).argmin()]]
shares = detector.feature_shares(oddest)[0]
top = shares.argsort()[-8:]
right.barh(X.columns[top], shares[top])
right.set(title="What makes the oddest row odd", xlabel="share of its surprise")
plt.show()
