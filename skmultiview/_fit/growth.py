"""Changing a tensor's rank, as split-and-merge EM does."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from .._model import BlockTree, Copula, Leaves, Tensor, Tucker
from .._utils.typing import Array
from .m_step import Fit


def doubled(fit: Fit, limits: Array, rng: np.random.Generator) -> Fit:
    """Split every state of a fit, or its heaviest as far as the limits on the ranks allow."""
    counts = replace(fit.tensor.leaves, table=fit.statistics.leaf_counts)
    ranks = np.clip(limits, counts.ranks, 2 * counts.ranks)
    return fit._replace(tensor=split(fit.tensor, counts, ranks, rng))


@singledispatch
def split(tensor: Tensor, counts: Leaves, ranks: Array, rng: np.random.Generator) -> Tensor:
    """Split the heaviest states in two, up to ``ranks`` for each feature: at most twice as many.

    The halves lean opposite ways and add up to the whole, so the distribution barely moves
    and EM pulls them apart along whatever dependence the state was hiding.
    """
    raise NotImplementedError


@split.register
def _(tensor: Tucker, counts: Leaves, ranks: Array, rng: np.random.Generator) -> Tucker:
    core, factors = tensor.core, []
    for j, factor in enumerate(tensor.leaves.factors()):
        sources, signs, shares = _halves(counts.factor(j), ranks[j])
        tilts = np.asarray(rng.uniform(0.5, 1, factor.shape[1]))
        factors.append(_tilted(factor[:, sources], signs * tilts[sources]))
        core = np.moveaxis(np.moveaxis(core, j, -1)[..., sources] * shares, -1, j)
    return Tucker(np.ascontiguousarray(core), Leaves.stack(factors))


@split.register
def _(tensor: BlockTree, counts: Leaves, ranks: Array, rng: np.random.Generator) -> BlockTree:
    factors, copulas = tensor.leaves.factors(), []
    halves, log_weights, transitions = [], [], []
    copula_of = {tensor.blocks[copula.features[0]]: copula for copula in tensor.copulas}
    for node, parent in enumerate(tensor.parents):
        features, k = np.flatnonzero(tensor.blocks == node), tensor.ranks[node]
        halves.append(_halves(counts.factor(features[0]), ranks[features].max()))
        sources, signs, shares = halves[node]
        directions = rng.normal(size=(k, len(features)))
        if len(features) == 1:
            directions = np.sign(directions) * rng.uniform(0.2, 0.6, (k, 1))
        if copula := copula_of.get(node):  # Lean along the state's own correlations.
            own = np.searchsorted(features, copula.features)
            directions[:, own] = copula.draw(np.arange(k), rng)
            copulas.append(Copula(copula.features, copula.covariances[sources]))
        tilts = np.tanh(directions * 3 / np.sqrt(len(features)))
        for j, tilt in zip(features, tilts.T, strict=True):
            factors[j] = _tilted(factors[j][:, sources], signs * tilt[sources])
        log_weights.append(tensor.log_weights[node][sources] + np.log(shares) * (parent < 0))
        if parent >= 0:
            # Tie each half to one of its parent's, so that states come to carry distant features.
            steps = tensor.transition(node)[np.ix_(halves[parent][0], sources)] * shares
            transitions.append(
                steps * (1 + rng.uniform(-0.8, 0.8) * np.outer(halves[parent][1], signs))
            )
    tree = tensor.blocks, tensor.parents, log_weights, transitions
    return BlockTree.of(Leaves.stack(factors), *tree, tuple(copulas), tensor.is_spread)


def _halves(counts: Array, rank: int) -> tuple[Array, Array, Array]:
    """Return each new state's source, its side (0 if not split), and its share of the source.

    Halves stay side by side, so that a row's likely states lie in few SIMD vectors.
    """
    copies = np.ones(counts.shape[1], int)
    copies[np.argsort(-counts.sum(axis=0), kind="stable")[: rank - len(copies)]] = 2
    sources = np.repeat(np.arange(len(copies)), copies)
    signs = (copies[sources] - 1) * np.where(np.diff(sources, prepend=-1), 1, -1)
    return sources, signs, 1 / copies[sources]


def _tilted(factor: Array, tilts: Array) -> Array:
    """Tilt each histogram along its own CDF, which keeps its total."""
    return factor * (
        1 + (np.cumsum(factor, axis=0) - factor / 2 - 0.5) * (1.9 * tilts).astype("f4")
    )


def merge(fit: Fit, rank: int) -> Fit:
    """Merge a CP fit's cheapest disjoint pairs of components, down to ``rank``, for an M-step."""
    leaves, k = fit.tensor.leaves, fit.tensor.leaves.ranks[0]
    counts = fit.statistics.leaf_counts[:, :k].copy()
    totals = counts[: leaves.offsets[1]].sum(axis=0, dtype=float)
    distance, largest = np.zeros((2, k, k))
    for factor in leaves.factors():
        roots = np.sqrt(factor)
        gap = -np.log(np.clip(roots.T @ roots, 1e-9, 1))  # Bhattacharyya's distance.
        distance, largest = distance + gap, np.maximum(largest, gap)
    # Components that differ in one feature alone merge without loss, so that one is free.
    cost = (distance - largest) * np.outer(totals, totals) / (np.add.outer(totals, totals) + 1e-9)
    np.fill_diagonal(cost, np.inf)
    kept = np.ones(k, bool)
    for _ in range(k - rank):
        a, b = sorted(np.unravel_index(cost.argmin(), cost.shape))
        counts[:, a] += counts[:, b]
        kept[b] = False
        cost[[a, b]] = cost[:, [a, b]] = np.inf
    tensor = BlockTree.cp(np.ones(rank), Leaves.stack([f[:, kept] for f in leaves.factors()]))
    merged = np.zeros_like(tensor.leaves.table)
    merged[:, :rank] = counts[:, kept]
    return fit._replace(tensor=tensor, statistics=replace(fit.statistics, leaf_counts=merged))
