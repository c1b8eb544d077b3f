"""Training and held-out parts of a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._model import normalized
from .._utils.typing import Array

#: Enough held-out rows to tell settings apart. Small samples get nearer with several folds.
_HELD_OUT = 2500
_MAX_FOLDS = 4


class HeldOut(NamedTuple):
    """What a search left out, and how it scored there."""

    shares: Array  #: Shape (rows, folds): how much of each row's weight each fold holds out.
    scores: Array  #: The log-probability of each held-out row, fold after fold.


def deal(weights: Array, divisible: Array, rng: np.random.Generator) -> Array:
    """Return `HeldOut.shares`. A tiny sample gets one fold that holds nothing out.

    Copies of a row stay together. Separate observations of one row are dealt out singly.
    """
    total = float(weights.sum())
    if total < 8 or (len(weights) < 8 and not divisible.any()):
        return np.zeros((len(weights), 1))
    share = min(1 / 8 if total > 1000 else 1 / 5, 2 * _HELD_OUT / total)
    n_folds = min(2 ** int(np.ceil(np.log2(max(_HELD_OUT / (share * total), 1)))), _MAX_FOLDS)
    shares = [*[share] * n_folds, 1 - share * n_folds]
    dealt = np.zeros((len(weights), n_folds + 1))
    whole = rng.permutation(np.flatnonzero(~divisible))
    dealt[whole, np.searchsorted(np.cumsum(shares), (np.arange(len(whole)) + 0.5) / len(whole))] = 1
    repeats = np.ceil(weights[divisible]).astype(int)
    dealt[divisible] = normalized(rng.multinomial(repeats, shares), axis=1)
    return dealt[:, :-1]


def divide(weights: Array, shares: Array, *columns: Array) -> list[list[tuple[Array, ...]]]:
    """Return each fold's training part and held-out part, as ``(*columns, weights)``."""

    def part(share: Array) -> tuple[Array, ...]:
        return tuple(array[share > 0] for array in (*columns, (weights * share).astype(np.float32)))

    return [[part(1 - share), part(share)] for share in shares.T]


def pool(scores: Sequence[Array], n_folds: int) -> Array:
    """Average the densities of each fold's members, of which member i has fold ``i % n_folds``."""
    by_fold = [scores[fold::n_folds] for fold in range(n_folds)]
    return np.concatenate([np.logaddexp.reduce(part) - np.log(len(part)) for part in by_fold])
