"""Changing a tensor's rank: splitting hidden states, and merging components."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from .._model import CP, Leaves, Statistics, Trainable, Tree, Tucker
from .._utils.typing import Array
from .em import Fit


def ranks_of(tensor: Trainable) -> Array:
    """Return the number of states of each feature."""
    return np.full(tensor.leaves.n_features, tensor.rank)


@singledispatch
def split(tensor: Trainable, ranks: Array, rng: np.random.Generator) -> Trainable:
    """Split states in two, up to ``ranks`` for each feature, which at most doubles them.

    The halves lean opposite ways and add up to the whole, so the distribution barely moves
    and EM pulls them apart along whatever dependence the state was hiding.
    """
    raise NotImplementedError


@split.register
def _(tensor: CP, ranks: Array, rng: np.random.Generator) -> CP:
    chosen = np.argsort(-tensor.weights, kind="stable")[: ranks[0] - tensor.rank]
    d = tensor.leaves.n_features
    tilts = np.tanh(rng.normal(size=(d, len(chosen))) * 3 / np.sqrt(d))
    factors = [_lean(f, chosen, t) for f, t in zip(tensor.leaves.factors(), tilts, strict=True)]
    return CP(_halve(tensor.weights, chosen, axis=0), Leaves.stack(factors))


@split.register
def _(tensor: Tucker, ranks: Array, rng: np.random.Generator) -> Tucker:
    core, factors = tensor.core, []
    for j, factor in enumerate(tensor.leaves.factors()):
        masses = np.moveaxis(core, j, 0).reshape(core.shape[j], -1).sum(axis=1)
        chosen = np.argsort(-masses, kind="stable")[: ranks[j] - len(masses)]
        factors.append(_lean(factor[:, : len(masses)], chosen, rng.uniform(0.5, 1, len(chosen))))
        core = _halve(core, chosen, axis=j)
    return Tucker(core, Leaves.stack(factors))


@split.register
def _(tensor: Tree, ranks: Array, rng: np.random.Generator) -> Tree:
    k, chosen = tensor.rank, np.arange(ranks[0] - tensor.rank)
    factors = [_lean(f, chosen, rng.uniform(0.5, 1, len(chosen))) for f in tensor.leaves.factors()]
    transitions = _halve(tensor.transitions, chosen, axis=2)
    transitions = np.concatenate([transitions, transitions[:, chosen]], axis=1)
    # Tie each half to one of its parent's, so that states can come to carry distant features.
    side = np.zeros(ranks[0], np.float32)
    side[chosen], side[k:] = 1, -1
    coupling = rng.uniform(-0.8, 0.8, len(transitions)) * (tensor.parents >= 0)
    transitions *= 1 + coupling[:, None, None].astype(np.float32) * np.outer(side, side)
    return replace(tensor, transitions=transitions, leaves=Leaves.stack(factors))


def _lean(factor: Array, chosen: Array, tilts: Array) -> Array:
    """Tilt the chosen columns along their own CDFs, and append the opposite tilts."""
    whole = factor[:, chosen]
    shift = whole * (np.cumsum(whole, axis=0) - whole / 2 - 0.5) * (1.9 * tilts).astype(np.float32)
    factor = np.hstack([factor, whole - shift])
    factor[:, chosen] += shift
    return factor


def _halve(masses: Array, chosen: Array, axis: int) -> Array:
    """Move half of the chosen states' mass to new states."""
    sources = np.append(np.arange(masses.shape[axis]), chosen)
    shares = np.where(np.isin(sources, chosen), 0.5, 1).astype(masses.dtype)
    return masses.take(sources, axis) * shares.reshape(-1, *[1] * (masses.ndim - 1 - axis))


def merge(fit: Fit, rank: int) -> Statistics:
    """Return a CP fit's statistics with its cheapest disjoint pairs merged, down to ``rank``."""
    counts, totals = fit.statistics.leaf_counts.copy(), fit.statistics.core_counts.copy()
    k = len(totals)
    distance, largest = np.zeros((2, k, k))
    for factor in fit.tensor.leaves.factors():
        roots = np.sqrt(factor)
        gap = -np.log(np.clip(roots.T @ roots, 1e-9, 1))
        distance, largest = distance + gap, np.maximum(largest, gap)
    # Components that differ in one feature alone merge without loss, so that one is free.
    cost = (distance - largest) * np.outer(totals, totals) / (np.add.outer(totals, totals) + 1e-9)
    np.fill_diagonal(cost, np.inf)
    kept = np.ones(k, bool)
    for _ in range(k - rank):
        a, b = sorted(np.unravel_index(cost.argmin(), cost.shape))
        counts[:, a] += counts[:, b]
        totals[a] += totals[b]
        kept[b] = False
        cost[[a, b]] = cost[:, [a, b]] = np.inf
    return replace(fit.statistics, leaf_counts=counts.compress(kept, 1), core_counts=totals[kept])
