"""How synthetic rows compare with real rows that the model has not seen."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from .._utils.typing import Array

FOLDS = 3
#: Labels are numbered by frequency. Those past this many count as one.
_MAX_LABELS = 100
#: These rows of each kind give closeness a standard error of 0.01.
_COMPARED_ROWS = 2000


def realism(real: Array, synthetic: Array, labelled: Array) -> float:
    """Return ``2 * (1 - AUC)`` of boosted trees that tell the two apart, which is at most 1."""
    X = np.vstack([real, synthetic])
    X[:, labelled] = np.minimum(X[:, labelled], _MAX_LABELS)
    # The trees cannot bin a column of which a fold has no value.
    used = (~np.isnan(X)).sum(axis=0) > 0
    X = np.where(np.isnan(X) & ~labelled, np.fmin.reduce(X) - 1, X)[:, used]
    X[:, labelled[used]] = np.nan_to_num(X[:, labelled[used]], nan=_MAX_LABELS + 1)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, categorical_features=labelled[used], early_stopping=False, random_state=0
    )
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    is_real = np.arange(len(X)) < len(real)
    with threadpool_limits(1, "openmp"):  # On busy cores, its threads spin for each small node.
        auc = cross_val_score(trees, X, is_real, cv=folds, scoring="roc_auc", error_score="raise")
    return min(float(2 * (1 - auc.mean())), 1.0)


def closeness(training: Array, real: Array, synthetic: Array, labelled: Array) -> float:
    """Return how often a synthetic row lies nearer the training rows than a real one does."""
    real = real[:_COMPARED_ROWS]
    rows, parts = np.vstack([training, real, synthetic[:_COMPARED_ROWS]]), []
    for cells, has_labels in zip(rows.T, labelled, strict=True):
        seen = cells[: len(training)][~np.isnan(cells[: len(training)])]
        if has_labels:
            parts.append(cells[:, None] == np.unique(seen)[:_MAX_LABELS])
        elif len(seen):
            parts.append(np.nan_to_num((cells[:, None] - seen.mean()) / (seen.std() or 1)))
    seen, new = np.split(np.hstack(parts, dtype=float), [len(training)])
    distances = pairwise_distances_argmin_min(new, seen)[1].round(6)  # Copies must tie at zero.
    return float(roc_auc_score(np.arange(len(new)) < len(real), distances))
