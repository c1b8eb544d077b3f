"""The search for formulas: sparse regressions of each column, as it is and in logarithms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._utils.typing import Array
from .formulas import Formula
from .terms import Domain

_SEARCHED_ROWS = 400
_MAX_OPERANDS = 16
#: What an operand must gain, which few of many unrelated columns do.
_CHI_SQUARED = 12
#: A regression is worth rounding into a formula if it leaves this share of the variance at most.
_UNEXPLAINED = 0.02
#: A loose formula's tolerance, over the target's deviation. More would pass noise as rounding.
_LOOSEST = 0.1


def formulas(values: Array, domains: Sequence[Domain]) -> Iterator[Formula]:
    """Propose formulas. Of those that say the same, the first is the best to compute."""
    found = []
    for product in (False, True):
        usable = [d.is_quantity and not (product and d.column.kind == "dates") for d in domains]
        cells = np.where(usable, values[:_SEARCHED_ROWS], np.nan)
        if product:
            cells = np.log(np.abs(np.where(cells == 0, np.nan, cells)))
        scores, scales = _standardized(cells)
        selections = ({j, *_select(scores, j)} for j in np.flatnonzero(scales).tolist())
        for related in sorted({tuple(sorted(s)) for s in selections if len(s) > 1}):
            for target in related:
                operands = [j for j in related if j != target]
                slopes = _regress(scores, target, operands)[0]
                coefficients = tuple(slopes * scales[target] / scales[operands])
                rough = Formula(domains, target, tuple(operands), coefficients, product=product)
                if formula := _rounded(rough, values):
                    # A coarse target says little of its operands, and a small difference of
                    # large draws would be mostly their noise.
                    coarseness = domains[target].step / np.nanstd(values[:, target])
                    coarseness *= 1 + (min(coefficients) < 0)  # Sums read better.
                    rank = formula.loose, len(related), coarseness, np.abs(slopes).max()
                    found.append((rank, formula))
    for _, formula in sorted(found, key=lambda pair: pair[0]):
        yield formula


def _standardized(cells: Array) -> tuple[Array, Array]:
    known = np.maximum((~np.isnan(cells)).sum(axis=0), 1)
    centered = cells - np.nansum(cells, axis=0) / known
    scales = np.nansum(np.abs(centered), axis=0) / known
    scales *= np.fmax.reduce(cells) > np.fmin.reduce(cells)
    return centered / np.where(scales > 0, scales, np.nan), scales


def _regress(scores: Array, target: int, operands: list[int]) -> tuple[Array, Array, float]:
    """Return least squares' slopes and residuals, and the share of variance that is left."""
    block = scores[:, [*operands, target]]
    rows, residuals = ~np.isnan(block).any(axis=1), np.full(len(scores), np.nan)
    if rows.sum() < 2 * len(operands) + 8:
        return np.zeros(len(operands)), residuals, np.inf
    block = block[rows] - block[rows].mean(axis=0)
    slopes = np.linalg.lstsq(block[:, :-1], block[:, -1])[0]
    residuals[rows] = block[:, -1] - block[:, :-1] @ slopes
    left = np.mean(residuals[rows] ** 2) + 1e-26
    return slopes, residuals, float(left / (np.mean(block[:, -1] ** 2) + 1e-26))


def _select(scores: Array, target: int) -> list[int]:
    """Return the few columns that all but determine the target, by matching pursuit."""
    known, filled = (~np.isnan(scores)).astype(float), np.nan_to_num(scores)
    squares = filled**2
    operands: list[int] = []
    _, residuals, left = _regress(scores, target, operands)
    while len(operands) < _MAX_OPERANDS and 1e-22 < left < np.inf:
        rows, errors = ~np.isnan(residuals), np.nan_to_num(residuals)
        basis = np.linalg.qr(np.column_stack([rows, filled[:, operands] * rows[:, None]]))[0]
        whole = rows @ squares
        new = np.maximum(whole - np.square(basis.T @ filled).sum(axis=0), 1e-14 * whole)
        fits = (errors @ filled) ** 2 / (errors**2 @ known + 1e-300)
        fits[[target, *operands]] = 0
        # Only its new part shows the use of a near copy of an operand, but gaps inflate that part.
        best_few = {j for size in (whole, new) for j in np.argsort(-fits / (size + 1e-300))[:2]}
        trials = [
            (*_regress(scores, target, [*operands, j])[1:], j)
            for j in sorted(map(int, best_few))
            if fits[j]
        ]
        residuals, now, best = min(trials, key=lambda t: t[1], default=(residuals, left, -1))
        needed = max(_CHI_SQUARED / max(np.sum(~np.isnan(residuals)), 1), 1 / _MAX_OPERANDS)
        if now > np.exp(-needed) * left:
            break
        operands, left = [*operands, best], now
    if left > _UNEXPLAINED:
        return []
    for j in operands[::-1]:  # Drop those that only stood in for a later one, or fit rounding.
        others = [i for i in operands if i != j]
        if _regress(scores, target, others)[2] < 4 * left + 1e-22:
            operands = others
    return sorted(operands)


def _rounded(rough: Formula, values: Array) -> Formula | None:
    """Return the formula with the shortest numbers that holds in every row, if one does."""
    rough = replace(rough, constant=float(rough.product))
    head, slopes = values[:_SEARCHED_ROWS], rough.coefficients
    if rough.product:  # Powers are whole or halves.
        options = [tuple(round(2 * float(c)) / 2 for c in slopes)]
    else:
        options = list(dict.fromkeys(zip(*map(_shortened, slopes), strict=True)))
    for loose in (False, True):
        for coefficients in filter(all, options):
            bare = replace(rough, coefficients=coefficients, loose=loose)
            if not _may_hold(bare, head):
                continue
            for constant in dict.fromkeys([bare.constant, *_shortened(_constant(bare, values)[0])]):
                formula = replace(bare, constant=constant)
                if not (formula.broken(head).any() or formula.broken(values).any()):
                    return formula
    return None


def _may_hold(bare: Formula, values: Array) -> bool:
    constant, possible = _constant(bare, values)
    if not (possible and bare.loose):
        return possible
    formula = replace(bare, constant=constant)
    tolerance = np.nanmedian(formula.tolerance(values, formula.predict(values)))
    return bool(tolerance < _LOOSEST * np.nanstd(values[:, bare.target]))


@np.errstate(all="ignore")
def _constant(bare: Formula, values: Array) -> tuple[float, bool]:
    """Return the middle of the constants that suit all rows, and whether there are any."""
    predicted, target = bare.predict(values), values[:, bare.target]
    own = target / predicted if bare.product else target - predicted
    slack = bare.tolerance(values, target) / (np.abs(predicted) if bare.product else 1)
    if not (rows := np.isfinite(own + slack)).any():
        return 0.0, False
    low, high = (own - slack)[rows].max(), (own + slack)[rows].min()
    return float(low + high) / 2, bool(low <= high)


def _shortened(number: float) -> list[float]:
    return [float(f"{number:.{digits}g}") for digits in (1, 2, 3, 4, 5, 6, 8, 10, 13, 17)]
