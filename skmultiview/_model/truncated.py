"""A tree whose coupled features are held to sets.

Masking a coupled feature's leaves would change its scores. So the tree stays whole, and each row
gets one more likelihood for each state: that of its missing features falling in their sets.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._grid import CODE, Positions, Ranges
from .._utils.simd import LANES, padded
from .._utils.typing import Array
from .block_tree import BlockTree
from .copula import Copula
from .leaves import Leaves, draw_columns, normalized
from .predictive import Histograms, Predictive
from .protocol import Posterior
from .rectangles import POINTS, Limits, Region, end_scores, integrate
from .truncated_scores import TruncatedScores

#: A draw of several held scores is chosen from this many proposals, by their weights.
_PROPOSALS = 128
_LEAST_POINTS = 2 * LANES


@dataclass(frozen=True, eq=False)
class Truncated:
    """It answers the queries of a `Tensor`, for the first ``n_features`` of the tree's features.

    Any further features are held ones that a marginal has dropped.
    """

    tree: BlockTree
    allowed: dict[int, Array]  #: For each held feature, whether each cell is in its set.
    n_features: int

    def __reduce__(self) -> tuple[Any, ...]:
        return Truncated, (self.tree, self.allowed, self.n_features)  # Without the caches.

    @property
    def leaves(self) -> Leaves:
        return self.tree.leaves

    @property
    def copulas(self) -> tuple[Copula, ...]:
        return self.tree.copulas

    @property
    def cost(self) -> int:
        return self.tree.cost + POINTS

    def log_prob(self, rows: Positions) -> Array:
        tree, rows = self._with_evidence(self._widened(rows))
        return tree.log_prob(rows)

    def log_mass(self, boxes: Ranges) -> Array:
        last_codes = np.diff(self.leaves.offsets)[self.n_features :] - 1
        boxes = Ranges(self._widened(boxes.low, 1), self._widened(boxes.high, last_codes, 1))
        region = Region(self._cuts, self._by_kind[1], self._reweighted.state_probabilities)
        return self.tree.log_mass(boxes, region)

    def posterior(self, rows: Positions) -> Posterior:
        tree, extended = self._with_evidence(rows := self._widened(rows))
        posterior = tree.posterior(extended)

        def predict(feature: int, chosen: Array | slice) -> Predictive:
            own = rows.take(chosen)
            for copula in self._held_copulas:
                if feature in copula.features and not own.codes[:, self._held(copula)].all():
                    return self._predict(copula, feature, own, posterior.states(feature)[chosen])
            return posterior.predict(feature, chosen)

        return posterior._replace(predict=predict)

    def draw(self, given: Positions, n: int, rng: np.random.Generator, spare: Array) -> Positions:
        given = self._widened(given)
        tree, rows = self._with_evidence(given) if given.codes.any() else (self._reweighted, given)
        states, scores = tree.draw_latents(rows, n, rng)
        for copula in self._held_copulas:
            own = states[:, self._node(copula)]
            for which, law, held in self._laws(copula, given):
                draws = which if len(given.codes) == n else np.arange(n)
                if held:
                    found = self._draw_scores(law, held, own[draws], rng)
                    scores[draws[:, None], law.features] = found
        hidden = np.zeros(self.leaves.n_features - self.n_features, int)
        spare = np.append(np.broadcast_to(spare, self.n_features), hidden)
        drawn = self.tree.draw_positions(states, scores, rng, spare)
        for j in self.allowed:
            own = states[:, self.tree.blocks[j]]
            drawn.codes[:, j], drawn.fractions[:, j] = self._draw_held(j, own, scores[:, j], rng)
        return Positions(*(np.ascontiguousarray(own[:, : self.n_features]) for own in drawn))

    def restrict(self, given: Positions, keep: Sequence[int]) -> Any:
        given = self._widened(given)
        kept = [*keep, *(j for j in self.allowed if j not in keep and not given.codes[0, j])]
        allowed = {i: self.allowed[j] for i, j in enumerate(kept) if j in self.allowed}
        return hold(self.tree.restrict(given, kept), allowed, len(keep))[0]

    def _widened(self, rows: Positions, codes: Array | int = 0, fraction: float = 0) -> Positions:
        """Add the dropped features to rows, as missing unless a position is given."""
        shape = len(rows.codes), self.leaves.n_features - self.n_features
        return Positions(
            np.hstack([rows.codes, np.full(shape, codes, CODE)]),
            np.hstack([rows.fractions, np.full(shape, fraction, float)]),
        )

    def _with_evidence(self, rows: Positions) -> tuple[BlockTree, Positions]:
        """Give each held copula's block a feature with a cell for each row, for its likelihoods."""
        factors = [self._likelihoods(copula, rows) for copula in self._held_copulas]
        if all((own == 1).all() for own in factors):
            return self.tree, rows
        n, added = len(rows.codes), len(factors)
        tree = replace(
            self.tree,
            leaves=Leaves.stack([*self.leaves.factors(), *factors]),
            blocks=np.append(self.tree.blocks, list(map(self._node, self._held_copulas))),
            is_spread=np.pad(self.tree.is_spread, (0, added * (n + 1))),
        )
        codes = np.arange(1, n + 1, dtype=CODE)[:, None].repeat(added, axis=1)
        fractions = np.hstack([rows.fractions, np.zeros(codes.shape)])
        return tree, Positions(np.hstack([rows.codes, codes]), fractions)

    def _likelihoods(self, copula: Copula, rows: Positions) -> Array:
        """Return the (rows, states) probabilities of a copula's sets, given the rows' values."""
        found = np.ones((len(rows.codes), len(copula.covariances)), np.float32)
        if not rows.codes[:, self._held(copula)].all():
            for which, law, held in self._laws(copula, rows):
                if held:
                    count = _point_count(copula) if held > 1 else LANES
                    found[which] = integrate(self._limits(law, held), law.cholesky, count).masses
        for j in self._held(copula):
            found *= np.append(True, self.allowed[j])[rows.codes[:, j], None]
        return found

    def _laws(
        self, copula: Copula, rows: Positions, target: int | None = None
    ) -> Iterator[tuple[Array, Copula, int]]:
        """Yield each group of rows that lack the same features, and the law of the scores of those.

        A law has means for each row. Its held features come first, and their count is yielded too.
        The target follows them, whether or not it is held.
        """
        features, tables = copula.features, self.tree.score_tables
        codes, k = rows.codes[:, features], len(copula.covariances)
        known = self.tree.is_spread[self.leaves.offsets[features] + codes]
        patterns, groups = np.unique(known + 2 * (codes == 0), axis=0, return_inverse=True)
        for i, pattern in enumerate(patterns):
            own = rows.take(which := np.flatnonzero(groups == i))
            scores = np.empty((len(which), k, np.sum(pattern == 1)))
            for a, j in enumerate(features[pattern == 1]):
                found = tables.scores(self.leaves, j, own.codes[:, j], own.fractions[:, j])
                scores[:, :, a] = found[:, :k]
            law, missing = copula.conditional(pattern == 1, scores)[0], features[pattern == 2]
            held = [j for j in self._cuts if j in missing and j != target]
            order = [*held, *sorted(set(missing) - set(held), key=lambda j: (j != target, j))]
            law = law.marginal(np.array([law.features.tolist().index(j) for j in order], int))
            means = np.zeros((len(which), k, len(order))) + (0 if law.means is None else law.means)
            yield which, replace(law, means=means), len(held)

    def _limits(self, law: Copula, held: int) -> list[Limits]:
        means: Any = law.means
        return [
            Limits(self._cuts[j] - means[:, :, a, None], *self._masses_by_kind(j))
            for a, j in enumerate(law.features[:held])
        ]

    def _masses_by_kind(self, feature: int) -> tuple[Array, Array]:
        """Return each state's mass on the set's point masses, and that which is spread anywhere."""
        inverse_shares = self.tree.score_tables.inverse_shares[
            feature, : self.leaves.ranks[feature]
        ]
        return self._by_kind[1].factor(feature).sum(axis=0), 1 / inverse_shares

    def _predict(self, copula: Copula, feature: int, rows: Positions, states: Array) -> Predictive:
        k, others = len(copula.covariances), [j for j in self._held(copula) if j != feature]
        count = LANES if rows.codes[:, others].all() else _point_count(copula)
        weights, means = np.ones((2, len(states), k, count), np.float32)
        deviations = np.empty((len(states), k), np.float32)
        for which, law, held in self._laws(copula, rows, feature):
            centers: Any = law.means
            means[which], deviations[which] = centers[:, :, held, None], law.cholesky[:, held, held]
            if held:
                found = integrate(self._limits(law, held), law.cholesky, count, trace=True)
                loadings = law.cholesky[:, held, :held].astype(np.float32)
                weights[which] = normalized(found.weights, axis=2)
                means[which] += np.einsum("arsp,sa->rsp", found.noise, loadings)
        allowed = self.allowed.get(feature, np.ones(len(self.leaves.factor(feature)), bool))
        cuts, (atoms, shares) = self._score_cuts(feature, allowed), self._masses_by_kind(feature)
        totals = weights.sum(axis=2)
        masses = atoms * totals + shares * TruncatedScores.within(cuts, means, deviations, weights)
        masses[masses < 1e-30] = np.inf
        laws = allowed, cuts, weights * (shares / masses)[:, :, None], means, deviations
        beliefs = np.ascontiguousarray(states[:, :k])
        on_atoms = np.pad(beliefs * totals / masses, ((0, 0), (0, padded(k) - k)))
        spread = TruncatedScores(self.leaves, feature, beliefs, self.tree.score_tables, *laws)
        return Predictive((spread, Histograms(self._by_kind[1], feature, on_atoms)))

    def _draw_scores(
        self, law: Copula, held: int, states: Array, rng: np.random.Generator
    ) -> Array:
        """Draw a law's scores in these states, for each of its rows or many times for its one."""
        means: Any = law.means
        n, count = len(states), _PROPOSALS if held > 1 else LANES
        means = means[np.arange(n) % len(means), states]
        limits = [
            Limits(
                (self._cuts[j][states] - means[:, a, None])[None],
                *(masses[states] for masses in self._masses_by_kind(j)),
            )
            for a, j in enumerate(law.features[:held])
        ]
        points = np.maximum(rng.random((held, n * count), np.float32), 2**-25)
        cholesky = law.cholesky[states]
        found = integrate(limits, cholesky[:, :held, :held], count, points=points, trace=True)
        noise = rng.standard_normal(means.shape)
        chosen = draw_columns(found.weights[0], rng.random(n))
        noise[:, :held] = found.noise[:, 0, np.arange(n), chosen].T
        return means + np.einsum("rab,rb->ra", cholesky, noise)

    def _draw_held(
        self, feature: int, states: Array, scores: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Turn scores into positions. The leaves are masked, so rounding cannot leave the set."""
        cuts, scores = self._cuts[feature][states].astype(float), scores[:, None]
        starts, stops = cuts[:, ::2], cuts[:, 1::2]
        signs = np.where(starts > 0, -1, 1)  # An upper tail is precise only as a lower one.
        below, whole = (
            np.abs(ndtr(signs * ends) - ndtr(signs * starts)).sum(axis=1)
            for ends in (np.clip(scores, starts, stops), stops)
        )
        atoms, shares = (masses[states] for masses in self._masses_by_kind(feature))
        inside = ((starts <= scores) & (scores <= stops)).any(axis=1)
        on_atom = rng.random(len(states)) * (atoms + shares * inside) < atoms
        on_atom |= self._by_kind[0].factor(feature).sum(axis=0)[states] == 0
        levels = np.where(on_atom, rng.random(len(states)), below / np.maximum(whole, 1e-300))
        levels, drawn = np.clip(levels, 1e-15, 1 - 1e-15), np.empty((2, len(states)))
        for leaves, rows in zip(self._by_kind, (~on_atom, on_atom), strict=True):
            found = leaves.invert(np.array([feature]), states[rows, None], levels[rows, None])
            drawn[:, rows] = np.hstack(found).T
        return drawn[0], drawn[1]

    def _score_cuts(self, feature: int, allowed: Array) -> Array:
        """Return the (states, ends) scores at which the runs of allowed cells start and stop."""
        changes = np.flatnonzero(np.diff(allowed, prepend=False, append=False))
        is_stop = np.arange(len(changes)) % 2
        ends = Positions(changes + 1 - is_stop, is_stop.astype(float))
        scores = end_scores(self.leaves, self.tree.score_tables, feature, ends)
        return np.ascontiguousarray(np.maximum.accumulate(scores).T)

    def _node(self, copula: Copula) -> int:
        return int(self.tree.blocks[copula.features[0]])

    def _held(self, copula: Copula) -> list[int]:
        return [j for j in self.allowed if j in copula.features]

    @cached_property
    def _held_copulas(self) -> list[Copula]:
        return [copula for copula in self.copulas if self._held(copula)]

    @cached_property
    def _cuts(self) -> dict[int, Array]:
        """Genz's method is most accurate when it takes the narrowest set first."""
        order = sorted(self.allowed, key=lambda j: np.mean(self.allowed[j] @ self.leaves.factor(j)))
        return {j: self._score_cuts(j, self.allowed[j]) for j in order}

    @cached_property
    def _by_kind(self) -> tuple[Leaves, Leaves]:
        """The leaves within the sets, without their point masses, and those alone."""
        inside, offsets = np.ones(len(self.leaves.table), bool), self.leaves.offsets
        for j, allowed in self.allowed.items():
            inside[offsets[j] + 1 : offsets[j + 1]] = allowed
        spread = self.tree.is_spread
        return self.leaves.masked(inside & spread), self.leaves.masked(inside & ~spread)

    @cached_property
    def _reweighted(self) -> BlockTree:
        """The tree with the states' probabilities given the sets, and given nothing else."""
        nothing = Positions.unknown(self.leaves.n_features)
        masses = {c.features[0]: self._likelihoods(c, nothing)[0] for c in self._held_copulas}
        return self.tree.reweighted(masses)


def hold(tensor: Any, allowed: Mapping[int, Array], n_features: int) -> tuple[Any, float]:
    """Hold features to cells, keep the first few, and also return the log of the cells' mass.

    The tensor is None if they have none.
    """
    coupled = {j for copula in tensor.copulas for j in copula.features.tolist()}
    factors, masses = tensor.leaves.factors(), {}
    for j, inside in allowed.items():
        if not factors[j][inside].any():
            return None, -np.inf
        if j not in coupled:
            masses[j] = factors[j][inside].sum(axis=0, dtype=float)
            factors[j] = normalized(factors[j] * inside[:, None], axis=0)
    if masses:
        tensor = replace(tensor, leaves=Leaves.stack(factors)).reweighted(masses)
    held = {j: inside for j, inside in allowed.items() if j in coupled}
    whole = Truncated(tensor, held, len(factors)) if held else tensor
    log_mass = float(whole.log_prob(nothing := Positions.unknown(len(factors)))[0])
    if log_mass == -np.inf:
        return None, log_mass
    kept = [j for j in range(len(factors)) if j < n_features or j in held]
    if len(kept) < len(factors):  # What is no longer coupled can be summed out.
        held = {kept.index(j): inside for j, inside in held.items()}
        return hold(tensor.restrict(nothing, kept), held, n_features)[0], log_mass
    tensor = tensor.scaled(-log_mass)
    return Truncated(tensor, held, n_features) if held else tensor, log_mass


def _point_count(copula: Copula) -> int:
    return max(POINTS >> (len(copula.covariances) - 1).bit_length(), _LEAST_POINTS)
