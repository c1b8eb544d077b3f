"""Columns that are sums, differences, products or ratios of others, up to rounding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .rule import Rule
from .terms import Domain


@dataclass(frozen=True, eq=False)
class Formula(Rule):
    """``target = constant + sum(c * x)``, or for a product ``constant * prod(x ** c)``."""

    determines = True

    domains: Sequence[Domain]
    target: int
    operands: tuple[int, ...]
    coefficients: tuple[float, ...]
    constant: float = 0.0
    product: bool = False
    #: Whether the target was truncated, or computed before the operands were rounded.
    loose: bool = False

    def __str__(self) -> str:
        signs, scaled = (" * ", " / "), "{name}**{size:g}"
        if not self.product:
            signs, scaled = (" + ", " - "), "{size:g} * {name}"
        parts = [
            (c < 0, (scaled if abs(c) != 1 else "{name}").format(name=name, size=abs(c)))
            for name, c in zip(
                (self.domains[j].name for j in self.operands), self.coefficients, strict=True
            )
        ]
        if self.product and (self.constant != 1 or max(self.coefficients) < 0):
            parts.insert(0, (False, f"{self.constant:g}"))
        elif not self.product and self.constant:
            parts.append((self.constant < 0, f"{abs(self.constant):g}"))
        (negative, first), *rest = sorted(parts, key=lambda part: part[0])
        tail = "".join(signs[inverse] + text for inverse, text in rest)
        return f"{self.domains[self.target].name} = {'-' * negative}{first}{tail}"

    @property
    def sources(self) -> tuple[int, ...]:
        return self.operands

    @np.errstate(all="ignore")
    def predict(self, values: Array) -> Array:
        """Return the target's values, and NaN where the formula is undefined."""
        columns = [(values[:, j], c) for j, c in zip(self.operands, self.coefficients, strict=True)]
        if self.product:
            result = self.constant * np.prod([x**c for x, c in columns], axis=0)
        else:
            result = self.constant + np.sum([x * c for x, c in columns], axis=0)
        return np.where(np.isfinite(result), result, np.nan)

    @np.errstate(all="ignore")
    def tolerance(self, values: Array, predicted: Array) -> Array:
        """Return the error that rounding explains, to first order."""
        target = self.domains[self.target]
        total = target.step * (0.999 if self.loose else 0.5) + target.precision * np.abs(predicted)
        for j, coefficient in zip(self.operands, self.coefficients, strict=True):
            domain, size = self.domains[j], np.abs(values[:, j])
            rounding = domain.step / 2 if self.loose and not domain.column.whole else 0
            slope = abs(coefficient) * (np.nan_to_num(abs(predicted) / size) if self.product else 1)
            total = total + slope * (rounding + domain.precision * size)
        # Text files keep about twelve digits. Dates are large only by their origin.
        return total + 1e-11 * np.abs(predicted) * (target.column.kind != "dates")

    def broken(self, values: Array) -> Array:
        predicted = self.predict(values)
        return np.abs(values[:, self.target] - predicted) > self.tolerance(values, predicted)

    def enforce(self, values: Array, fixed: Array, rng: np.random.Generator) -> None:
        """Compute the target or, where that is fixed, the finest operands that are not."""
        pending = ~np.isnan(values[:, self.target] + self.predict(values))
        for j in (self.target, *sorted(self.operands, key=lambda j: self.domains[j].step)):
            rows = np.flatnonzero(pending & ~fixed[:, j])
            solved = self.domains[j].nearest(self._solved_for(j).predict(values[rows]))
            values[rows, j] = np.where(np.isnan(solved), values[rows, j], solved)
            pending &= fixed[:, self.target]
            if not (pending.any() and (pending := pending & self.broken(values)).any()):
                break

    def _solved_for(self, feature: int) -> "Formula":
        if feature == self.target:
            return self
        terms = dict(zip(self.operands, self.coefficients, strict=True)) | {self.target: -1.0}
        scale = -1 / terms.pop(feature)
        constant = np.float64(self.constant) ** scale if self.product else self.constant * scale
        coefficients = tuple(scale * c for c in terms.values())
        return Formula(self.domains, feature, tuple(terms), coefficients, constant, self.product)
