"""The one test that a proposed rule must pass: chance and the other rules do not explain it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from .._utils.typing import Array
from .formulas import Formula
from .habits import habits
from .implications import implications
from .lookups import Lookup, lookups
from .orderings import Ordering, orderings
from .regression import formulas
from .rule import MIN_EVIDENCE, Rule, RuleSet
from .terms import Domain

#: The rows that rules are proposed from. All rows then have to keep them.
_SEARCHED_ROWS = 20_000
_SHUFFLED_ROWS = 4000
#: A row may recur this many times as often as independent columns would have it.
_DEPENDENCE = 1000


def find_rules(values: Array, domains: Sequence[Domain]) -> RuleSet:
    """Return the rules that hold in all rows beyond chance, and that do not repeat each other.

    Chance is a table whose columns are shuffled apart, and then mended by the rules so far.
    """
    rng = np.random.default_rng(0)
    rows = _observations(values, rng)
    shuffled = rng.permuted(np.resize(rows, (_SHUFFLED_ROWS, len(domains))), axis=0)
    fixed, found = np.zeros(shuffled.shape, bool), RuleSet()
    for habit in habits(values, domains):  # Shuffling keeps these, so they have their own test.
        found = found.enforcing(habit) or found
    searches = (formulas, lookups, implications, orderings)
    for rule in chain.from_iterable(search(rows, domains) for search in searches):
        if _evidence(rule, rows, shuffled) < MIN_EVIDENCE:
            continue
        if isinstance(rule, Lookup) and len(values) > len(rows):
            rule = Lookup.of(rule.terms, values)
        if rule.broken(values).any():
            continue
        if not isinstance(rule, Ordering) and (extended := found.enforcing(rule)):
            found = extended
            _downstream(found, rule).enforce(shuffled, fixed, rng)
        elif not isinstance(rule, Formula):  # No draw would keep a formula by luck.
            found = found.checking(rule)
    return found


def _observations(values: Array, rng: np.random.Generator) -> Array:
    """Return rows in random order, without the copies that are too unlikely to be new evidence."""
    rows = values[rng.permutation(len(values))[:_SEARCHED_ROWS]]
    chances, groups = np.ones(len(rows)), np.zeros(len(rows), int)
    for cells in rows.T:
        _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        chances *= counts[codes] / len(rows)
        _, first, groups = np.unique(groups * len(counts) + codes, True, True)
    kept = _DEPENDENCE * len(rows) * chances / np.bincount(groups)[groups]
    kept[first] = 1
    return np.asfortranarray(rng.permutation(rows[rng.random(len(rows)) < kept]))


def _evidence(rule: Rule, rows: Array, shuffled: Array) -> float:
    """Return minus the log of the probability that the rows keep the rule by chance."""
    share = rule.broken(shuffled).sum() / (len(shuffled) + 1)
    return float(-rule.n_trials(rows) * np.log1p(-share))


def _downstream(rules: RuleSet, first: Rule) -> RuleSet:
    """Return a rule, and those that enforcing it may upset."""
    changed, affected = {first.target}, []
    for rule in rules.enforced:
        if rule is first or changed.intersection(rule.sources):
            changed.add(rule.target)
            affected.append(rule)
    return RuleSet(tuple(affected))
