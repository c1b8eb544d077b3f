"""The tree tensor: Tucker with a core that is a Markov tree over the hidden states."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._utils.parallel import blocks, kernel, summing_kernel
from .._utils.typing import Array
from .leaves import Evidence, Leaves, add_counts, draw_columns
from .protocol import Statistics, normalized

#: BLAS keeps a product of up to this many multiplications on the calling thread.
_SERIAL_PRODUCT = 2**18


@dataclass(frozen=True, eq=False)
class Tree:
    """Hidden states joined along a tree, at a cost of d * k**2 in place of k**d.

    Node j holds feature j's state. Marginals and conditionals keep the nodes of
    the features that they drop, numbered after the others.
    """

    order: Array  #: The nodes, parents before children.
    parents: Array  #: The parent of each node; -1 for the root.
    transitions: Array  #: (nodes, k, k) float32: P(state | parent's). The root's rows are equal.
    leaves: Leaves

    @property
    def rank(self) -> int:
        return self.leaves.n_states

    @property
    def cost(self) -> int:
        return len(self.order) * self.rank * (4 + self.rank // 8)

    def log_prob(self, evidence: Evidence) -> Array:
        return np.concatenate([log_prob for _, log_prob, _, _ in self._upward(evidence)])

    def posteriors(self, codes: Array) -> tuple[Array, Array]:
        n, d = codes.shape
        log_prob, posteriors = np.empty(n), np.empty((d, n, self.rank), np.float32)
        for rows, log_prob[rows], below, messages in self._upward(codes):
            self._downward(below, messages, np.empty(0, np.float32), np.empty((0, 0, 0), "f4"))
            posteriors[:, rows] = below[:d]
        return log_prob, posteriors

    def draw_states(self, codes: Array, n: int, rng: np.random.Generator) -> Array:
        states = np.zeros((n, len(self.order)), np.int32)
        if len(codes) == n:
            for rows, _, below, _ in self._upward(codes):
                for node in self.order:
                    masses = self.transitions[node][states[rows, self.parents[node]]] * below[node]
                    states[rows, node] = draw_columns(masses, rng.random(len(masses)))
        else:
            transitions = self._given(codes[0])
            for node in self.order:
                step = Leaves.stack([transitions[node].T])
                states[:, node] = step.draw(states[:, [self.parents[node]]], rng).codes[:, 0] - 1
        return np.ascontiguousarray(states[:, : codes.shape[1]])

    def restrict(self, codes: Array, keep: Sequence[int]) -> "Tree":
        needed = np.isin(np.arange(len(self.order)), keep)
        for node in self.order[:0:-1]:
            needed[self.parents[node]] |= needed[node]
        nodes = np.array([*keep, *np.setdiff1d(np.flatnonzero(needed), keep)])
        number = np.full(len(needed) + 1, -1)
        number[nodes] = np.arange(len(nodes))
        order = number[self.order[needed[self.order]]]
        transitions = self._given(codes)[nodes]
        return Tree(order, number[self.parents[nodes]], transitions, self.leaves.select(keep))

    def statistics(self, codes: Array, weights: Array) -> Statistics:
        counts, pairs = np.zeros_like(self.leaves.table), np.zeros_like(self.transitions)
        log_prob = np.empty(len(codes))
        for rows, log_prob[rows], below, messages in self._upward(codes):
            self._downward(below, messages, weights[rows], pairs)
            add_counts(counts, self.leaves.offsets, codes[rows], below, weights[rows])
        return Statistics.of(counts, pairs * self.transitions, log_prob, weights)

    def updated(self, leaves: Leaves, core_counts: Array, prior: float) -> "Tree":
        counts = core_counts.astype(float)
        marginals = counts.sum(axis=1, keepdims=True)
        counts[self.order[0]] = marginals[self.order[0]]
        counts += (prior + 1e-9) * normalized(marginals + prior, axis=2)
        transitions = normalized(counts, axis=2).astype(np.float32)
        return replace(self, transitions=transitions, leaves=leaves)

    def _given(self, codes: Array) -> Array:
        """Return the transitions given one row of codes."""
        _, _, below, _ = next(self._upward(codes[None]))
        return normalized(self.transitions * below.astype(float), axis=2).astype(np.float32)

    def _upward(self, evidence: Evidence) -> Iterator[tuple[slice, Array, Array, Array]]:
        table, offsets, codes = self.leaves.look_up(evidence)
        for rows in blocks(len(codes), np.clip(_SERIAL_PRODUCT // self.rank**2, 16, 1024)):
            shape = len(self.order), rows.stop - rows.start, self.rank
            below, messages = np.empty(shape, np.float32), np.empty(shape, np.float32)
            structure = self.order, self.parents, self.transitions
            log_prob = _pass_up(*structure, table, offsets, codes[rows], below, messages)
            yield rows, log_prob, below, messages

    def _downward(self, below: Array, messages: Array, weights: Array, pairs: Array) -> None:
        _pass_down(self.order, self.parents, self.transitions, below, messages, weights, pairs)


@summing_kernel
def _pass_up(
    order: Array,
    parents: Array,
    transitions: Array,
    table: Array,
    offsets: Array,
    codes: Array,
    below: Array,
    messages: Array,
) -> Array:
    """Return log-probabilities, leaving each node's evidence from below and its message up."""
    (n, d), k = codes.shape, table.shape[1]
    log_prob, scales = np.zeros(n), np.ones(n)
    for node in range(len(order)):
        for r in range(n):
            row = np.uint64(offsets[node] + codes[r, node] if node < d else 0)
            for s in range(k):
                below[node, r, s] = table[row, s]
    for node in order[::-1]:
        np.dot(below[node], transitions[node].T, messages[node])
        if parents[node] < 0:
            break
        parent = np.uint64(parents[node])
        for r in range(n):
            total = np.float32(0)
            for s in range(k):
                below[parent, r, s] *= messages[node, r, s]
                total += below[parent, r, s]
            total = max(total, np.float32(1e-37))
            inverse = np.float32(1) / total
            for s in range(k):
                scaled = below[parent, r, s] * inverse
                below[parent, r, s] = scaled if scaled > np.float32(1e-22) else np.float32(0)
            scales[r] *= total
            if scales[r] < 1e-200:
                log_prob[r] += math.log(scales[r])
                scales[r] = 1
    for r in range(n):
        log_prob[r] += math.log(scales[r] * messages[order[0], r, 0])
    return log_prob


@kernel
def _pass_down(
    order: Array,
    parents: Array,
    transitions: Array,
    below: Array,
    messages: Array,
    weights: Array,
    pairs: Array,
) -> None:
    """Turn ``below`` into posteriors, and add to the counts of state pairs if given weights."""
    _, n, k = below.shape
    above, sums = np.empty((n, k), np.float32), np.empty((k, k), np.float32)
    tiny, even = np.float32(1e-30), np.float32(1 / k)
    for node in order:
        parent = parents[node]
        for r in range(n):
            for s in range(k):
                belief = below[parent, r, s] if parent >= 0 else even
                messages[node, r, s] = belief / max(messages[node, r, s], tiny)
        np.dot(messages[node], transitions[node], above)
        if len(weights):
            for r in range(n):
                for s in range(k):
                    messages[node, r, s] *= weights[r]
            np.dot(messages[node].T, below[node], sums)
            for s in range(k):
                for t in range(k):
                    pairs[node, s, t] += sums[s, t]
        for r in range(n):
            for s in range(k):
                belief = below[node, r, s] * above[r, s]
                below[node, r, s] = belief if belief > np.float32(1e-12) else np.float32(0)
