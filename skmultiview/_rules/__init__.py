"""Rules that hold in a table's rows: how they are found, checked and enforced."""

from .formulas import Formula
from .orderings import Ordering
from .rule import RuleSet
from .search import find_rules
from .terms import Domain, Term, calendar_terms

__all__ = [
    "Domain",
    "Formula",
    "Ordering",
    "RuleSet",
    "Term",
    "calendar_terms",
    "find_rules",
]
