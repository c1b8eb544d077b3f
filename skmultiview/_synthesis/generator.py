"""Synthetic rows: many proposals, thinned by how much likelier real rows are to look like each."""

from dataclasses import dataclass

import numpy as np

from .._model import Density
from .._utils.parallel import blocks, seeded_map
from .._utils.typing import Array
from .boosting import BoostedRatio
from .conditions import Condition
from .copies import TrainingRows
from .encoding import Encoding
from .features import Features
from .proposal import Proposal

#: Proposals for each row that is kept.
_OVERSAMPLING = 24
#: The cells that a thread holds at a time.
_BLOCK_CELLS = 2**20
#: The most real rows, and the most proposals, that the ratio is learned from.
_REAL_ROWS, _POOL_ROWS, _POOL_CELLS = 50_000, 300_000, 2**23
#: The proposals on which the weight of copies is set.
_COPY_ROWS = 100_000
#: More trees would fit noise on a small table, and outlast the density's fit on a large one.
_ROWS_PER_TREE, _MAX_TREES = 15, 1000
#: Rounds in a row that may end without one valid proposal.
_PATIENCE = 6


@dataclass(frozen=True, eq=False)
class Generator:
    """All that is needed to draw rows, as floats."""

    density: Density
    proposal: Proposal
    features: Features
    ratio: BoostedRatio
    training: TrainingRows
    log_copy_weight: float

    @classmethod
    def fit(
        cls,
        density: Density,
        encoding: Encoding,
        values: Array,
        rng: np.random.Generator,
        threads: int,
    ) -> "Generator":
        proposal, training = Proposal.of(density, encoding, values, rng), TrainingRows.of(values)
        real = np.asfortranarray(values[rng.permutation(len(values))[:_REAL_ROWS]])
        features = Features.of(real, encoding.domains[: values.shape[1]])
        size = min(4 * _OVERSAMPLING * len(real), _POOL_ROWS, _POOL_CELLS // density.n_features)
        parts = blocks(size, _BLOCK_CELLS // density.n_features)
        free = Condition.none(density, encoding)
        pool, copies = {}, {}

        def propose(rows: slice, rng: np.random.Generator) -> None:
            drawn, valid = proposal.draw(free, rows.stop - rows.start, rng)
            pool[rows.start] = features.bins(drawn).compress(valid, axis=1)
            copies[rows.start] = training.copies(drawn)[valid]

        seeded_map(propose, parts, rng, threads)
        drawn = np.hstack([pool[rows.start] for rows in parts])
        if not drawn.shape[1]:
            raise ValueError("No draw from the density keeps the table's rules. Use a richer one.")
        n_trees = min(_MAX_TREES, len(real) // _ROWS_PER_TREE)
        kept_share = min(size / drawn.shape[1] / _OVERSAMPLING, 1)
        ratio = BoostedRatio.fit(
            features.bins(real), drawn, features.labelled, n_trees, kept_share, rng
        )
        copied = np.concatenate([copies[rows.start] for rows in parts])[:_COPY_ROWS]
        log_ratios = ratio.log_ratio(drawn[:, :_COPY_ROWS].copy())
        priorities = log_ratios + rng.exponential(size=len(copied))
        discount = training.log_discount(priorities, copied, int(kept_share * len(copied)))
        return cls(density, proposal, features, ratio, training, discount)

    def sample(
        self, condition: Condition, n_rows: int, rng: np.random.Generator, threads: int
    ) -> Array:
        values = np.empty((n_rows, self.proposal.limits.shape[1]), order="F")

        def run(rows: slice, rng: np.random.Generator) -> None:
            self._fill(values[rows], condition.take(rows), rows.start, rng)

        seeded_map(run, blocks(n_rows, self._block_rows // _OVERSAMPLING), rng, threads)
        return values

    @property
    def encoding(self) -> Encoding:
        return self.proposal.encoding

    @property
    def _block_rows(self) -> int:
        return _BLOCK_CELLS // self.density.n_features

    def _fill(self, out: Array, condition: Condition, start: int, rng: np.random.Generator) -> None:
        """Fill rows by priority sampling, in which rows of equal conditions share proposals."""
        pending, groups = np.arange(len(out)), condition.groups(len(out))
        tries, failures = _OVERSAMPLING, 0
        while len(pending):
            owners = np.repeat(pending, tries)
            drawn, valid = self.proposal.draw(condition.take(owners), len(owners), rng)
            priorities = self._log_weights(drawn) + rng.exponential(size=len(drawn))
            candidates = np.flatnonzero(valid)
            served, chosen = _highest(
                groups[pending], groups[owners[candidates]], priorities[candidates], rng
            )
            out[pending[served]] = drawn[candidates[chosen]]
            pending, failures = np.delete(pending, served), 0 if len(served) else failures + 1
            if failures == _PATIENCE:
                raise ValueError(
                    f"Found no row {start + pending[0]} that keeps rules_ and the columns' limits "
                    "as well as what is given. The two may contradict each other."
                )
            tries = max(min(4 * tries, self._block_rows // max(len(pending), 1)), _OVERSAMPLING)

    def _log_weights(self, values: Array) -> Array:
        log_ratios = self.ratio.log_ratio(self.features.bins(values))
        return log_ratios + self.log_copy_weight * self.training.copies(values)


def _highest(
    wanted: Array, offered: Array, priorities: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Match each request with one of its group's best offers. Return the indices of both."""
    offers = np.argsort(-priorities)
    offers = offers[np.argsort(offered[offers], kind="stable")]
    requests = np.lexsort((rng.random(len(wanted)), wanted))
    groups, available = wanted[requests], offered[offers]
    ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
    positions = np.searchsorted(available, groups) + ranks
    met = positions < np.searchsorted(available, groups, "right")
    return requests[met], offers[positions[met]]
