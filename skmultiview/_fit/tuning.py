"""Choosing a committee's smoothing by held-out likelihood, without another pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._grid import Smoother, Smoothing
from .._model import Leaves, Tensor
from .._utils.parallel import blocks, summing_kernel
from .._utils.typing import Array
from .em import EM, Fit
from .levels import LEAST_SCORE, Judge, Level

#: Below this rank, features gain too little from a smoothing of their own to pay for the search.
_BY_FEATURE_RANK = 32
_BY_FEATURE_STEPS = np.array([1.5, 1 / 1.5])


@dataclass(frozen=True)
class Tuner:
    """Smooths the members' counts afresh, and keeps what scores better."""

    smoother: Smoother
    judge: Judge

    def __call__(self, level: Level) -> Level:
        """Move the width, then the prior, for all features together; then each by itself."""
        for step in np.array([[1.25, 1], [1, 2.5]]):
            walked = self._walk(level, step)
            level = self._walk(level, 1 / step) if walked is level else walked
        return self._nudge_features(level) if level.rank >= _BY_FEATURE_RANK else level

    def _walk(self, level: Level, step: Array) -> Level:
        """Multiply width and prior while that pays. A pull to the rule of thumb damps noise."""

        def merit(level: Level) -> float:
            width, prior = np.log(level.smoothing[:2])
            return self.judge.total(level) - 2 * width**2 - 0.1 * prior**2

        for _ in range(4):
            width, prior = (step * level.smoothing[:2]).tolist()
            if prior < 0.01:  # Some prior must remain, for rows unlike any seen.
                break
            trial = self._resmoothed(level, level.smoothing._replace(width=width, prior=prior))
            if merit(trial) <= merit(level):
                break
            level = trial
        return level

    def _nudge_features(self, level: Level) -> Level:
        """Take one step for each feature that, changed alone, gains half a standard error."""

        def moved(steps: Array) -> Smoothing:
            return level.smoothing._replace(by_feature=level.smoothing.by_feature * steps)

        def score(fit: Fit, codes: Array) -> Array:
            counts = fit.statistics.leaf_counts
            trials = [self.smoother(counts, moved(step)) for step in _BY_FEATURE_STEPS]
            return swapped_log_probs(fit.tensor, trials, codes)

        gains = self.judge.pooled(score, level.fits) - level.scores[:, None, None]
        total, squares = (np.einsum("r,rtj->tj", self.judge.weights, g) for g in (gains, gains**2))
        merits = total - 0.5 * np.sqrt(squares) - 1
        if not (merits > 0).any():
            return level
        steps = np.where(merits.max(axis=0) > 0, _BY_FEATURE_STEPS[merits.argmax(axis=0)], 1)
        return max(level, self._resmoothed(level, moved(steps)), key=self.judge.total)

    def _resmoothed(self, level: Level, smoothing: Smoothing) -> Level:
        tensors, sums = zip(*level.fits, strict=True)
        em = EM(self.smoother, smoothing, self.judge.threads_for(tensors[0]))
        return self.judge.scored(em.update_all(tensors, sums), smoothing)


def swapped_log_probs(tensor: Tensor, trials: Sequence[Leaves], codes: Array) -> Array:
    """Return (n, trials, d) log-probabilities, each with one feature's leaf taken from a trial.

    A probability is linear in each leaf, so one set of posteriors serves all the swaps.
    """
    parts = []
    for rows in blocks(len(codes), max(2**22 // tensor.cost, 64)):
        log_prob, posteriors = tensor.posteriors(codes[rows])
        given = tensor.leaves.table, tensor.leaves.offsets, codes[rows], posteriors
        ratios = np.stack([_mean_ratios(trial.table, *given) for trial in trials], axis=1)
        parts.append(np.maximum(log_prob[:, None, None] + np.log(ratios + 1e-30), LEAST_SCORE))
    return np.concatenate(parts)


@summing_kernel
def _mean_ratios(new: Array, old: Array, offsets: Array, codes: Array, posteriors: Array) -> Array:
    ratios = np.empty(codes.shape)
    for r in range(len(codes)):
        for j in range(codes.shape[1]):
            row, total = np.uint64(offsets[j] + codes[r, j]), np.float32(0)
            for s in range(old.shape[1]):
                total += posteriors[j, r, s] * new[row, s] / (old[row, s] + np.float32(1e-35))
            ratios[r, j] = total
    return ratios
