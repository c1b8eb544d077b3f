"""Least-squares factorisation of the dense binned tensor. Only this module calls tensorly.

tensorly is imported on use, which keeps it out of the start-up of programs that only score.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._grid import Smoother
from .._model import CP, MISSING, Leaves, Statistics, Tensor, Trainable, Tucker, normalized
from .._utils.typing import Array
from .em import CodedRows
from .starts import coarse_groups

MAX_DENSE_CELLS = 2**24
_START_CELLS = 2**12
_START_ITERATIONS = 40


def coarse_start(
    tucker: bool, ranks: Array, rows: CodedRows, smoother: Smoother, rng: np.random.Generator
) -> Trainable | None:
    """Factorise a coarse copy of the binned tensor, unless even that would be large."""
    groups = coarse_groups(smoother, int(np.clip(_START_CELLS ** (1 / len(ranks)) + 0.01, 4, 16)))
    shape = [int(group[-1]) + 1 for group in groups]
    complete = (rows.codes != MISSING).all(axis=1)
    if math.prod(shape) > _START_CELLS or len(shape) > 12 or complete.mean() < 0.2:
        return None
    cells = [group[codes - 1] for group, codes in zip(groups, rows.codes[complete].T, strict=True)]
    dense = _histogram(cells, rows.weights[complete], shape)
    core = rng.uniform(0.5, 1, ranks if tucker else ranks[0])
    factors = [0.02 + rng.random((b, k)) ** 4 for b, k in zip(shape, ranks, strict=True)]
    core, factors, _ = _factorize(dense, core, factors, _START_ITERATIONS, 0, hals=False)
    # Spread each group's mass over its cells as the marginal does.
    refined = [
        normalized((factor / np.maximum(np.bincount(g, masses), 1e-12)[:, None])[g] + 0.01, None)
        * masses[:, None]
        for factor, g, masses in zip(factors, groups, smoother.references(), strict=True)
    ]
    return _as_tensor(core + 0.01 / core.size, [normalized(f, axis=0) for f in refined])


def least_squares(
    start: Trainable, rows: CodedRows, max_iter: int, tol: float
) -> tuple[Statistics, int]:
    """Factorise the full binned tensor. Return the counts that it implies, and the iterations."""
    core, factors = _parts(start)
    factors = [factor[1:-1] for factor in factors]  # Training rows are never in a tail.
    dense = _histogram(list(rows.codes.T - 2), rows.weights, [len(f) for f in factors])
    core, factors, n_iter = _factorize(dense, core, factors, max_iter, tol, hals=core.ndim == 1)
    total = float(rows.weights.sum(dtype=float))
    counts = []
    for j, factor in enumerate(factors):
        states = (
            core if core.ndim == 1 else np.moveaxis(core, j, 0).reshape(factor.shape[1], -1).sum(1)
        )
        counts.append(np.pad(factor * states * total, ((1, 1), (0, 0))))
    leaves = Leaves.stack(counts)
    leaves.table[leaves.offsets[:-1]] = 0
    return Statistics(leaves.table, core * total, np.nan, total), n_iter


def to_tensorly(tensor: Tensor) -> Any:
    """Return a CP or Tucker tensor's bins, without the tails, as tensorly's own type."""
    import tensorly as tl
    from tensorly.cp_tensor import CPTensor
    from tensorly.tucker_tensor import TuckerTensor

    core, factors = _parts(tensor)
    parts = tl.tensor(core), [tl.tensor(factor[1:-1]) for factor in factors]
    return CPTensor(parts) if core.ndim == 1 else TuckerTensor(parts)


def _parts(tensor: Tensor) -> tuple[Array, list[Array]]:
    assert isinstance(tensor, CP | Tucker)
    core = tensor.weights if isinstance(tensor, CP) else tensor.core
    ranks = np.broadcast_to(core.shape, tensor.leaves.n_features)
    factors = [f[:, :k].astype(float) for f, k in zip(tensor.leaves.factors(), ranks, strict=True)]
    return core.copy(), [normalized(factor, axis=0) for factor in factors]


def _as_tensor(core: Array, factors: Sequence[Array]) -> Trainable:
    return (CP if core.ndim == 1 else Tucker)(normalized(core), Leaves.stack(factors))


def _histogram(cells: Sequence[Array], weights: Array, shape: Sequence[int]) -> Array:
    flat = np.zeros(len(weights), int)
    for column, size in zip(cells, shape, strict=True):
        flat = flat * size + column
    return np.bincount(flat, weights, math.prod(shape)).reshape(shape)


def _factorize(
    dense: Array, core: Array, factors: Sequence[Array], max_iter: int, tol: float, *, hals: bool
) -> tuple[Array, list[Array], int]:
    """Run tensorly from a given start, and turn its result into probabilities."""
    import tensorly as tl
    from tensorly import decomposition

    # tensorly's epsilons are absolute, so every array is given entries of order one.
    target = tl.tensor(dense / dense.mean())
    scaled = [normalized(factor, axis=0) * len(factor) for factor in factors]
    core = normalized(core)
    if core.ndim == 1:
        solve = (
            decomposition.non_negative_parafac_hals if hals else decomposition.non_negative_parafac
        )
        rank: Any = len(core)
        scaled[0], core = scaled[0] * core, np.ones(rank)
    else:
        solve, rank = decomposition.non_negative_tucker, list(core.shape)
    start = tl.tensor(core), [tl.tensor(factor) for factor in scaled]
    (core, fitted), errors = solve(
        target, rank, n_iter_max=max_iter, init=start, tol=tol, return_errors=True
    )
    # HALS leaves exact zeros even on cells that hold rows; a trace of the start lifts them.
    core = tl.to_numpy(core)
    fitted = [tl.to_numpy(f) + 1e-9 * s for f, s in zip(fitted, scaled, strict=True)]
    for j, factor in enumerate(fitted):
        core = core * factor.sum(axis=0).reshape(-1, *[1] * max(core.ndim - 1 - j, 0))
    return normalized(core), [normalized(f, axis=0) for f in fitted], len(errors) or max_iter
