"""Checks of the arguments that several estimators and functions share."""

import hashlib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .typing import Array


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def check_count(value: Any, name: str, least: int = 1) -> int:
    if not is_count(value, least):
        raise ValueError(f"{name} must be an integer of at least {least}. Got {value!r}.")
    return int(value)


def check_positive(value: Any, name: str, *, or_zero: bool = False) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < value < np.inf or (or_zero and value == 0))):
        sign = "non-negative" if or_zero else "positive"
        raise ValueError(f"{name} must be a finite {sign} number. Got {value!r}.")
    return value


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}. Got {value!r}.")
    return value


def check_levels(levels: Any, name: str) -> Array:
    """Return probabilities as a 1-D array."""
    array = np.array(levels, float, ndmin=1)
    if array.ndim != 1 or not ((array >= 0) & (array <= 1)).all():
        raise ValueError(f"{name} must be a number or a list of numbers in [0, 1]. Got {levels!r}.")
    return array


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one finite, non-negative weight a row."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if weights.ndim and weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and non-negative.")
    return np.broadcast_to(weights, n_rows)


def weighted_total(scores: Array, sample_weight: Any) -> float:
    """Return a weighted sum, to which a row of no weight adds nothing even if it scores -inf."""
    weights = check_weights(sample_weight, len(scores))
    return float(np.sum(np.where(weights > 0, scores, 0) * weights))


def check_groups(groups: Any) -> Array | None:
    """Return a number for each row's group."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise ValueError(f"groups must hold one label for each row. Got shape {labels.shape}.")
    try:
        complete, numbers = (labels == labels).all(), np.unique(labels, return_inverse=True)[1]
    except TypeError:
        complete = False
    if not complete:
        raise ValueError("groups must hold labels of one type, and none that is missing.")
    if len(numbers) and not numbers.any():
        raise ValueError("groups holds one group, so none can be held out. Leave it at None.")
    return numbers


def generator(random_state: Any) -> np.random.Generator:
    """Accept what scikit-learn does, and NumPy's generators."""
    if is_count(random_state, 0) or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    if random_state is not None and not isinstance(random_state, np.random.RandomState):
        raise ValueError(
            "random_state must be None, a non-negative integer, or a NumPy generator. "
            f"Got {random_state!r}."
        )
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def generator_for_rows(random_state: Any, values: Array) -> np.random.Generator:
    """Mix the rows into an integer seed, so that calls on different rows draw independently."""
    if not is_count(random_state, 0):
        return generator(random_state)
    # Equal values must have equal bits, which NaN and zero need not.
    canonical = np.where(np.isnan(values), np.nan, np.asarray(values, float) + 0.0)
    digest = hashlib.sha256(canonical.astype("<f8", copy=False).tobytes()).digest()
    return np.random.default_rng([int(random_state), int.from_bytes(digest)])
