"""One default fit of each raw table, with its ties, labels and gaps.

It reports the worst two-way table of the model's draws. For each of --targets, it also reports the
joint fit's loss over that of LightGBM trained for the column alone, which needs lightgbm.
"""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd
from common import read_tables, show, timed
from scipy.stats import gmean

from skmultiview import LowRankHistogramDensity

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def is_label(column):
    return column.dtype.kind not in "fiuM"


def coarse(column, like):
    """Return codes for the nine commonest labels and the rest, or for tenths; -1 if missing."""
    if is_label(like):
        codes = pd.Index(like.value_counts().index[:9].tolist()).get_indexer(column.tolist()) + 1
    else:
        cuts = like.dropna().quantile(np.arange(1, 10) / 10, interpolation="lower").unique()
        codes = np.searchsorted(np.asarray(cuts), column.to_numpy())
    return np.where(column.isna(), -1, codes)


def worst_pair(train, test, drawn):
    """Return the largest total variation from the test rows, beyond the training rows' own."""
    names = train.columns[train.isna().mean() < 0.05]
    codes = [{name: coarse(t[name], test[name]) for name in names} for t in (test, train, drawn)]

    def excess(a, b):
        cells = [(10 * c[a] + c[b])[(c[a] >= 0) & (c[b] >= 0)] for c in codes]
        truth, own, ours = (np.bincount(c, minlength=100) / len(c) for c in cells)
        return (np.abs(ours - truth).sum() - np.abs(own - truth).sum()) / 2

    return max(excess(*pair) for pair in combinations(names, 2))


def loss(truth, prediction):
    """Return the log-loss of a frame of label probabilities, or the pinball loss of quantiles."""
    if is_label(truth):
        chances = prediction.reindex(columns=truth.unique(), fill_value=0)
        own = chances.to_numpy()[np.arange(len(truth)), chances.columns.get_indexer(truth)]
        return -np.log(np.maximum(own, 1e-4)).mean()
    errors = truth.to_numpy(float)[:, None] - prediction
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def from_density(model, rows, target):
    if not is_label(rows[target]):
        return model.quantiles(rows, target, LEVELS)
    labels = model.categories_[rows.columns.get_loc(target)]
    return pd.DataFrame(np.asarray(model.label_probabilities(rows, target)), columns=labels)


def from_boosting(train, rows, target):
    """Train for this target, and for each quantile, stopping early on a tenth of the rows."""
    import lightgbm

    train = train.dropna(subset=target)
    X = pd.concat([train, rows]).drop(columns=target)
    X = X.apply(lambda c: c.astype("category") if is_label(c) else pd.to_numeric(c))
    X.columns, y, cut = [f"x{j}" for j in range(X.shape[1])], train[target], len(train) * 9 // 10
    settings = {"n_estimators": 1000, "learning_rate": 0.07, "verbose": -1}
    settings["min_child_samples"] = min(20, len(train) // 30)

    def fitted(model):
        known = (y[cut:].isin(y[:cut]) | (not is_label(y))).to_numpy()
        held = [(X[cut : len(train)][known], y[cut:][known])]
        stop = [lightgbm.early_stopping(30, verbose=False)]
        return model.fit(X[:cut], y[:cut], eval_set=held, callbacks=stop)

    if is_label(y):
        model = fitted(lightgbm.LGBMClassifier(reg_lambda=1, **settings))
        return pd.DataFrame(model.predict_proba(X[len(train) :]), columns=model.classes_)
    models = (lightgbm.LGBMRegressor(objective="quantile", alpha=q, **settings) for q in LEVELS)
    return np.sort(np.column_stack([fitted(m).predict(X[len(train) :]) for m in models]), axis=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--targets", nargs="+", default=[], metavar="TABLE=COLUMN")
    parser.add_argument("--tables", nargs="+", help="only the tables of these names")
    parser.add_argument("--decomposition", default="auto")
    options = parser.parse_args()
    fits, losses = [], []
    for name, frame in read_tables(options.folder):
        if name not in (options.tables or [name]):
            continue
        frame = frame.drop_duplicates().sample(frac=1, random_state=0)[:40_000]
        train, test = frame[: len(frame) // 2], frame[len(frame) // 2 :]
        density = LowRankHistogramDensity(decomposition=options.decomposition)
        model, seconds = timed(density.fit, train)
        error = worst_pair(train, test, model.sample(50_000, 0, as_frame=True))
        fits.append({"table": name, "fit, s": seconds, "worst two-way table": error})
        for pair in (pair for pair in options.targets if pair.startswith(f"{name}=")):
            target = pair.partition("=")[2]
            rows = test.dropna(subset=target)[:5000]
            ours, theirs = from_density(model, rows, target), from_boosting(train, rows, target)
            ratio = loss(rows[target], ours) / loss(rows[target], theirs)
            losses.append({"target": pair, "ratio": ratio})
    show(options.decomposition, fits)
    if losses:
        mean = {"target": "geometric mean", "ratio": gmean([row["ratio"] for row in losses])}
        show("Loss over LightGBM's", [*losses, mean])
