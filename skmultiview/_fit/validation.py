"""The one validation scheme, and the one rule by which held-out rows decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._grid import Positions, Sample
from .._model import LEAST_SCORE, log_mixture, normalized
from .._model.pool import without
from .._utils.typing import Array
from . import constants as C
from .rows import LocalRows
from .specification import Specification


@dataclass(frozen=True, eq=False)
class Validation:
    """Folds of a sample. Member i of a candidate trains without fold ``i % n_folds``."""

    rows: LocalRows
    shares: Array  #: Shape (folds, rows): how much of each row's weight each fold holds out.
    target: int | None = None  #: The one feature that is scored, given the rest. None scores all.

    @classmethod
    def of(
        cls, spec: Specification, rows: LocalRows, sample: Sample, rng: np.random.Generator
    ) -> "Validation":
        """Deal whole groups, or else single observations. Copies of a row stay together."""
        if spec.ranks is not None and sample.observations.max() < 2:
            rows = rows.take(slice(max(C.START_ROWS, C.START_ROWS_PER_STATE * spec.ranks.max())))
        n, total = len(rows.weights), float(rows.weights.sum(dtype=float))
        units, counts = np.arange(n), np.rint(sample.observations[:n]).astype(int)
        if sample.groups is not None:
            units, counts = sample.groups[:n], np.ones(n, int)
        n_units, has_choices = units.max() + 1, spec.ranks is None or spec.smoothing is None
        divisions = n_units + np.sum(counts - 1)
        if not has_choices or total < C.LEAST_VALIDATED or divisions < 2:
            return cls(rows, np.zeros((1, n)))
        least, most = C.HELD_OUT_ROWS
        share = max(min(C.HELD_OUT_SHARES[total > C.SMALL_SAMPLE], most / total), 1 / divisions)
        n_folds = 2 ** int(np.ceil(np.log2(max(least / (share * total), 1))))
        n_folds = min(n_folds, C.MAX_FOLDS, divisions)
        shares = normalized(np.append(np.full(n_folds, share), max(1 - share * n_folds, 0)))
        places = (rng.permutation(n_units)[units] + 0.5) / n_units
        dealt = np.eye(n_folds + 1)[np.searchsorted(np.cumsum(shares[:-1]), places)]
        # A stream of its own keeps the counts from changing every later draw.
        singly = np.random.default_rng(rng.integers(2**63)).multinomial(counts[counts > 1], shares)
        dealt[counts > 1] = normalized(singly, axis=1)
        return cls(rows, dealt[:, :-1].T)

    @property
    def n_folds(self) -> int:
        return len(self.shares)

    @cached_property
    def training(self) -> list[LocalRows]:
        return [self._part(1 - share) for share in self.shares]

    @cached_property
    def held_out(self) -> list[Positions]:
        return [self._part(share).positions() for share in self.shares]

    @cached_property
    def weights(self) -> Array:
        """The weights of the held-out rows, fold after fold."""
        return np.concatenate([self._part(share).weights for share in self.shares], dtype=float)

    @property
    def held_out_rows(self) -> Array:
        """Their numbers in the sample."""
        return np.nonzero(self.shares)[1]

    def score(self, log_prob: Callable[[Positions], Array], fold: int) -> Array:
        """Return the log-probability of a fold's rows, or of their target given the rest."""
        rows = self.held_out[fold]
        if self.target is None:
            return log_prob(rows)
        given = log_prob(without(rows, [self.target]))
        return np.maximum(log_prob(rows), 2 * LEAST_SCORE) - np.maximum(given, LEAST_SCORE)

    def pool(self, log_probs: Sequence[Array]) -> Array:
        """Average the probabilities that each fold's members give its held-out rows."""
        by_fold = [
            np.maximum(log_probs[i :: self.n_folds], LEAST_SCORE) for i in range(self.n_folds)
        ]
        return np.concatenate([np.logaddexp.reduce(part) - np.log(len(part)) for part in by_fold])

    def total(self, scores: Array) -> Array:
        """Return the held-out log-likelihood, summed along the first axis."""
        return np.einsum("r,r...->...", self.weights, scores)

    def margin(self, gains: Array, steps: float = 1) -> Array:
        """Return by how many nats some rows' gains pass the bar for accepting a change.

        The bar is a multiple of the paired standard error, plus a gain too small to be worth it.
        It scales with the ``steps`` that the change takes, such as doublings of the rank.
        """
        total, count = self.total(gains), max(self.weights.sum(), 1e-9)
        error = np.sqrt(self.total((gains - total / count) ** 2))
        return total - C.LEAST_GAIN * count - steps * (C.STANDARD_ERRORS * error + C.LEAST_NATS)

    def stack(self, candidates: Sequence[Array]) -> tuple[Array, Array]:
        """Return the weights of the likeliest mixture of candidates, by EM, and its scores."""
        scores = np.array(candidates)
        densities = np.exp(np.maximum(scores - scores.max(axis=0), -80))
        shares = np.full(len(scores), 1 / len(scores))
        for _ in range(C.STACKING_STEPS):
            mixed = np.einsum("m,mr->r", shares, densities)
            shares = normalized(
                shares * np.einsum("mr,r->m", densities, self.weights / mixed) + 1e-9
            )
        return shares, log_mixture(np.log(shares), scores)

    def _part(self, share: Array) -> LocalRows:
        rows = replace(self.rows, weights=(self.rows.weights * share).astype(np.float32))
        return rows.take(share > 0)
