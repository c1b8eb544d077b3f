"""Mixed tables, fitted as they are: scores, synthetic rows and prediction intervals."""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd
from common import read_tables, show, timed
from sklearn.model_selection import train_test_split

from skmultiview import LowRankHistogramDensity


def cells(column, like):
    """Return a column's labels, or its tenths of the training column."""
    if not pd.api.types.is_numeric_dtype(like):
        return column.astype(object)
    cuts = np.unique(like.quantile(np.arange(1, 10) / 10))
    return pd.cut(column, [-np.inf, *cuts, np.inf], labels=False).astype(float)


def pairwise_distance(train, other):
    """Return the total-variation distance between two tables' pairs of columns, on average."""
    a, b = (
        table.apply(lambda column: cells(column, train[column.name])) for table in (train, other)
    )
    distances = []
    for pair in map(list, combinations(train.columns, 2)):
        first, second = (table.value_counts(pair, normalize=True) for table in (a, b))
        distances.append(first.sub(second, fill_value=0).abs().sum() / 2)
    return np.mean(distances)


def measure(frame, decomposition, target):
    train, test = train_test_split(frame, test_size=0.2, random_state=0)
    model, seconds = timed(LowRankHistogramDensity(decomposition=decomposition).fit, train)
    row = {
        "fit, s": seconds,
        "finite scores": np.isfinite(model.score_samples(test)).all(),
        "TV, synthetic": pairwise_distance(train, model.sample(len(test), 0, as_frame=True)),
        "TV, held out": pairwise_distance(train, test),
    }
    if target in frame:
        low, high = model.quantiles(test, target, [0.05, 0.95]).T
        row["90% intervals cover"] = test[target].between(low, high).mean()
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--target", help="the column to predict, in the tables that have it")
    parser.add_argument("--decomposition", default="cp")
    options = parser.parse_args()
    tables = read_tables(options.folder)
    show(
        options.decomposition,
        [
            {"table": name, **measure(frame, options.decomposition, options.target)}
            for name, frame in tables
        ],
    )
