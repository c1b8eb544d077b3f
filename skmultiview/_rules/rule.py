"""What every rule offers, and a table's rules taken together."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import ClassVar

import numpy as np

from .._utils.typing import Array

#: The log-odds against chance that a rule needs. A wide table offers about e**11 candidates of
#: a kind, so that even there one in a thousand tables gets a false rule.
MIN_EVIDENCE = 18.0


class Rule(ABC):
    """A statement about each row. Its ``str`` is for users."""

    #: Whether the sources leave the target no freedom.
    determines: ClassVar[bool] = False
    target: int  #: The column that `enforce` changes.

    @property
    @abstractmethod
    def sources(self) -> tuple[int, ...]:
        """The other columns that the rule reads."""

    @abstractmethod
    def broken(self, values: Array) -> Array:
        """Return a mask of the rows that contradict the rule."""

    def unverified(self, values: Array) -> Array:
        """Return a mask of the rows that break the rule, or of which it cannot tell."""
        return self.broken(values)

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:  # noqa: B027
        """Mend the rows in place where that is possible, and leave the ``fixed`` cells alone."""

    def n_trials(self, values: Array) -> int:
        """Count the training rows that could have refuted the rule."""
        return len(values)


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules in an order in which each one's sources are settled before it."""

    enforced: tuple[Rule, ...] = ()
    checked: tuple[Rule, ...] = ()  #: Those that cannot be enforced without undoing another.

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.enforced + self.checked

    def enforcing(self, rule: Rule) -> "RuleSet | None":
        """Add a rule to those enforced. Return None if it would compete with them."""
        if rule.determines and any(r.determines and r.target == rule.target for r in self.enforced):
            return None
        rules, inputs = (*self.enforced, rule), dict[int, set[int]]()
        for each in rules:
            inputs.setdefault(each.target, set()).update(each.sources)
        try:
            rank = {j: i for i, j in enumerate(TopologicalSorter(inputs).static_order())}
        except CycleError:
            return None
        return RuleSet(tuple(sorted(rules, key=lambda r: rank[r.target])), self.checked)

    def checking(self, rule: Rule) -> "RuleSet":
        return RuleSet(self.enforced, (*self.checked, rule))

    def broken(self, values: Array) -> Array:
        """Return which rows break which of `rules`, with shape (n_rows, n_rules)."""
        masks = [rule.broken(values) for rule in self.rules]
        return np.array(masks, bool).reshape(len(masks), len(values)).T

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:
        """Mend the rows in place. Some may stay beyond repair, which `verified` tells."""
        settled = np.array(fixed, order="F")
        for rule in self.enforced:
            rule.enforce(values, settled if rule.determines else fixed, rng)
            settled[:, rule.target] |= rule.determines
        # A formula whose target is fixed has changed an operand, which earlier rules may read.
        if any(rule.determines and fixed[:, rule.target].any() for rule in self.enforced):
            for rule in self.enforced:
                rule.enforce(values, fixed, rng)

    def verified(self, values: Array, fixed: Array) -> Array:
        """Return a mask of the rows known to keep the rules, as far as their fixed cells allow."""
        kept = np.ones(len(values), bool)
        for rule in self.rules:
            rows = np.flatnonzero(rule.unverified(values))
            given = fixed[rows][:, list(rule.sources)].all(axis=1)
            excused = given & (fixed[rows, rule.target] | ~rule.broken(values[rows]))
            kept[rows[~excused]] = False
        return kept
