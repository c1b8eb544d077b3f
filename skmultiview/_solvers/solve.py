"""From coded rows to a fitted tensor: start, search on a sample, then finish on all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._grid import Smoother, Smoothing
from .._tensors import CP, Mixture, Tensor, Trainable
from .._typing import Array
from . import dense
from .em import EM, CodedRows, Fit, Rows, batch_count
from .growth import split
from .search import Level, Search, ranks_of
from .starts import independent

#: An automatic fit keeps its leaves within this many floats, and CP within this many components.
AUTO_CELLS = 2**23
AUTO_COMPONENTS = 4096
AUTO_CORE = 2**12
MEMBERS = {"cp": 8, "tree": 4, "tucker": 1}
MAXK = 2048
TREEK = 64
FINAL = 3
GAP = 0.003


@dataclass(frozen=True)
class Recipe:
    """What to fit. None leaves a setting to the search."""

    decomposition: str
    solver: str
    ranks: Array | None
    smoothing: float | None
    max_iter: int
    tol: float
    n_init: int


@dataclass(frozen=True, eq=False)
class Solution:
    fits: list[Fit]
    smoothing: Smoothing
    solver: str
    n_iter: int
    converged: bool

    def tensor(self) -> Tensor:
        """Return the mean of the fits."""
        return average([fit.tensor for fit in self.fits])


def average(members: Sequence[Trainable]) -> Tensor:
    if len(members) == 1:
        return members[0]
    if products := [member for member in members if isinstance(member, CP)]:
        return CP.average(products)
    return Mixture(np.full(len(members), 1 / len(members)), tuple(members))


def solve(
    recipe: Recipe,
    sample: CodedRows,
    divisible: Array,
    rows: Rows,
    smoother: Smoother,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> Solution:
    """Fit ``rows``, making every choice on ``sample``."""
    level, solver = _search(recipe, sample, divisible, smoother, rng, tick)
    em = EM(smoother, level.smoothing, sample.threads)
    tensors = [fit.tensor for fit in level.fits]
    if recipe.ranks is None and recipe.decomposition != "tucker" and solver != "tensorly":
        tensors = _worth_averaging(tensors, sample)
    else:
        sums = sample.statistics(tensors, slice(None)) if len(tensors) > 1 else []
        tensors = [tensors[int(np.argmax([s.log_likelihood for s in sums] or [0]))]]
    if solver == "tensorly":
        assert isinstance(rows, CodedRows)
        # Its tolerance is on a relative error, which moves far less than nats a row do.
        counts, n_iter = dense.least_squares(tensors[0], rows, recipe.max_iter, recipe.tol / 10)
        fits = [em.update(tensors[0], counts)]
        return Solution(fits, level.smoothing, solver, n_iter, n_iter < recipe.max_iter)

    n_batches, enough = 1, math.inf
    if recipe.ranks is None and recipe.tol:
        # The search judged fits after a few passes, and more would only fit noise.
        n_batches = batch_count(tensors[0], rows.size)
        enough = 1 + (FINAL - 1) * (rows.size < 5e5) + (rows.size < 5e6)
    previous = -np.inf
    for n_iter in range(1, recipe.max_iter + 1):
        fits = em.run_pass(tensors, rows, n_batches)
        tensors = [fit.tensor for fit in fits]
        current = np.mean([s.log_likelihood / s.weight for _, s in fits])
        tick()
        if converged := bool(abs(current - previous) < recipe.tol or n_iter >= enough):
            break
        previous = current
    return Solution(fits, level.smoothing, solver, n_iter, converged)


def _search(
    recipe: Recipe,
    sample: CodedRows,
    divisible: Array,
    smoother: Smoother,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[Level, str]:
    """Return the chosen committee, and the name of the solver."""
    kind, automatic = recipe.decomposition, recipe.ranks is None
    limits, budget = auto_limits(recipe, smoother, float(sample.weights.sum()))
    search = Search(
        sample,
        divisible,
        smoother,
        max_folds=(4 if automatic or recipe.smoothing is None else 0),
        tune_smoothing=recipe.smoothing is None,
        rng=rng,
        tick=tick,
    )
    count = recipe.n_init
    if automatic and recipe.solver != "tensorly":
        count = min(MEMBERS[kind], max(budget // 16, 1))
    count = max(count, len(search.folds))
    ranks = limits if recipe.ranks is None else recipe.ranks
    starts, solver = independent(kind, sample, smoother, count, rng), recipe.solver
    if solver == "auto":
        solver = "em"
        low = np.minimum(ranks, 2 if automatic else 32 if kind == "cp" else 8)
        for i in range(1 if automatic else recipe.n_init):
            if kind != "tree" and (
                start := dense.coarse_start(kind == "tucker", low, sample, smoother, rng)
            ):
                starts[i:], solver = [start] * (count - i), "tensorly+em"
    strength = 1.0 if recipe.smoothing is None else recipe.smoothing
    level = search.train(starts, Smoothing(strength, strength))
    if automatic:
        return search.explore(level, limits, budget), solver
    return search.reach(level, ranks), solver


def auto_limits(recipe: Recipe, smoother: Smoother, n_rows: float) -> tuple[Array, int]:
    """Return the largest automatic rank of each feature, and of all members together."""
    d, budget = len(smoother.priors), max(AUTO_CELLS // len(smoother.reference), 8)
    limit = max(min(n_rows / 4, budget / 2), 1)
    if recipe.solver == "tensorly":
        limit = min(limit, 32 if recipe.decomposition == "cp" else 8)
    if recipe.decomposition == "cp":
        return np.full(d, int(min(limit, MAXK))), min(budget, AUTO_COMPONENTS)
    if recipe.decomposition == "tree":
        limit = min(limit, TREEK, max((2**16 / d) ** 0.5, 4))
        return np.full(d, 2 ** int(np.log2(limit))), budget
    ranks = np.full(d, int(min(limit, 32, AUTO_CORE ** (1 / d) + 1e-9)))
    for j in range(d):
        ranks[j] += (
            ranks[j] < min(limit, 32) and ranks.prod() / ranks[j] * (ranks[j] + 1) <= AUTO_CORE
        )
    return ranks, budget


def _worth_averaging(tensors: list[Trainable], sample: CodedRows) -> list[Trainable]:
    """Keep the fewest members that give nearly all that averaging gains.

    That gain is the gap in Jensen's inequality, which needs no held-out rows.
    """
    codes, weights = sample.codes[:2000], sample.weights[:2000]
    scores = np.maximum([tensor.log_prob(codes) for tensor in tensors], -1e4)
    counts = np.arange(1, len(tensors) + 1)[:, None]
    gaps = np.logaddexp.accumulate(scores) - np.log(counts) - scores.cumsum(axis=0) / counts
    gains = gaps @ weights / weights.sum()
    return tensors[: 1 + int(np.argmax(gains >= gains[-1] - GAP))]
