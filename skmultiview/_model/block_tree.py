"""Blocks of features, each with a hidden state, joined along a tree.

One block is a CP tensor, and one feature a block is a tree of histograms. Within a state, a
block's numeric features may be correlated by a copula.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._grid import Positions, Ranges
from .._utils.simd import LANES, aligned, padded, staggered
from .._utils.special import LOG2_E
from .._utils.typing import Array
from .copula import Copula, CopulaTables, ScoreTables
from .leaves import Leaves, draw_columns, log_masses, normalized
from .predictive import Histograms, NormalScores, Predictive
from .propagation import IMPOSSIBLE, Topology, TreeTables, Workspace, propagate, topology
from .protocol import Posterior, Statistics
from .rectangles import Region, box_probabilities
from .restriction import restrict

_CHUNK = 31
_NOISE_ROWS = 64 * _CHUNK
_NO_WEIGHTS, _NO_ROWS = np.empty(0, np.float32), np.empty((0, 0), np.float32)
_NO_COPULAS = CopulaTables.of((), 0)
#: The time of a look-up in the leaves, and of a normal score, in multiplications.
_LOOKUP_COST, _SCORE_COST = 3, 18


@dataclass(frozen=True, eq=False)
class BlockTree:
    """``P(states) = prod_nodes exp(log_weights[node][state]) * transition[state, parent's]``.

    Node 0 is the root, and parents come before their children. In a fitted tree only the root has
    weights. A marginal or conditional keeps its evidence there, and may have empty blocks.
    """

    leaves: Leaves
    blocks: Array  #: The node of each feature.
    parents: Array  #: The parent of each node; -1 for the root.
    log_weights: tuple[Array, ...]
    transitions: Array  #: P(state | parent's), a row for each parent's state, node after node.
    copulas: tuple[Copula, ...] = ()
    #: For each code, whether a copula acts on it. See `ScoreTables`.
    is_spread: Array = field(default_factory=lambda: np.empty(0, bool))

    @classmethod
    def of(
        cls,
        leaves: Leaves,
        blocks: Array,
        parents: Array,
        log_weights: Sequence[Array],
        transitions: Sequence[Array],
        *coupling: Any,
    ) -> "BlockTree":
        """Build from a (parent's states, states) matrix for each node but the root."""
        return cls(leaves, blocks, parents, tuple(log_weights), _stacked(transitions), *coupling)

    @classmethod
    def cp(cls, weights: Array, leaves: Leaves) -> "BlockTree":
        """Return ``P(cells) = sum_i weights[i] * prod_j leaves[j][cell_j, i]``."""
        blocks = np.zeros(leaves.n_features, int)
        return cls.of(leaves, blocks, np.array([-1]), [log_masses(weights)], [])

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockTree, tuple(getattr(self, f.name) for f in fields(self))  # Without the caches.

    @cached_property
    def ranks(self) -> Array:
        return np.array([len(weights) for weights in self.log_weights])

    @property
    def is_cp(self) -> bool:
        return len(self.parents) == 1 and not self.copulas

    @property
    def weights(self) -> Array:
        """The weights of a single block's states."""
        return np.exp(self.log_weights[0])

    @cached_property
    def cost(self) -> int:
        widths = padded(self.leaves.ranks)
        cost = _LOOKUP_COST * widths.sum() + np.sum(
            (self.ranks + 8)[1:] * padded(self.ranks[self.parents[1:]])
        )
        for copula in self.copulas:
            m = len(copula.features)
            cost += widths[copula.features[0]] * m * (_SCORE_COST + m // 2)
        return int(cost)

    def transition(self, node: int) -> Array:
        """Return one node's (parent's states, states) matrix."""
        start, stop = self._topology.downward_starts[node : node + 2]
        return self.transitions[start:stop, : self.ranks[node]]

    def log_prob(self, rows: Positions) -> Array:
        return self._propagate(rows, _CHUNK)[0]

    def log_mass(self, boxes: Ranges, region: Region | None = None) -> Array:
        leaves, codes = self.leaves.within(boxes)
        for copula in self.copulas:
            region = region or Region({}, self._by_kind[1], self.state_probabilities)
            node, held = self.blocks[copula.features[0]], np.isin(copula.features, [*region.cuts])
            bounded = (codes[:, copula.features] > 0) | held
            patterns, which = np.unique(bounded, axis=0, return_inverse=True)
            for i, limited in enumerate(patterns):
                # One range is the histogram's own.
                if limited.sum() > (copula.means is None and not held.any()):
                    rows, law = np.flatnonzero(which == i), copula.marginal(limited)
                    law = law.marginal(region.order(law.features))
                    masses = box_probabilities(
                        law, self.leaves, self.score_tables, region, boxes.take(rows), node
                    )
                    first = law.features[0]
                    leaves.table[leaves.offsets[first] + 1 + rows, : self.ranks[node]] = masses
                    codes[rows[:, None], law.features] = 0
                    codes[rows, first] = rows + 1
        uncoupled = replace(self, leaves=leaves, copulas=())
        return uncoupled.log_prob(Positions(codes, boxes.low.fractions))

    def posterior(self, rows: Positions) -> Posterior:
        noise = np.zeros(rows.codes.shape, np.float32)
        log_prob, work = self._propagate(rows, len(noise), noise, downward=True)
        score_tables, copula_tables = self.score_tables, self._copula_tables

        def predict(feature: int, chosen: Array | slice) -> Predictive:
            width = padded(self.leaves.ranks[feature])

            def pick(array: Array) -> Array:
                return np.ascontiguousarray(array[: len(noise)][chosen, :width])

            weights = pick(work.beliefs[self.blocks[feature]])
            if feature not in copula_tables.features:
                return Predictive((Histograms(self.leaves, feature, weights),))
            i = copula_tables.features.tolist().index(feature)
            normal = NormalScores(
                self.leaves,
                feature,
                weights / score_tables.inverse_shares[feature, :width],
                score_tables,
                pick(work.scores[i]) + copula_tables.means[i, :width],
                pick(work.variances[i]) ** -0.5,
            )
            if self.is_spread[
                self.leaves.offsets[feature] + 1 : self.leaves.offsets[feature + 1]
            ].all():
                return Predictive((normal,))
            return Predictive((normal, Histograms(self._by_kind[1], feature, weights)))

        return Posterior(log_prob, lambda j: work.beliefs[self.blocks[j], : len(noise)], predict)

    def draw(self, given: Positions, n: int, rng: np.random.Generator, spare: Array) -> Positions:
        return self.draw_positions(*self.draw_latents(given, n, rng), rng, spare)

    def draw_latents(
        self, given: Positions, n: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return (n, nodes) states, and (n, features) scores of which the coupled ones are set."""
        states, tables = np.zeros((len(self.ranks) + 1, n), np.int32), self._copula_tables
        scores = np.empty((len(self.blocks), n)).T
        if given.codes.any():
            noise = rng.standard_normal(given.codes.shape, np.float32)
            work = self._propagate(given, n, noise)[1]
            for node, (parent, k) in enumerate(zip(self.parents, self.ranks, strict=True)):
                steps = self.transition(node)[states[parent]] if node else np.float32(1)
                states[node] = draw_columns(work.beliefs[node, :, :k] * steps, rng.random(n))
            slots, own = np.arange(len(tables.features)), states[self.blocks[tables.features]].T
            centered = work.scores[slots, np.arange(n)[:, None], own]
            scores[:, tables.features] = centered + tables.means[slots, own]
        else:
            for node, parent in enumerate(self.parents):
                step = self._steps.invert(np.array([node]), states[[parent]].T, rng.random((n, 1)))
                states[node] = step.codes[:, 0] - 1
            for c in self.copulas:
                scores[:, c.features] = c.draw(states[self.blocks[c.features[0]]], rng)
        return states.T, scores

    def draw_positions(
        self, states: Array, scores: Array, rng: np.random.Generator, spare: Array
    ) -> Positions:
        """Complete the draws of `draw_latents`."""
        states, features = states.take(self.blocks, axis=1), np.arange(len(self.blocks))
        drawn = self.leaves.invert(features, states, rng.random(states.shape), spare)
        if self.copulas:  # A draw that missed the point masses is replaced by the copula's.
            coupled = self._copula_tables.features
            levels = np.clip(ndtr(scores[:, coupled]), 1e-15, 1 - 1e-15)
            spread = self.is_spread[self.leaves.offsets[coupled] + drawn.codes[:, coupled]]
            for own, new in zip(
                drawn, self._by_kind[0].invert(coupled, states[:, coupled], levels), strict=True
            ):
                own[:, coupled] = np.where(spread, new, own[:, coupled])
        return drawn

    def restrict(self, given: Positions, keep: Sequence[int]) -> "BlockTree":
        return restrict(self, given, keep)

    def reweighted(self, likelihoods: Mapping[int, Array]) -> "BlockTree":
        log_weights = list(self.log_weights)
        for j, own in likelihoods.items():
            log_weights[self.blocks[j]] = log_weights[self.blocks[j]] + log_masses(own)
        return replace(self, log_weights=tuple(log_weights))

    def scaled(self, log_factor: float) -> "BlockTree":
        return replace(self, log_weights=(self.log_weights[0] + log_factor, *self.log_weights[1:]))

    def statistics(self, rows: Positions, weights: Array) -> Statistics:
        shapes = self.leaves.table, self.transitions, self._copula_tables.whitening
        counts, pairs, moments = sums = [aligned(*array.shape) for array in shapes]
        noise = _fixed_noise(self.leaves.n_features)
        log_prob = self._propagate(rows, _CHUNK, noise, True, weights, sums)[0]
        pairs *= self.transitions
        return Statistics.of(counts, pairs, moments, log_prob=log_prob, weights=weights)

    def updated(
        self, leaves: Leaves, copulas: tuple[Copula, ...], statistics: Statistics, prior: float
    ) -> "BlockTree":
        totals = self.state_counts(statistics, self.blocks.argmin())
        log_weights = log_masses(normalized(totals + prior)), *self.log_weights[1:]
        transitions = self.transitions
        if len(transitions):  # Each parent's state is shrunk toward the child's marginal.
            starts, counts = self._topology.downward_starts[1:], statistics.core_counts
            marginals = np.add.reduceat(counts, starts[:-1])
            marginals += (prior + 1e-9) * (np.arange(counts.shape[1]) < self.ranks[1:, None])
            transitions = aligned(*counts.shape)
            transitions += counts + (prior + 1e-9) * normalized(marginals, 1).repeat(
                np.diff(starts), 0
            )
            transitions /= transitions.sum(axis=1, keepdims=True)
        return replace(
            self, leaves=leaves, log_weights=log_weights, transitions=transitions, copulas=copulas
        )

    def state_counts(self, statistics: Statistics, feature: Any) -> Array:
        """Return the expected rows in each state of a feature's block."""
        start, stop = self.leaves.offsets[feature : feature + 2]
        return statistics.leaf_counts[start:stop, : self.leaves.ranks[feature]].sum(0, float)

    def conditional_transitions(self) -> list[Array]:
        """Return each node's P(state | parent's) with the weights taken in; the root's too."""
        evidence = self._propagate(Positions.unknown(len(self.blocks)), 1)[1].beliefs[:, 0]
        steps = [
            self.transition(node) if node else np.ones((1, 1)) for node in range(len(self.ranks))
        ]
        parts = zip(evidence, self.ranks, steps, strict=True)
        return [normalized(own[:k].astype(float) * step, axis=1) for own, k, step in parts]

    def _propagate(
        self,
        rows: Positions,
        chunk: int,
        noise: Array = _NO_ROWS,
        downward: bool = False,
        weights: Array = _NO_WEIGHTS,
        sums: Sequence[Array] = (_NO_ROWS,) * 3,
    ) -> tuple[Array, Workspace]:
        tree, log_scale = self._tree_tables
        coupled, width = len(self._copula_tables.features), tree.log2_weights.shape[1]
        chunk, nodes = max(min(chunk, len(rows.codes)), 1), len(self.ranks)
        largest = max((len(copula.features) for copula in self.copulas), default=0)
        sheets = aligned(2 * (nodes + coupled) + 1, chunk, staggered(width), allocate=np.empty)
        work = Workspace(
            sheets[:nodes],
            sheets[nodes : 2 * nodes],
            sheets[2 * nodes : 2 * nodes + coupled],
            sheets[2 * nodes + coupled : -1],
            sheets[-1],
            aligned(largest + 1, 2 * largest, LANES, allocate=np.empty),
            np.empty(width + largest + 1, np.int64),
        )
        log_prob = np.full(len(rows.codes), log_scale)
        tables = self.leaves.table, self.leaves.offsets, self._topology, tree, self.score_tables
        propagate(
            *tables, self._copula_tables, *rows, noise, work, log_prob, downward, weights, *sums
        )
        return log_prob, work

    @cached_property
    def _topology(self) -> Topology:
        coupled = [int(self.blocks[copula.features[0]]) for copula in self.copulas]
        structure = self.blocks.tolist(), self.parents.tolist(), self.ranks.tolist(), coupled
        return topology(*map(tuple, structure))

    @cached_property
    def _tree_tables(self) -> tuple[TreeTables, float]:
        """The tables, and the log of a factor that their float32 weights leave out."""
        tops = [max(weights.max(), IMPOSSIBLE) for weights in self.log_weights]
        log2_weights = np.full((len(tops), padded(self.ranks.max())), IMPOSSIBLE, np.float32)
        for own, weights, top in zip(log2_weights, self.log_weights, tops, strict=True):
            own[: len(weights)] = np.maximum((weights - top) * LOG2_E, IMPOSSIBLE)
        upward = self.transitions  # One block has none.
        if len(tops) > 1:
            upward = _stacked([self.transition(node).T for node in range(1, len(tops))])
        return TreeTables(log2_weights, self.transitions, upward), float(sum(tops))

    @cached_property
    def _copula_tables(self) -> CopulaTables:
        if not self.copulas:
            return _NO_COPULAS
        return CopulaTables.of(self.copulas, staggered(padded(self.ranks.max())))

    @cached_property
    def score_tables(self) -> ScoreTables:
        if not self.copulas:
            return ScoreTables(self.is_spread, _NO_ROWS, _NO_ROWS)
        return ScoreTables.of(self.leaves, self._copula_tables.features, self.is_spread)

    @cached_property
    def _by_kind(self) -> tuple[Leaves, Leaves]:
        """The leaves without their point masses, and those alone."""
        return self.leaves.masked(self.is_spread), self.leaves.masked(~self.is_spread)

    @cached_property
    def _steps(self) -> Leaves:
        """The transitions as leaves, to draw from."""
        return Leaves.stack([step.T for step in self.conditional_transitions()])

    @cached_property
    def state_probabilities(self) -> list[Array]:
        work = self._propagate(Positions.unknown(len(self.blocks)), 1, downward=True)[1]
        return [own[0, :k] for own, k in zip(work.beliefs, self.ranks, strict=True)]


def _stacked(matrices: Sequence[Array]) -> Array:
    """Stack matrices, padded to whole vectors."""
    starts = np.cumsum([0, *map(len, matrices)])
    stacked = aligned(starts[-1], staggered(padded(max((m.shape[1] for m in matrices), default=0))))
    for start, matrix in zip(starts, matrices, strict=False):
        stacked[start : start + len(matrix), : matrix.shape[1]] = matrix
    return stacked


@cache
def _fixed_noise(n_features: int) -> Array:
    """Return the noise with which the E-step draws unknown scores, as in stochastic EM."""
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (_NOISE_ROWS, n_features))
