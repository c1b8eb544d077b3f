"""From coded rows to a fitted tensor: start, search on a sample, then finish on all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._grid import Smoother, Smoothing
from .._model import CP, Mixture, Tensor, Trainable
from .._utils.typing import Array
from . import dense
from .em import EM, CodedRows, Fit, Rows, batch_count
from .folds import HeldOut, deal, divide
from .growth import ranks_of, split
from .levels import LEAST_SCORE, Judge, Level
from .search import Search
from .starts import independent

#: An automatic fit's limits: floats in all its leaves, CP components, and cells of a Tucker core.
_AUTO_CELLS = 2**23
_AUTO_COMPONENTS = 4096
_AUTO_CORE = 2**12
#: So many rows resolve differences that the held-out ones cannot see.
_MANY_ROWS = 50_000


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

    @property
    def averages(self) -> bool:
        return self.ranks is None and self.decomposition != "tucker" and self.solver != "tensorly"


@dataclass(frozen=True, eq=False)
class Solution:
    fits: list[Fit]
    smoothing: Smoothing
    solver: str
    n_iter: int
    converged: bool
    held_out: HeldOut

    @property
    def tensor(self) -> Tensor:
        return average([fit.tensor for fit in self.fits])


def average(members: Sequence[Trainable]) -> Tensor:
    if len(members) == 1:
        return members[0]
    if products := [member for member in members if isinstance(member, CP)]:
        return CP.average(products)
    return Mixture(np.full(len(members), 1 / len(members)), tuple(members))


def members_of(tensor: Tensor, count: int) -> list[Trainable]:
    """Undo `average`."""
    if isinstance(tensor, CP):
        return [tensor.components(chosen) for chosen in np.split(np.arange(tensor.rank), count)]
    return cast(list[Trainable], list(tensor.members) if isinstance(tensor, Mixture) else [tensor])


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
    level, held_out, solver = _search(recipe, sample, divisible, smoother, rng, tick)
    em, members = EM(smoother, level.smoothing, sample.threads), [f.tensor for f in level.fits]
    if recipe.smoothing == 0:
        # EM never revives a zero, so no cell may start at one just because the sample missed it.
        em = replace(em, smoothing=Smoothing(0.0, 0.0))
        members = [EM(smoother, Smoothing(0.0, 1.0)).update(*fit).tensor for fit in level.fits]
    if recipe.averages:
        budget = _limits(recipe, smoother, rows.size)[1]
        members = _worth_averaging(members[: budget // level.rank], sample)
    elif len(members) > 1:
        sums = sample.statistics(members, slice(None))
        members = [members[int(np.argmax([s.log_likelihood for s in sums]))]]
    if solver == "tensorly":
        if not isinstance(rows, CodedRows):
            raise ValueError("solver='tensorly' needs the rows in memory. Use solver='auto'.")
        # Its tolerance is on a relative error, which moves far less than nats a row do.
        counts, n_iter = dense.least_squares(members[0], rows, recipe.max_iter, recipe.tol / 10)
        fits, converged = [em.update(members[0], counts)], n_iter < recipe.max_iter
    else:
        if recipe.ranks is None:
            members = _enlarged(members, recipe, smoother, sample.size, rows.size, rng)
        fits, n_iter, converged = _converge(members, recipe, em, rows, tick)
    return Solution(fits, em.smoothing, solver, n_iter, converged, held_out)


def _converge(
    members: list[Trainable], recipe: Recipe, em: EM, rows: Rows, tick: Callable[[], object]
) -> tuple[list[Fit], int, bool]:
    """Run EM on all rows. Return the fits, the passes, and whether those were enough."""
    n_batches, enough, tol, previous = 1, math.inf, recipe.tol, -math.inf
    if recipe.ranks is None and recipe.tol:
        # The search judged fits after a few passes, and more would only fit noise.
        n_batches = batch_count(members[0], rows.size)
        enough = 3 if rows.size < 500_000 else 2 if rows.size < 5_000_000 else 1
        if rows.size > _MANY_ROWS and 1 < ranks_of(members[0]).max() < 32:
            # Few components on many rows fit no noise, but creep to their optimum.
            enough, tol = 4 * enough, tol / 100
    for n_iter in range(1, recipe.max_iter + 1):
        fits = em.run_pass(members, rows, n_batches)
        members = [fit.tensor for fit in fits]
        current = float(np.mean([sums.log_likelihood / sums.weight for _, sums in fits]))
        tick()
        if abs(current - previous) < tol or n_iter >= enough:
            return fits, n_iter, True
        previous = current
    return fits, recipe.max_iter, False


def _search(
    recipe: Recipe,
    sample: CodedRows,
    divisible: Array,
    smoother: Smoother,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[Level, HeldOut, str]:
    """Return the chosen committee, its held-out scores, and the name of the solver."""
    kind, automatic = recipe.decomposition, recipe.ranks is None
    limits, budget = _limits(recipe, smoother, float(sample.weights.sum()))
    if not automatic and not divisible.any():  # A start needs only so many rows for each state.
        few = slice(max(2**14, 128 * limits.max()))
        sample = CodedRows(sample.codes[few], sample.weights[few], sample.threads)
        divisible = divisible[few]
    tune = recipe.smoothing is None
    shares = np.zeros((len(divisible), 1))
    if automatic or tune:
        shares = deal(sample.weights, divisible, rng)
    folds = [
        (CodedRows(a[0], a[1]), CodedRows(b[0], b[1]))
        for a, b in divide(sample.weights, shares, sample.codes)
    ]

    def members(rank: int) -> int:
        """Small fits all end up alike, and large ones share the budget."""
        wanted = 1 if automatic else recipe.n_init
        if recipe.averages:
            wanted = min(4 if kind == "tree" else 8 if rank >= 16 else 2, budget // rank)
        return max(wanted, len(folds))

    products = independent(kind, sample, smoother, members(1), rng)
    starts, solver = list(products), recipe.solver
    if solver == "auto":
        solver, low = "em", np.minimum(limits, 2 if automatic else 32 if kind == "cp" else 8)
        for i in range(0 if kind == "tree" else 1 if automatic else recipe.n_init):
            if start := dense.coarse_start(kind == "tucker", low, sample, smoother, rng):
                starts[i:], solver = [start] * (len(starts) - i), "tensorly+em"
    search = Search(Judge(folds, sample.threads), smoother, tune, rng, tick)
    strength = 1.0 if recipe.smoothing is None else recipe.smoothing
    smoothing = Smoothing(strength, strength if strength or automatic else 10.0)
    # Independence is always a candidate, even where tensorly starts above it.
    origins = [products, starts] if automatic and solver == "tensorly+em" else [starts]
    levels = [search.tuned(search.train(origin, smoothing)) for origin in origins]
    level = (
        search.explore(levels, limits, members) if automatic else search.reach(levels[0], limits)
    )
    if recipe.averages and len(limits) <= 4 and sample.size > _MANY_ROWS and 1 < level.rank < 8:
        # In few dimensions components overlap, and the last ones hide from the held-out rows.
        level = search.reach(level, np.minimum(limits, 8))
    return level, HeldOut(shares, level.scores), solver


def _limits(recipe: Recipe, smoother: Smoother, n_rows: float) -> tuple[Array, int]:
    """Return the largest rank of each feature, and of all members together."""
    if recipe.ranks is not None:
        return recipe.ranks, int(recipe.ranks.max())
    d = len(smoother.priors)
    budget = int(np.clip(_AUTO_CELLS / len(smoother.reference), 8, _AUTO_COMPONENTS))
    limit = np.clip(n_rows / 4, 1, budget / 2)
    if recipe.solver == "tensorly":
        limit = min(limit, 32 if recipe.decomposition == "cp" else 8)
    if recipe.decomposition == "cp":
        return np.full(d, int(limit)), budget
    if recipe.decomposition == "tree":
        return np.full(d, 2 ** int(np.log2(min(limit, 64, max((2**17 / d) ** 0.5, 4))))), budget
    ranks = np.full(d, int(min(limit, 32, _AUTO_CORE ** (1 / d) + 1e-9)))
    for j in range(d):
        fits = ranks.prod() // ranks[j] * (ranks[j] + 1) <= _AUTO_CORE
        ranks[j] += fits and ranks[j] + 1 <= min(limit, 32)
    return ranks, budget


def _worth_averaging(members: list[Trainable], sample: CodedRows) -> list[Trainable]:
    """Keep the fewest members that give all but 0.003 nats of what averaging gains.

    That gain is the gap in Jensen's inequality, which needs no held-out rows.
    """
    codes, weights = sample.codes[:2000], sample.weights[:2000]
    scores = np.maximum([member.log_prob(codes) for member in members], LEAST_SCORE)
    counts = np.arange(1, len(members) + 1)[:, None]
    gaps = np.logaddexp.accumulate(scores) - np.log(counts) - scores.cumsum(axis=0) / counts
    gains = np.average(gaps, axis=1, weights=weights)
    return members[: 1 + int(np.argmax(gains >= gains[-1] - 0.003))]


def _enlarged(
    members: list[Trainable],
    recipe: Recipe,
    smoother: Smoother,
    n_sampled: float,
    n_rows: float,
    rng: np.random.Generator,
) -> list[Trainable]:
    """Double a rank that was chosen on a small share of the rows, unless it is plainly finite."""
    ranks, (limits, budget) = ranks_of(members[0]), _limits(recipe, smoother, n_rows)
    if n_rows < 4 * n_sampled or ranks.max() < 16 or (ranks >= limits).all():
        return members
    ranks = np.minimum(2 * ranks, limits)
    return [split(member, ranks, rng) for member in members[: budget // ranks.max()]]
