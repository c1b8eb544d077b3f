"""Least-squares factorisation of the dense binned tensor. Only this module calls tensorly.

tensorly is imported on use, which keeps it out of the start-up of programs that only score.
"""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._grid import MISSING, Grid
from .._model import BlockTree, Leaves, Statistics, Tensor, Tucker, normalized
from .._utils.typing import Array
from . import constants as C
from .rows import LocalRows
from .structures import coarse_groups


def coarse_start(
    tucker: bool, ranks: Array, rows: LocalRows, grid: Grid, rng: np.random.Generator
) -> Tensor | None:
    """Factorise a coarse copy of the binned tensor, unless even that would be large."""
    groups = coarse_groups(grid, int(np.clip(C.START_CELLS ** (1 / len(ranks)) + 0.01, 4, 16)))
    shape = [int(group[-1]) + 1 for group in groups]
    complete = (rows.codes != MISSING).all(axis=1)
    if math.prod(shape) > C.START_CELLS or 2 ** len(shape) > C.START_CELLS or not complete.any():
        return None
    cells = [group[codes - 1] for group, codes in zip(groups, rows.codes[complete].T, strict=True)]
    dense = _histogram(cells, rows.weights[complete], shape)
    core = rng.uniform(0.5, 1, ranks if tucker else ranks[0])
    factors = [0.02 + rng.random((b, k)) ** 4 for b, k in zip(shape, ranks, strict=True)]
    core, factors, _ = _factorize(dense, core, factors, C.START_ITERATIONS, 0, hals=False)
    # Spread each group's mass over its cells as the marginal does.
    refined = [
        normalized((factor / np.maximum(np.bincount(g, masses), 1e-12)[:, None])[g] + 0.01, None)
        * masses[:, None]
        for factor, g, masses in zip(factors, groups, (a.reference for a in grid.axes), strict=True)
    ]
    return _as_tensor(core + 0.01 / core.size, [normalized(f, axis=0) for f in refined])


def least_squares(
    start: Tensor, rows: LocalRows, max_iter: int, tol: float
) -> tuple[Statistics, int, bool]:
    """Factorise the full binned tensor.

    Return the counts that it implies, the iterations, and whether they converged.
    """
    core, factors = _parts(start)
    factors = [factor[1:-1] for factor in factors]  # Training rows are never in a tail.
    dense = _histogram(list(rows.codes.T.astype(int) - 2), rows.weights, [len(f) for f in factors])
    core, factors, errors = _factorize(dense, core, factors, max_iter, tol, hals=core.ndim == 1)
    converged = len(errors) > 1 and abs(errors[-1] - errors[-2]) < tol
    total = float(rows.weights.sum(dtype=float))
    counts = []
    for j, factor in enumerate(factors):
        states = (
            core if core.ndim == 1 else np.moveaxis(core, j, 0).reshape(factor.shape[1], -1).sum(1)
        )
        counts.append(np.pad(factor * states * total, ((1, 1), (0, 0))))
    leaves = Leaves.stack(counts)
    leaves.table[leaves.offsets[:-1]] = 0
    nothing = np.empty((0, 0), np.float32)
    statistics = Statistics(
        leaves.table, core * total if core.ndim > 1 else nothing, nothing, np.nan, total
    )
    return statistics, len(errors) or max_iter, converged


def to_tensorly(tensor: Tensor) -> Any:
    """Return a CP or Tucker tensor's bins, without the tails, as tensorly's own type."""
    import tensorly as tl
    from tensorly.cp_tensor import CPTensor
    from tensorly.tucker_tensor import TuckerTensor

    core, factors = _parts(tensor)
    parts = tl.tensor(core), [tl.tensor(factor[1:-1]) for factor in factors]
    return CPTensor(parts) if core.ndim == 1 else TuckerTensor(parts)


def _parts(tensor: Tensor) -> tuple[Array, list[Array]]:
    core = tensor.core if isinstance(tensor, Tucker) else cast(BlockTree, tensor).weights
    factors = [factor.astype(float) for factor in tensor.leaves.factors()]
    return core.copy(), [normalized(factor, axis=0) for factor in factors]


def _as_tensor(core: Array, factors: Sequence[Array]) -> Tensor:
    return (BlockTree.cp if core.ndim == 1 else Tucker)(normalized(core), Leaves.stack(factors))


def _histogram(cells: Sequence[Array], weights: Array, shape: Sequence[int]) -> Array:
    flat = np.zeros(len(weights), int)
    for column, size in zip(cells, shape, strict=True):
        flat = flat * size + column
    return np.bincount(flat, weights, math.prod(shape)).reshape(shape)


def _factorize(
    dense: Array, core: Array, factors: Sequence[Array], max_iter: int, tol: float, *, hals: bool
) -> tuple[Array, list[Array], list[float]]:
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
    return normalized(core), [normalized(f, axis=0) for f in fitted], errors
