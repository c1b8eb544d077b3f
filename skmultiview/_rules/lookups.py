"""One or two columns that fix another, as a route does its distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .rule import MIN_EVIDENCE, Rule
from .terms import Domain, Term, calendar_terms

#: Real tables have a few keys with a second value, such as a route that was measured anew. They
#: may make up this share of the disagreements that independent columns would show.
_EXCEPTIONS = 0.01
#: The pairs of rows that the keys are screened on, and the keys then tried for each target.
_SCREENED_PAIRS = 1500
_KEYS_A_TARGET = 4


@dataclass(frozen=True, eq=False)
class Lookup(Rule):
    """Each key occurs only with the values that it had in training, which is nearly always one."""

    determines = True

    terms: tuple[Term, ...]  #: The key's, and then the target's.
    target: int
    levels: tuple[Array, ...]  #: Each term's distinct values.
    combinations: Array  #: The sorted codes of those seen together.
    keys: Array  #: The sorted codes of the keys.
    usual: Array  #: Each key's commonest value.
    n_exceptions: int  #: The training rows with another value.

    @classmethod
    def of(cls, terms: tuple[Term, ...], values: Array) -> "Lookup":
        cells = np.array([term(values) for term in terms])
        cells = cells[:, ~np.isnan(cells).any(axis=0)]
        levels = tuple(map(np.unique, cells))
        combinations, counts = np.unique(_codes(cells, levels), return_counts=True)
        order = np.argsort(-counts, kind="stable")
        keys, first = np.unique(combinations[order] // (len(levels[-1]) + 1), return_index=True)
        usual = levels[-1][combinations[order[first]] % (len(levels[-1]) + 1)]
        n_exceptions = int(counts.sum() - counts[order[first]].sum())
        return cls(terms, terms[-1].feature, levels, combinations, keys, usual, n_exceptions)

    def __str__(self) -> str:
        *key, target = map(str, self.terms)
        return f"{' and '.join(key)} {'fix' if len(key) > 1 else 'fixes'} {target}"

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(term.feature for term in self.terms[:-1])

    def broken(self, values: Array) -> Array:
        unseen, keys = self._look_up(values)
        return unseen & (keys < len(self.keys))

    def unverified(self, values: Array) -> Array:
        return self._look_up(values)[0]

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:
        unseen, keys = self._look_up(values)
        rows = unseen & (keys < len(self.keys)) & ~fixed[:, self.target]
        values[rows, self.target] = self.usual[keys[rows]]

    def n_trials(self, values: Array) -> int:
        return len(values) - len(self.keys)  # A key's first row cannot disagree.

    def _look_up(self, values: Array) -> tuple[Array, Array]:
        """Return a mask of the complete rows whose combination is new, and each key's index."""
        cells = np.array([term(values) for term in self.terms])
        codes = _codes(cells, self.levels)
        unseen = _index(codes, self.combinations) == len(self.combinations)
        keys = _index(codes // (len(self.levels[-1]) + 1), self.keys)
        return unseen & ~np.isnan(cells).any(axis=0), keys


def lookups(values: Array, domains: Sequence[Domain]) -> Iterator[Lookup]:
    """Propose lookups, those with the simplest keys first."""
    terms = [Term(j, domain) for j, domain in enumerate(domains)] + calendar_terms(domains)
    cells = np.column_stack([term(values) for term in terms])
    counts = [np.unique(c[~np.isnan(c)], return_counts=True)[1] for c in cells.T]
    sizes = np.array([len(c) for c in counts])
    # How often two rows disagree. Only a column whose values recur can be in a lookup.
    diversity = np.array([1 - np.square(c / max(c.sum(), 1)).sum() for c in counts])
    usable = np.flatnonzero((sizes > 1) & (2 * sizes <= [c.sum() for c in counts]))
    proposals = []
    for *key, target in usable[_screen(cells[:, usable], diversity[usable])].tolist():
        key = sorted(set(key))
        if target < len(domains) and target not in (terms[i].feature for i in key):
            proposals.append((len(key), int(sizes[key].prod()), target, *key))
    tried = np.zeros(len(domains), int)
    single: set[tuple[int, int]] = set()
    for _, _, target, *key in sorted(set(proposals)):
        if tried[target] == _KEYS_A_TARGET or any((i, target) in single for i in key):
            continue
        tried[target] += 1
        rule = Lookup.of(tuple(terms[i] for i in (*key, target)), values)
        repeats = (~np.isnan(cells[:, [*key, target]]).any(axis=1)).sum() - len(rule.keys)
        allowed = _EXCEPTIONS * repeats * diversity[target]
        varies = len(rule.levels[-1]) > 1  # Or the key's being known is all that matters.
        if varies and repeats >= len(rule.keys) and rule.n_exceptions <= allowed:
            single.update([(key[0], target)] if len(key) == 1 else [])
            yield rule


def _screen(cells: Array, diversity: Array) -> Array:
    """Return the (key, key, target) for which rows that share both keys share the target."""
    found = [np.empty((0, 3), int)]
    for first, column in enumerate(cells.T):
        order = np.argsort(column, kind="stable")
        pairs = np.flatnonzero(np.diff(column[order]) == 0)
        pairs = pairs[:: len(pairs) // _SCREENED_PAIRS + 1]
        differences = cells[order[pairs]] - cells[order[pairs + 1]]
        same, different = (differences == 0).astype("f4"), (np.abs(differences) > 0).astype("f4")
        agree, disagree = same.T @ same, same.T @ different
        due = (agree + disagree) * diversity
        surprise = -agree * np.log1p(-diversity)
        second, target = np.nonzero((disagree <= 4 * _EXCEPTIONS * due) & (surprise > MIN_EVIDENCE))
        triples = np.column_stack([np.full(len(second), first), second, target])
        found.append(triples[(target != first) & (target != second)])
    return np.concatenate(found)


def _index(cells: Array, levels: Array) -> Array:
    """Return each cell's position among sorted levels, or their number if it is none of them."""
    positions = np.searchsorted(levels, cells)
    return np.where(np.append(levels, 0)[positions] == cells, positions, len(levels))


def _codes(cells: Array, levels: Sequence[Array]) -> Array:
    indices = tuple(_index(*pair) for pair in zip(cells, levels, strict=True))
    return np.asarray(np.ravel_multi_index(indices, [len(each) + 1 for each in levels]))
