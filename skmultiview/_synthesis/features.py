"""What the trees see of a row: its cells and its calendar, in bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._rules import Domain, Term, calendar_terms
from .._utils.parallel import kernel
from .._utils.typing import Array
from .boosting import N_BINS
from .marginals import count_below


@dataclass(frozen=True, eq=False)
class Features:
    """Each term's bins, which hold about equal numbers of real rows."""

    terms: list[Term]
    edges: list[Array]

    @classmethod
    def of(cls, values: Array, domains: Sequence[Domain]) -> "Features":
        terms = [Term(j, d) for j, d in enumerate(domains) if not d.column.ignored]
        terms += calendar_terms(domains)
        return cls(terms, [_edges(term(values)) for term in terms])

    @property
    def labelled(self) -> Array:
        return np.array([term.domain.column.has_labels for term in self.terms])

    def bins(self, values: Array) -> Array:
        """Return the bins with shape (n_features, n_rows)."""
        pairs = zip(self.terms, self.edges, strict=True)
        return np.array([_bins(np.ascontiguousarray(term(values)), edges) for term, edges in pairs])


def _edges(cells: Array) -> Array:
    """Return the upper ends of bins 1 and up, each of which is a value that occurs."""
    known = np.sort(cells[~np.isnan(cells)])
    distinct = np.unique(known)
    if len(distinct) > N_BINS - 2:
        distinct = np.unique(known[np.linspace(0, len(known) - 1, N_BINS - 2).astype(int)])
    return np.append(distinct, np.inf)


@kernel
def _bins(cells: Array, edges: Array) -> Array:
    bins = np.empty(len(cells), np.uint8)
    for i in range(len(cells)):
        bins[i] = 0 if np.isnan(cells[i]) else 1 + count_below(edges, cells[i])
    return bins
