"""The outlier detector, the classifier, the regressor and the imputer beside scikit-learn's own."""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import blobs, continuous_split, read_tables, show, timed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

from skmultiview import DensityClassifier, DensityImputer, DensityOutlierDetector, DensityRegressor

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def outliers(options):
    """Compare ROC AUC. Each table has a column `label`, which is 1 for an anomaly."""
    results = {"trained on half the normal rows": [], "trained and tested on all rows": []}
    for name, frame in read_tables(options.folder):
        y, X = frame.pop("label").to_numpy(), scale(frame)
        clean = (y == 0) & (np.random.default_rng(0).random(len(y)) < 0.5)
        for rows, train, test in zip(results.values(), (clean, ...), (~clean, ...), strict=True):
            scores = {
                "ours": DensityOutlierDetector().fit(X[train]).score_samples(X[test]),
                "IsolationForest": IsolationForest(random_state=0)
                .fit(X[train])
                .score_samples(X[test]),
            }
            factor = LocalOutlierFactor(novelty=True).fit(X[train])
            own = train is test  # A training row must not count as its own neighbour.
            scores["LocalOutlierFactor"] = (
                factor.negative_outlier_factor_ if own else factor.score_samples(X[test])
            )
            rows.append(
                {"table": name, **{k: roc_auc_score(y[test], -s) for k, s in scores.items()}}
            )
    for title, rows in results.items():
        show(
            f"ROC AUC, {title}",
            [*rows, {"table": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}],
        )


def supervised_problems(options):
    """Yield a name, the features and the target for each of --targets. Dates become numbers."""
    tables = dict(read_tables(options.folder))
    for pair in options.targets:
        name, target = pair.split("=")
        frame = tables[name].dropna(subset=target).drop_duplicates()
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), "int64"))
        yield pair, frame.drop(columns=target), frame[target]


def classify(options):
    """Compare log-losses. The Gaussian peers get one-hot labels and standardised numbers."""
    rows = []
    for name, X, y in supervised_problems(options):
        train, test, y_train, y_test = train_test_split(
            X, y.astype(str), test_size=0.2, random_state=0
        )
        encode = make_column_transformer(
            (
                make_pipeline(SimpleImputer(), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(sparse_output=False, handle_unknown="ignore"),
        )
        models = {
            "ours": DensityClassifier(),
            "GaussianNB": make_pipeline(encode, GaussianNB()),
            "QDA": make_pipeline(encode, QuadraticDiscriminantAnalysis(reg_param=0.01)),
            "HistGradientBoosting": HistGradientBoostingClassifier(random_state=0),
        }
        losses = {
            k: log_loss(y_test, m.fit(train, y_train).predict_proba(test))
            for k, m in models.items()
        }
        rows.append({"table": name, **losses})
    show("Test log-loss", rows)


def regress(options):
    """Compare the pinball loss over five quantiles. Boosting gets a fit for each."""
    rows = []
    for name, X, y in supervised_problems(options):
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        boosters = (
            HistGradientBoostingRegressor(
                loss="quantile", quantile=q, max_iter=1000, early_stopping=True, random_state=0
            )
            for q in LEVELS
        )
        quantiles = {
            "ours": DensityRegressor().fit(train, y_train).predict(test, LEVELS).T,
            "HistGradientBoosting": [b.fit(train, y_train).predict(test) for b in boosters],
        }
        losses = {
            k: np.mean(
                [mean_pinball_loss(y_test, p, alpha=q) for p, q in zip(v, LEVELS, strict=True)]
            )
            for k, v in quantiles.items()
        }
        rows.append({"table": name, **losses})
    show("Test pinball loss", rows)


def intervals(options):
    """Count the test rows within their 90% intervals, ends included, for each training size."""
    rows = []
    for name, X, y in supervised_problems(options):
        rows.append({"table": name})
        for n in options.sizes:
            train, test, y_train, y_test = train_test_split(
                X, y, train_size=n, test_size=min(2000, len(X) - n), random_state=n
            )
            low, high = DensityRegressor().fit(train, y_train).predict(test, [0.05, 0.95]).T
            rows[-1][n] = y_test.between(low, high).mean()
    show("Coverage", [*rows, {"table": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}])


def with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)


def impute(options):
    """Remove a fifth of the cells of each standardised table, and compare the fills."""
    imputers = {
        "ours": DensityImputer(),
        "KNNImputer": KNNImputer(),
        "IterativeImputer": IterativeImputer(),
    }
    rows = []
    for name, frame in read_tables(options.folder):
        X = continuous_split(frame)[0][: options.rows]
        gaps = with_gaps(X)
        errors = {k: (m.fit_transform(gaps) - X)[np.isnan(gaps)] for k, m in imputers.items()}
        rows.append({"table": name, **{k: np.sqrt(np.mean(e**2)) for k, e in errors.items()}})
    show("RMSE of the filled cells", rows)
    gaps = with_gaps(blobs(50_000, 10))
    seconds = {k: timed(imputers[k].fit_transform, gaps)[1] for k in ("ours", "KNNImputer")}
    show(
        "fit_transform of 50,000 x 10, s",
        [seconds | {"ratio": seconds["KNNImputer"] / seconds["ours"]}],
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (outliers, classify, regress, intervals, impute)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder")
    parser.add_argument(
        "--targets", nargs="+", default=[], metavar="TABLE=COLUMN", help="the columns to predict"
    )
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=int,
        default=[200, 500, 2000],
        help="for intervals: training rows",
    )
    parser.add_argument(
        "--rows", type=int, default=10_000, help="for impute: the most rows of a table"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    jobs[arguments.job](arguments)
