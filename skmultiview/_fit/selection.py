"""Choosing the members, their ranks and their smoothing on the sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._grid import Grid
from .._model import LEAST_SCORE, Tensor, log_mixture, normalized
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate
from .ensemble import EnsembleSearch
from .least_squares import coarse_start
from .m_step import Fit
from .search import Search
from .specification import Specification
from .structures import Structures


class Selection(NamedTuple):
    fits: list[Fit]  #: The heaviest first.
    weights: Array
    decomposition: str
    solver: str
    held_out_scores: Array


class Limits(NamedTuple):
    ranks: Array  #: The largest of each feature.
    states: int  #: Of all members together.

    @classmethod
    def of(cls, spec: Specification, grid: Grid, n_rows: float) -> "Limits":
        if spec.ranks is not None:
            return cls(spec.ranks, int(spec.ranks.max()))
        d = len(grid.axes)
        states = int(np.clip(C.AUTO_CELLS / grid.offsets[-1], C.MEMBERS_OF_MANY, C.AUTO_COMPONENTS))
        rank = np.clip(n_rows / C.ROWS_PER_COMPONENT, 1, states / 2)
        if spec.solver == "tensorly" or spec.decomposition == "tucker":
            rank = min(rank, _dense_rank(spec) if spec.solver == "tensorly" else C.FEW_STATES)
        if spec.decomposition == "tree":
            rank = min(rank, C.AUTO_TREE_RANK, max((C.AUTO_TREE_CELLS / d) ** 0.5, 4))
            return cls(np.full(d, 2 ** int(np.log2(rank))), states)
        if spec.decomposition != "tucker":
            return cls(np.full(d, int(rank)), states)
        ranks = np.full(d, int(min(rank, C.AUTO_CORE_CELLS ** (1 / d) + 1e-9)))
        for j in range(d):
            fits = ranks.prod() // ranks[j] * (ranks[j] + 1) <= C.AUTO_CORE_CELLS
            ranks[j] += fits and ranks[j] + 1 <= rank
        return cls(ranks, states)


@dataclass(frozen=True, eq=False)
class Selector:
    spec: Specification
    search: Search
    structures: Structures

    def select(self, limits: Limits) -> Selection:
        if self.spec.decomposition != "auto" or not len(self.search.trainer.validation.weights):
            return self._members(*self._one_kind(limits)[:2], limits)
        # A low rank may be the true one, and only CP's own search finds its best optimum.
        few = Limits(np.minimum(limits.ranks, C.FEW_STATES), C.FEW_STATES // 4)
        cp, solver, path = self._one_kind(few)
        # A copula can all but rule out a row that breaks a tight relation. So one CP member stays,
        # with the weight of one row.
        least = 1 / self.structures.rows.weights.sum()
        search = replace(self.search, floor=cp.scores + np.log(least))
        if chosen := EnsembleSearch(search, self.structures, int(limits.ranks.max())).run(cp, path):
            if all(candidate.tensor.copulas for candidate, _ in chosen):
                chosen.append((replace(cp, fits=cp.fits[:1]), least))
            shares = normalized(np.array([share for _, share in chosen]))
            scores = log_mixture(np.log(shares), [candidate.scores for candidate, _ in chosen])
            fits = [fit for candidate, _ in chosen for fit in candidate.fits]
            weights = np.concatenate([[share / len(c.fits)] * len(c.fits) for c, share in chosen])
            return Selection(fits, weights, "blocks", "em", scores)
        if cp.rank >= C.FEW_STATES // 2:  # It may gain from more members, or a higher rank.
            cp, solver, _ = self._one_kind(limits)
        return self._members(cp, solver, limits)

    def _one_kind(self, limits: Limits) -> tuple[Candidate, str, list[Candidate]]:
        """Return the chosen CP, Tucker or tree candidate, the solver's name, and the path."""
        spec, search, d = self.spec, self.search, len(limits.ranks)

        def members(rank: int) -> int:
            wanted = 1 if spec.ranks is None else spec.n_init
            if spec.averages:
                wanted = C.MEMBERS_OF_FEW if rank < C.FEW_STATES // 2 else C.MEMBERS_OF_MANY
                wanted = C.MEMBERS_OF_TREES if spec.decomposition == "tree" else wanted
                wanted = min(wanted, limits.states // rank)
            return max(wanted, search.trainer.validation.n_folds)

        products = [self._product(noisy=i > 0) for i in range(members(1))]
        starts = self._tensorly_starts(limits.ranks, len(products))
        solver = spec.solver if spec.solver != "auto" else "tensorly+em" if starts else "em"
        if spec.ranks is not None:
            return search.reach(search.start(starts or products), limits.ranks), solver, []
        # Independence is always a candidate, even where tensorly starts above it.
        path = [search.start(tensors) for tensors in (products, starts) if tensors]
        candidate = search.explore(path, limits.ranks, members)
        large = self.structures.rows.size > C.MANY_ROWS and d <= C.FEW_FEATURES
        if spec.averages and large and 1 < candidate.rank < C.HIDDEN_RANK:
            # In few dimensions components overlap, and the last ones hide from the held-out rows.
            candidate = search.reach(candidate, np.minimum(limits.ranks, C.HIDDEN_RANK))
        return candidate, solver, path

    def _product(self, noisy: bool) -> Tensor:
        if self.spec.decomposition == "tucker":
            return self.structures.tucker()
        n_blocks = len(self.spec.bins) if self.spec.decomposition == "tree" else 1
        return self.structures.block_tree(n_blocks, False, self.search.rng if noisy else None)

    def _tensorly_starts(self, ranks: Array, count: int) -> list[Tensor]:
        """Return ``count`` starts from a coarse dense tensor, or none where that is no option."""
        spec, rows, grid = self.spec, self.structures.rows, self.structures.grid
        if spec.solver != "auto" or spec.decomposition == "tree":
            return []
        ranks = np.minimum(ranks, 2 if spec.ranks is None else _dense_rank(spec))
        found = [
            coarse_start(spec.decomposition == "tucker", ranks, rows, grid, self.search.rng)
            for _ in range(1 if spec.ranks is None else spec.n_init)
        ]
        return [start for start in found + found[-1:] * (count - len(found)) if start]

    def _members(self, candidate: Candidate, solver: str, limits: Limits) -> Selection:
        """Keep the members that are worth averaging, or else the best one."""
        fits = candidate.fits[
            : max(limits.states // candidate.rank, 1) if self.spec.averages else None
        ]
        if len(fits) > 1:
            rows = self.structures.rows.take(slice(C.LEAST_BATCH if self.spec.averages else None))
            scores = np.maximum(
                [fit.tensor.log_prob(rows.positions()) for fit in fits], LEAST_SCORE
            )
            if self.spec.averages:
                fits = fits[: _worth_averaging(scores, rows.weights)]
            else:
                fits = [fits[np.einsum("mr,r->m", scores, rows.weights).argmax()]]
        kind = "cp" if self.spec.decomposition == "auto" else self.spec.decomposition
        return Selection(fits, np.ones(len(fits)), kind, solver, candidate.scores)


def _dense_rank(spec: Specification) -> int:
    """Return the largest rank that tensorly factorises quickly."""
    return C.FEW_STATES // 4 if spec.decomposition == "tucker" else C.FEW_STATES


def _worth_averaging(scores: Array, weights: Array) -> int:
    """Return how many members give nearly all that averaging gains.

    That gain is the gap in Jensen's inequality, which needs no held-out rows.
    """
    counts = np.arange(1, len(scores) + 1)[:, None]
    gaps = np.logaddexp.accumulate(scores) - np.log(counts) - scores.cumsum(axis=0) / counts
    gains = np.average(gaps, axis=1, weights=weights)
    return 1 + int(np.argmax(gains >= gains[-1] - C.LEAST_AVERAGING_GAIN))
