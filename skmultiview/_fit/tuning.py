"""Choosing a candidate's smoothing by held-out likelihood, without another pass over the rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._grid import Positions
from .._model import LEAST_SCORE, Copula, Leaves, ScoreTables, Tensor
from .._utils import simd
from .._utils.parallel import blocks, kernel
from .._utils.simd import LANES, load
from .._utils.typing import Array
from . import constants as C
from .candidates import Candidate, Trainer
from .m_step import Fit, Smoothing, m_step, smoothed_leaves


def tuned(candidate: Candidate, trainer: Trainer) -> Candidate:
    """Move the width, then the prior, for all features together; then each feature by itself."""
    for step in np.array([[C.WIDTH_STEP, 1], [1, C.PRIOR_STEP]]):
        walked = _walk(candidate, step, trainer)
        candidate = _walk(candidate, 1 / step, trainer) if walked is candidate else walked
    return _step_features(candidate, trainer) if candidate.rank >= C.BY_FEATURE_RANK else candidate


def _walk(candidate: Candidate, step: Array, trainer: Trainer) -> Candidate:
    """Multiply width and prior for as long as that is accepted."""
    for _ in range(C.TUNING_STEPS):
        smoothing = candidate.fits[0].smoothing
        width, prior = (step * smoothing[:2]).tolist()
        if prior < C.LEAST_PRIOR:
            break
        trial = _resmoothed(candidate, smoothing._replace(width=width, prior=prior), trainer)
        if trial is candidate:
            break
        candidate = trial
    return candidate


def _step_features(candidate: Candidate, trainer: Trainer) -> Candidate:
    """Take one step for each feature whose step, taken alone, would be accepted."""
    smoothing, validation = candidate.fits[0].smoothing, trainer.validation
    steps = np.array([C.FEATURE_STEP, 1 / C.FEATURE_STEP])

    def moved(by: Array) -> Smoothing:
        return smoothing._replace(by_feature=smoothing.by_feature * by)

    def score(fit: Fit, fold: int) -> Array:
        counts, grid = fit.statistics.leaf_counts, trainer.grid
        trials = [smoothed_leaves(grid, fit.tensor, counts, moved(step)) for step in steps]
        return validation.score(
            partial(swapped_log_probs, fit.tensor, trials, grid.is_spread), fold
        )

    scores = validation.pool(trainer.map(score, candidate.fits))
    margins = validation.margin(scores - candidate.scores[:, None, None], C.STEPS_OF_A_FEATURE)
    if not (margins > 0).any():
        return candidate
    chosen = np.where(margins.max(axis=0) > 0, steps[margins.argmax(axis=0)], 1)
    return _resmoothed(candidate, moved(chosen), trainer)


def _resmoothed(candidate: Candidate, smoothing: Smoothing, trainer: Trainer) -> Candidate:
    """Return the candidate under another smoothing if that is accepted, and otherwise as it is."""
    trial = trainer.candidate(
        lambda fit, _: m_step(trainer.grid, fit.tensor, fit.statistics, smoothing), candidate.fits
    )
    return trial if trainer.validation.margin(trial.scores - candidate.scores) > 0 else candidate


def swapped_log_probs(
    tensor: Tensor, trials: Sequence[Leaves], is_spread: Array, rows: Positions
) -> Array:
    """Return (n, trials, d) log-probabilities, each with one feature's leaf taken from a trial.

    A swap multiplies each state's likelihood by a ratio, so one set of posteriors serves them all.
    """
    old, d = tensor.leaves, tensor.leaves.n_features
    out = np.empty((len(rows.codes), len(trials), d))
    for part in blocks(len(out), max(2**21 // (d * old.table.shape[1]), 16)):
        block = rows.take(part)
        factors: dict[int, Array] = {}
        posterior, cells = tensor.posterior(block), old.offsets[:-1, None] + block.codes.T
        for copula in tensor.copulas:
            factors |= _copula_ratios(copula, [old, *trials], is_spread, block)
        for t, j in np.ndindex(len(trials), d):
            states = posterior.states(j)
            if j in factors:
                states = states.copy()
                states[:, : old.ranks[j]] *= factors[j][t]
            _mean_ratios(
                trials[t].table, old.table, cells[j], states, old.ranks[j], out[part, t, j]
            )
        out[part] = np.log(out[part] + 1e-30) + posterior.log_prob[:, None, None]
    return np.maximum(out, LEAST_SCORE)


def _copula_ratios(
    copula: Copula, leaves: Sequence[Leaves], is_spread: Array, rows: Positions
) -> dict[int, Array]:
    """Return how each swap changes the copula's factor, for the rows that have all its scores."""
    features, k = copula.features, len(copula.covariances)

    def scores(own: Leaves) -> Array:
        tables = ScoreTables.of(own, features, is_spread)
        return np.array(
            [tables.scores(own, j, rows.codes[:, j], rows.fractions[:, j])[:, :k] for j in features]
        )

    before, *after = map(scores, leaves)
    excess = (np.linalg.inv(copula.covariances) - np.eye(len(features))).astype(np.float32)
    slopes = (excess @ np.ascontiguousarray(before.transpose(2, 0, 1))).transpose(1, 2, 0)
    complete = is_spread[leaves[0].offsets[features] + rows.codes[:, features]].all(axis=1)
    shifts = (np.array(after) - before) * complete[:, None]
    ratios = np.exp(
        np.minimum(-shifts * (slopes + shifts * np.einsum("kii->ik", excess)[:, None] / 2), 20)
    )
    return dict(zip(features.tolist(), ratios.swapaxes(0, 1), strict=True))


@kernel
def _mean_ratios(
    new: Array, old: Array, cells: Array, states: Array, rank: int, out: Array
) -> None:
    for r, cell in enumerate(cells):
        total = simd.splat(0)
        for s in range(0, rank, LANES):
            total += load(states, (r, s)) * load(new, (cell, s)) / (load(old, (cell, s)) + 1e-35)
        out[r] = simd.sum_lanes(total)
