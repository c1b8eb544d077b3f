"""How often a column's labels occur, in bounded memory."""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from .._utils.typing import Array
from .cells import RawColumn, is_missing

#: The most labels that a column keeps. Any others count as unseen.
MAX_LABELS = 50_000
#: Fewer labels than this are often all distinct by chance.
_MIN_IDENTIFIERS = 20
#: An identifier has at least this many labels for each cell, which leaves room for copied rows.
_DISTINCT_SHARE = 0.75
#: The share of an identifier's cells that one placeholder, such as "unknown", may fill.
_PLACEHOLDER_SHARE = 0.3
#: Cells for each label, past which what began as an identifier has proved to be a category.
_CATEGORY_REPEATS = 4
#: The sketch has 2**10 registers, for a standard error of 3%.
_REGISTER_BITS = 10


@dataclass(frozen=True, eq=False)
class Tally:
    """The labels of some rows. Those of two parts add up."""

    counts: dict[Hashable, int] = field(default_factory=dict)  #: Each label's rows, in index order.
    #: The log of each label's total weight, which as a plain sum could overflow.
    log_weights: Array = field(default_factory=lambda: np.empty(0))
    n_cells: int = 0  #: The cells that are not blank, whether or not their labels were kept.
    #: A HyperLogLog sketch, which counts distinct labels and holds none of them.
    sketch: Array = field(default_factory=lambda: np.zeros(2**_REGISTER_BITS, np.uint8))
    complete: bool = True  #: Whether every label was kept.

    @classmethod
    def of(cls, raw: RawColumn, weights: Array) -> "Tally":
        cells, codes = raw.factorize()
        rows = np.bincount(codes, minlength=len(cells))
        kept = (rows > 0) & ~np.fromiter(map(is_missing, cells), bool, len(cells))
        if not kept.any():
            return cls()
        totals = np.bincount(codes, weights / weights.max(), len(cells))[kept]
        log_weights = np.log(np.maximum(totals, np.finfo(float).tiny)) + np.log(weights.max())
        counts = dict(zip(compress(cells, kept), rows[kept].tolist(), strict=True))
        n_cells = int(rows[kept].sum()) - counts.get("", 0)
        return cls(counts, log_weights, n_cells, _sketch(list(counts)))

    @classmethod
    def unobserved(cls, labels: Sequence[Hashable]) -> "Tally":
        return cls(dict.fromkeys(labels, 0), np.full(len(labels), -np.inf))

    def __add__(self, other: "Tally") -> "Tally":
        """Add more rows. Labels keep their indices, and new ones follow."""
        if not other.counts and other.complete:
            return self
        counts = self.counts | {k: self.counts.get(k, 0) + n for k, n in other.counts.items()}
        indices = {label: index for index, label in enumerate(counts)}
        theirs = [indices[label] for label in other.counts]
        log_weights = np.full(len(counts), -np.inf)
        log_weights[: len(self.counts)] = self.log_weights
        log_weights[theirs] = np.logaddexp(log_weights[theirs], other.log_weights)
        sketch = np.maximum(self.sketch, other.sketch)
        complete = self.complete and other.complete
        return Tally(counts, log_weights, self.n_cells + other.n_cells, sketch, complete)

    def heaviest(self, limit: int, fixed: int = 0) -> "Tally":
        """Keep the first ``fixed`` labels in place, and then the heaviest, up to a limit."""
        labels = list(self.counts)
        # Rounding, and ties that go by name, keep the order of the rows out of it.
        shortfall = np.round(self.log_weights.max(initial=-np.inf) - self.log_weights, 9).tolist()
        rest = sorted(range(fixed, len(labels)), key=lambda i: (shortfall[i], str(labels[i])))
        kept = [*range(fixed), *rest][:limit]
        return replace(
            self,
            counts={labels[i]: self.counts[labels[i]] for i in kept},
            log_weights=self.log_weights[kept],
            complete=self.complete and len(kept) == len(labels),
        )

    def without_labels(self) -> "Tally":
        return Tally(n_cells=self.n_cells, sketch=self.sketch, complete=False)

    @property
    def nearly_all_distinct(self) -> bool:
        commonest = max((n for label, n in self.counts.items() if label != ""), default=0)
        n_cells = self.n_cells - min(commonest, _PLACEHOLDER_SHARE * self.n_cells)
        return self._n_distinct >= max(_MIN_IDENTIFIERS, _DISTINCT_SHARE * n_cells)

    @property
    def often_repeated(self) -> bool:
        return self.n_cells > _CATEGORY_REPEATS * self._n_distinct

    @property
    def _n_distinct(self) -> float:
        if self.complete:
            return len(self.counts)
        size, n_empty = len(self.sketch), np.count_nonzero(self.sketch == 0)
        estimate = 0.72 * size**2 / np.sum(0.5**self.sketch)
        # The estimate is biased for few labels, where the empty registers say more.
        return float(
            size * np.log(size / n_empty) if n_empty and estimate < 2.5 * size else estimate
        )


#: Shared by all columns without labels, so that they cost a pickle nothing.
NO_LABELS = Tally()


def _sketch(labels: list[Hashable]) -> Array:
    checksums = (zlib.crc32(str(label).encode(errors="replace")) for label in labels)
    # A checksum is linear in the text, and a multiplicative hash breaks that pattern.
    bits = np.fromiter(checksums, np.uint64, len(labels)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    registers, rest = np.divmod(bits, np.uint64(2 ** (64 - _REGISTER_BITS)))
    leading_zeros = 64 - _REGISTER_BITS - np.frexp(rest.astype(float))[1]
    sketch = np.zeros(2**_REGISTER_BITS, np.uint8)
    np.maximum.at(sketch, registers.astype(np.intp), (leading_zeros + 1).astype(np.uint8))
    return sketch
