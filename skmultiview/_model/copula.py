"""Gaussian copulas, which correlate a block's numeric features within each hidden state.

A state's histogram F maps a value to its normal score, ``z = ndtri(F(x))``, and the scores are
jointly normal. That multiplies the product of the histograms by ``N(z; mean, covariance) / N(z)``.
Point masses stay outside: F skips them, and a value on one has no score, as if it were missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils import simd
from .._utils.parallel import kernel
from .._utils.simd import LANES, Vector, aligned, inlined, load, store
from .._utils.special import LOG2_E, log2, ndtri
from .._utils.typing import Array
from .leaves import Leaves


@dataclass(frozen=True, eq=False)
class Copula:
    """The law of some features' normal scores in each state of their block."""

    features: Array
    covariances: Array  #: Shape (states, features, features).
    means: Array | None = None  #: Only conditionals have them. Otherwise each score is N(0, 1).

    @cached_property
    def cholesky(self) -> Array:
        return np.linalg.cholesky(self.covariances)

    def marginal(self, kept: Array) -> "Copula":
        """Return the copula of the features that a mask or indices pick."""
        means = None if self.means is None else self.means[..., kept]
        return Copula(self.features[kept], self.covariances[:, kept][:, :, kept], means)

    def conditional(self, known: Array, scores: Array) -> tuple["Copula", Array]:
        """Condition on the (states, known) scores of the features that a mask marks.

        Also return the log of the factor that those scores give each state. Scores with a first
        axis of rows give means and factors with one.
        """
        if not known.any():
            return self, np.zeros(scores.shape[:-1])
        given, rest = self.marginal(known), self.marginal(~known)
        gaps = scores if given.means is None else scores - given.means
        whitening = np.linalg.inv(given.cholesky)
        white = np.einsum("sab,...sb->...sa", whitening, gaps)
        loadings = (whitening @ self.covariances[:, known][:, :, ~known]).mT
        means = np.einsum("sab,...sb->...sa", loadings, white)
        means += 0 if rest.means is None else rest.means
        log_factors = (scores**2 - white**2) / 2 - np.log(given.cholesky.diagonal(0, 1, 2))
        covariances = rest.covariances - loadings @ loadings.mT
        return Copula(rest.features, covariances, means), log_factors.sum(axis=-1)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw a row of normal scores from each of these states."""
        scores = rng.standard_normal((len(states), len(self.features)))
        _correlate(self.cholesky, states, scores)
        return scores if self.means is None else scores + self.means[states]


class ScoreTables(NamedTuple):
    """What turns a position into each state's normal score. They follow the leaves' layout."""

    is_spread: Array  #: For each code, whether it is neither missing nor a point mass.
    outside: Array  #: The share of the spread mass below a cell, or minus that above, if less.
    inverse_shares: Array  #: For each feature and state, 1 over the mass that is spread.

    @classmethod
    def of(cls, leaves: Leaves, features: Array, is_spread: Array) -> "ScoreTables":
        table = leaves.table
        tables = cls(is_spread, aligned(*table.shape), aligned(leaves.n_features, table.shape[1]))
        _fill_score_tables(table, leaves.offsets, leaves.ranks, features, *tables)
        return tables

    def scores(self, leaves: Leaves, feature: int, codes: Array, fractions: Array) -> Array:
        """Return the (n, padded states) normal scores of one feature's positions."""
        scores = aligned(len(codes), simd.padded(leaves.ranks[feature]))
        cells, fractions = leaves.offsets[feature] + codes, np.array(fractions, float)
        _score_cells(leaves.table, *self, feature, cells.astype(int), fractions, scores)
        return scores


class CopulaTables(NamedTuple):
    """Several copulas in flat arrays, with the states along the last axis."""

    features: Array  #: The coupled features, copula after copula.
    starts: Array  #: Where each copula's features start.
    pair_starts: Array  #: Where its rows of ``whitening`` start.
    whitening: Array  #: The lower triangle of each inverse Cholesky factor, row by row.
    means: Array
    log2_determinants: Array  #: Of the whitening.

    @classmethod
    def of(cls, copulas: Sequence[Copula], width: int) -> "CopulaTables":
        sizes = np.array([0, *(len(copula.features) for copula in copulas)])
        starts, pair_starts = np.cumsum(sizes), np.cumsum(sizes * (sizes + 1) // 2)
        whitening, means = aligned(pair_starts[-1], width), aligned(starts[-1], width)
        determinants = aligned(len(copulas), width)
        for i, copula in enumerate(copulas):
            k, m = copula.covariances.shape[:2]
            rows, columns = np.nonzero(np.tri(m))
            own = whitening[pair_starts[i] : pair_starts[i + 1]]
            own[rows == columns] = 1  # For the padding.
            own[:, :k] = np.linalg.inv(copula.cholesky)[:, rows, columns].T
            determinants[i] = np.log2(own[rows == columns]).sum(axis=0)
            if copula.means is not None:
                means[starts[i] : starts[i + 1], :k] = copula.means.T
        features = np.concatenate([np.empty(0, int), *(copula.features for copula in copulas)])
        return cls(features, starts, pair_starts, whitening, means, determinants)


@inlined
def normal_score(outside: Vector, mass: Vector, fraction: float) -> Vector:
    """Return the score at a fraction of a cell, from its nearer tail so as to keep precision."""
    level = simd.absolute(outside) + mass * simd.if_less(outside, 0, 1 - fraction, fraction)
    return ndtri(level) * simd.copysign(1, outside)


@kernel
def _fill_score_tables(
    table: Array,
    offsets: Array,
    ranks: Array,
    features: Array,
    is_spread: Array,
    outside: Array,
    inverse_shares: Array,
) -> None:
    for j in features:
        for s in range(0, ranks[j], LANES):
            below, above = simd.splat(0), simd.splat(1e-30)
            for cell in range(offsets[j] + 1, offsets[j + 1]):
                store(outside, (cell, s), below)
                below += load(table, (cell, s)) * is_spread[cell]
            inverse = 1 / simd.maximum(below, 1e-20)
            store(inverse_shares, (j, s), inverse)
            for cell in range(offsets[j + 1] - 1, offsets[j], -1):
                below = load(outside, (cell, s))
                store(outside, (cell, s), simd.if_less(above, below, 0 - above, below) * inverse)
                above += load(table, (cell, s)) * is_spread[cell]


@kernel
def _score_cells(
    table: Array,
    is_spread: Array,
    outside: Array,
    inverse_shares: Array,
    feature: int,
    cells: Array,
    fractions: Array,
    scores: Array,
) -> None:
    for r, cell in enumerate(cells):
        for s in range(0, scores.shape[1], LANES):
            mass = load(table, (cell, s)) * load(inverse_shares, (feature, s)) * is_spread[cell]
            store(scores, (r, s), normal_score(load(outside, (cell, s)), mass, fractions[r]))


@kernel
def _correlate(cholesky: Array, states: Array, scores: Array) -> None:
    for r in range(len(scores)):
        for a in range(scores.shape[1] - 1, -1, -1):
            total = 0.0
            for b in range(a + 1):
                total += cholesky[states[r], a, b] * scores[r, b]
            scores[r, a] = total


@kernel
def add_log2_factors(
    table: Array,
    offsets: Array,
    is_spread: Array,
    outside: Array,
    inverse_shares: Array,
    features: Array,
    whitening: Array,
    means: Array,
    log2_determinant: Array,
    codes: Array,
    fractions: Array,
    noise: Array,
    exponents: Array,
    scores: Array,
    variances: Array,
    basis: Array,
    unknown: Array,
) -> None:
    """Add the log2 of one copula's factor to ``exponents``, of shape (rows, states).

    ``scores``, of shape (features, rows, states), gets the scores less their means. Given rows of
    ``noise``, an unknown score is drawn from its conditional law with that standard normal noise,
    and ``variances`` gets that law's.

    Unknown scores are integrated out by least squares: modified Gram-Schmidt projects their
    columns of the whitening out of the whitened row. Each vector of ``basis`` is followed by its
    coefficients on those columns.
    """
    m = len(features)
    for r in range(len(codes)):
        n_unknown = 0
        for a in range(m):
            unknown[n_unknown] = a
            n_unknown += not is_spread[offsets[features[a]] + codes[r, features[a]]]
        if n_unknown == m and not len(noise):
            continue
        for a in range(m):
            j = features[a]
            cell, fraction = offsets[j] + codes[r, j], fractions[r, j]
            for s in range(0, len(log2_determinant), LANES):
                score = simd.splat(0)
                if is_spread[cell]:
                    mass = load(table, (cell, s)) * load(inverse_shares, (j, s))
                    score = normal_score(load(outside, (cell, s)), mass, fraction)
                    store(exponents, (r, s), load(exponents, (r, s)) + score * score * (LOG2_E / 2))
                    score -= load(means, (a, s))
                store(scores, (a, r, s), score)
        for s in range(0, len(log2_determinant), LANES):
            log2_factor = load(log2_determinant, (s,))
            pair, residual = 0, simd.splat(0)
            for a in range(m):
                white = simd.splat(0)
                for b in range(a + 1):
                    white += load(whitening, (pair + b, s)) * load(scores, (b, r, s))
                store(basis, (n_unknown, a, 0), white)
                pair, residual = pair + a + 1, residual + white * white
            for i in range(n_unknown + 1 if n_unknown else 0):
                for a in range(m if i < n_unknown else 0):
                    entry = a * (a + 1) // 2 + min(unknown[i], a)
                    store(basis, (i, a, 0), load(whitening, (entry, s)) * (a >= unknown[i]))
                for a in range(n_unknown):
                    store(basis, (i, m + a, 0), a == i)
                for earlier in range(i):
                    product = simd.splat(0)
                    for a in range(m):
                        product += load(basis, (earlier, a, 0)) * load(basis, (i, a, 0))
                    for a in range(m + earlier + 1):
                        part = product * load(basis, (earlier, a, 0))
                        store(basis, (i, a, 0), load(basis, (i, a, 0)) - part)
                residual = simd.splat(0)
                for a in range(m):
                    residual += load(basis, (i, a, 0)) * load(basis, (i, a, 0))
                if i < n_unknown:
                    log2_factor -= log2(residual) / 2
                    inverse_norm = 1 / simd.sqrt(residual)
                    for a in range(m + i + 1):
                        store(basis, (i, a, 0), load(basis, (i, a, 0)) * inverse_norm)
            log2_factor -= residual * (LOG2_E / 2)
            store(exponents, (r, s), load(exponents, (r, s)) + log2_factor)
            for a in range(n_unknown if len(noise) else 0):
                score, variance = load(basis, (n_unknown, m + a, 0)), simd.splat(0)
                for i in range(a, n_unknown):
                    loading = load(basis, (i, m + a, 0))
                    score += loading * noise[r, features[unknown[i]]]
                    variance += loading * loading
                store(scores, (unknown[a], r, s), score)
                store(variances, (unknown[a], r, s), variance)
