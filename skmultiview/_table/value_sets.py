"""Sets of one column's values, as unions of intervals with strict or closed ends."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from math import inf
from typing import NamedTuple


class Cut(NamedTuple):
    """The place just before a value, or just after it. Cuts sort as those places do."""

    value: float
    after: bool


_FIRST, _LAST = Cut(-inf, False), Cut(inf, True)


@dataclass(frozen=True)
class ValueSet:
    """The values from the first cut to the second, from the third to the fourth, and so on."""

    cuts: tuple[Cut, ...] = (_FIRST, _LAST)

    @classmethod
    def of(cls, values: Iterable[float]) -> "ValueSet":
        return cls(tuple(Cut(*cut) for cut in product(sorted(set(values)), (False, True))))

    @classmethod
    def above(cls, value: float, *, strict: bool) -> "ValueSet":
        return cls((Cut(value, strict), _LAST))

    @classmethod
    def below(cls, value: float, *, strict: bool) -> "ValueSet":
        return cls((_FIRST, Cut(value, not strict)))

    def __invert__(self) -> "ValueSet":
        return ValueSet((_FIRST, *self.cuts, _LAST))

    def __and__(self, other: "ValueSet") -> "ValueSet":
        pairs = product(self._intervals, other._intervals)
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a, b in pairs)
        return ValueSet(tuple(cut for low, high in overlaps if low < high for cut in (low, high)))

    def __contains__(self, value: float) -> bool:
        return bool((self & ValueSet.of([value])).cuts)

    @property
    def _intervals(self) -> Iterable[tuple[Cut, Cut]]:
        return zip(self.cuts[::2], self.cuts[1::2], strict=True)
