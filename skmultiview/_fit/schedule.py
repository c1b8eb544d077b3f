"""Proposition 6 of the paper: rank and bins from the sample size."""

from decimal import Decimal, localcontext
from fractions import Fraction
from numbers import Integral

from sklearn.utils import check_scalar

from .._utils.checks import check_positive


def schedule(n: int, alpha: float, beta: float) -> tuple[int, int]:
    """Return the rank and the bin count of Proposition 6.

    They are ``k = floor(n ** (1 / s))`` and ``b = floor(n ** ((alpha + beta) / s))``,
    where ``s = 3 * alpha + beta + 1``. The floors are exact, and 0.1 means one tenth.

    Parameters
    ----------
    n : int
        The sample size.
    alpha : float
        The weights past the first k add up to ``O(k ** -alpha)``. Positive.
    beta : float
        The k-th component's Lipschitz constant is ``O(k ** beta)``. Positive.

    Returns
    -------
    k, b : int
        The rank, and the bins for each feature.

    Examples
    --------
    >>> from skmultiview.theory import schedule
    >>> schedule(1000, 0.5, 0.5)
    (10, 10)
    """
    check_scalar(n, "n", Integral, min_val=1)
    a, b = _as_written(check_positive(alpha, "alpha")), _as_written(check_positive(beta, "beta"))
    total = 3 * a + b + 1
    return _floor_power(int(n), 1 / total), _floor_power(int(n), (a + b) / total)


def _as_written(number: float) -> Fraction:
    """Return the fraction that a float was meant to be: 1/10 for 0.1, and 1/3 for 1 / 3."""
    simple = Fraction(str(number)).limit_denominator(10**6)
    return simple if float(simple) == float(number) else Fraction(str(number))


def _floor_power(n: int, exponent: Fraction) -> int:
    digits = len(str(n))
    with localcontext(prec=2 * digits + 70):
        power = (Decimal(n).ln() * exponent.numerator / exponent.denominator).exp()
        # An exact integer comes out a hair to either side; a near miss is far coarser.
        return int(power + Decimal(10) ** -(digits + 50))
