"""Synthetic rows beside those of sequential CART: realism, closeness, copies, use and time.

It needs xgboost, which judges realism, and lightgbm, which is trained on each kind of rows.
"""

import argparse
import resource

import numpy as np
import pandas as pd
from common import read_tables, show, timed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from skmultiview import DensitySynthesizer, LowRankHistogramDensity
from skmultiview._synthesis import closeness


def as_numbers(table, like):
    """Return a matrix with labels as codes, dates as seconds, and NaN for missing cells."""

    def convert(name):
        column = table[name]
        if is_label(like[name]):
            codes = pd.Index(like[name].value_counts().index.tolist()).get_indexer(column.tolist())
            return np.where(codes < 0, np.nan, codes)
        if column.dtype.kind == "M":
            column = (column - like[name].min()).dt.total_seconds()
        return column.to_numpy(float, na_value=np.nan)

    return np.column_stack([convert(name) for name in like])


def is_label(column):
    return column.dtype.kind not in "fiuM"


def sequential_cart(train, rng):
    """Draw each cell from a real row in the same leaf of a tree on the columns before it."""
    X = as_numbers(train, train)
    X = np.where(np.isnan(X), np.nanmin(X, axis=0) - 3 * np.nanstd(X, axis=0) - 1, X)
    drawn, columns = np.empty_like(X), {}
    for j, name in enumerate(train):
        leaves = reached = np.zeros(len(X), int)
        if j:
            labels = is_label(train[name])
            kind = DecisionTreeClassifier if labels else DecisionTreeRegressor
            tree = kind(min_samples_leaf=5, random_state=0)
            tree.fit(X[:, :j], np.floor(X[:, j]) if labels else X[:, j])
            leaves, reached = tree.apply(X[:, :j]), tree.apply(drawn[:, :j])
        sizes = np.bincount(leaves)
        places = np.cumsum(sizes)[reached] - 1 - rng.integers(sizes[reached])
        donors = np.argsort(leaves, kind="stable")[places]
        drawn[:, j], columns[name] = X[donors, j], train[name].array[donors]
    return pd.DataFrame(columns)


def realism(real, synthetic, labelled):
    """Return 2 (1 - AUC) of XGBoost, which is not the synthesizer's own judge."""
    rows = pd.DataFrame(np.vstack([real, synthetic]))
    X = pd.get_dummies(rows, columns=rows.columns[labelled]).to_numpy(float)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    y = np.arange(len(X)) < len(real)
    auc = cross_val_score(XGBClassifier(), X, y, cv=folds, scoring="roc_auc").mean()
    return min(2 * (1 - auc), 1)


def boosting_loss(train, test, target, labelled):
    """Return LightGBM's log-loss on a label, or its absolute error on a number."""
    train, test = (rows[~np.isnan(rows[:, target])] for rows in (train, test))
    (X, y), (X_test, truth) = ((np.delete(r, target, 1), r[:, target]) for r in (train, test))
    labels = np.flatnonzero(np.delete(labelled, target)).tolist()
    kind = LGBMClassifier if labelled[target] else LGBMRegressor
    model = kind(learning_rate=0.06, reg_lambda=1, verbose=-1)
    model.fit(X, y, categorical_feature=labels)
    if not labelled[target]:
        return np.abs(model.predict(X_test) - truth).mean()
    chances = (model.predict_proba(X_test) * (model.classes_ == truth[:, None])).sum(axis=1)
    return -np.log(np.maximum(chances, 1e-4)).mean()


def copies(rows, train):
    seen = set(map(bytes, train + 0.0))
    return sum(bytes(row) in seen for row in rows + 0.0)


def measure(frame, targets):
    frame = frame.drop_duplicates().sample(frac=1, random_state=0)[:40_000]
    half = len(frame) // 2
    train, test = frame[:half], frame[half : 2 * half]
    density_seconds = timed(LowRankHistogramDensity().fit, train)[1]
    ours, seconds = timed(lambda: DensitySynthesizer().fit(train).sample(20_000, 0))
    labelled = np.array([is_label(train[name]) for name in train])
    target = next((j for j, name in enumerate(train) if name in targets), train.shape[1] - 1)
    seen, real = as_numbers(train, train), as_numbers(test, train)
    real_loss = boosting_loss(seen, real, target, labelled)
    row = {"target": train.columns[target], "s": seconds, "over fit": seconds / density_seconds}
    for who, table in (
        ("", ours[:half]),
        ("CART ", sequential_cart(train, np.random.default_rng(0))),
    ):
        rows = as_numbers(table, train)
        row[f"{who}realism"] = realism(real, rows, labelled)
        row[f"{who}closeness"] = closeness(seen, real, rows, labelled)
        row[f"{who}copies"] = copies(rows, seen)
        row[f"{who}loss ratio"] = boosting_loss(rows, real, target, labelled) / real_loss
    return row


def scale(frame):
    """Yield the time of ever larger samples, and the process's peak memory beside their size."""
    synthesizer = DensitySynthesizer().fit(frame[:20_000])
    for n_rows in (10_000, 100_000, 1_000_000):
        table, seconds = timed(synthesizer.sample, n_rows, 0)
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        size = table.memory_usage(deep=True).sum()
        yield {"rows": n_rows, "s": seconds, "peak, MB": peak / 1e6, "table, MB": size / 1e6}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    parser.add_argument(
        "--targets", nargs="+", default=[], help="columns to predict, else the last"
    )
    parser.add_argument("--scale", action="store_true", help="draw up to a million rows instead")
    options = parser.parse_args()
    tables = {
        name: frame for folder in options.folders[::-1] for name, frame in read_tables(folder)
    }
    results = []
    for name in options.only or sorted(tables):
        rows = scale(tables[name]) if options.scale else [measure(tables[name], options.targets)]
        results += [{"table": name, **row} for row in rows]
    show("synthetic rows", results)
