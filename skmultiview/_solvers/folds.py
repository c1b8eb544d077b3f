"""Training and held-out parts of a sample."""

from dataclasses import replace

import numpy as np

from .._tensors import normalized
from .._typing import Array
from .em import CodedRows

#: Enough held-out rows to tell settings apart. Small samples get nearer with several folds.
_HELD_OUT = 2500
_MAX_FOLDS = 4


def no_folds(rows: CodedRows) -> list[tuple[CodedRows, CodedRows]]:
    return [(replace(rows, threads=1), CodedRows(rows.codes[:0], rows.weights[:0]))]


def make_folds(
    rows: CodedRows, divisible: Array, rng: np.random.Generator
) -> list[tuple[CodedRows, CodedRows]]:
    """Return (training, held-out) rows for each fold.

    Copies of a row stay together. Separate observations of one row are dealt out singly.
    """
    total = float(rows.weights.sum())
    if total < 8 or (len(rows.codes) < 8 and not divisible.any()):
        return no_folds(rows)
    share = min(1 / 8 if total > 1000 else 1 / 5, 2 * _HELD_OUT / total)
    n_folds = min(2 ** int(np.ceil(np.log2(max(_HELD_OUT / (share * total), 1)))), _MAX_FOLDS)
    shares = [*[share] * n_folds, 1 - share * n_folds]
    dealt = np.zeros((len(rows.codes), n_folds + 1))
    whole = rng.permutation(np.flatnonzero(~divisible))
    dealt[whole, np.searchsorted(np.cumsum(shares), (np.arange(len(whole)) + 0.5) / len(whole))] = 1
    repeats = np.ceil(rows.weights[divisible]).astype(int)
    dealt[divisible] = normalized(rng.multinomial(repeats, shares), axis=1)

    def part(fractions: Array) -> CodedRows:
        used = fractions > 0
        return CodedRows(rows.codes[used], (rows.weights * fractions)[used].astype(np.float32))

    return [(part(1 - dealt[:, fold]), part(dealt[:, fold])) for fold in range(n_folds)]
