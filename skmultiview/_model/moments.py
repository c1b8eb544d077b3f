"""A density's means and spreads, and how its features depend on one another."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from .._grid import CODE, Positions
from .._utils.typing import Array
from .block_tree import BlockTree
from .crosstabs import Classes
from .density import Density
from .predictive import fine_knots
from .truncated import Truncated

#: The cells that are drawn to measure dependence, and the least and most rows that they make.
_DRAWN_CELLS, _DRAWN_ROWS = 2**22, (2**15, 2**18)
#: Mutual information is that of features cut into at most this many classes.
_CLASSES = 64


class Moments(NamedTuple):
    means: Array
    deviations: Array
    modes: Array  #: The likeliest of the values summed over, which suits labels.


def moments(density: Density) -> Moments:
    """Sum over fine parts of each feature's cells, with the values that a draw would have."""
    grid, found = density.grid, np.empty((3, density.n_features))
    predict = density.mixture.predictor(Positions.unknown(density.n_features))[1]
    for j, axis in enumerate(grid.axes):
        knots = np.arange(2.0, axis.n_bins + 3) if axis.has_labels else fine_knots(axis.n_bins)
        codes = knots[None, :-1].astype(CODE)
        starts, stops = knots[:-1] - codes, knots[1:] - codes
        ends = Positions(np.append(codes[:, :1], codes, 1), np.append(starts[:, :1], stops, 1))
        masses = np.diff(predict(j, slice(None)).cdf(ends)[0])
        values = grid.decode(Positions(codes.T.copy(), (starts + stops).T / 2), j)[:, 0]
        mode, scale = values[masses.argmax()], np.ptp(axis.edges)
        gaps = (values - mode) / scale
        mean = np.average(gaps, weights=masses)
        variance = max(np.average((gaps - mean) ** 2, weights=masses), 0)
        found[:, j] = mode + scale * mean, scale * np.sqrt(variance), mode
    return Moments(*found)


def reference_draws(density: Density, threads: int) -> Array:
    """Return the seeded draws that stand in for the density where no closed form serves."""
    n = int(np.clip(_DRAWN_CELLS // density.n_features, *_DRAWN_ROWS))
    return density.sample(n, np.random.default_rng(0), threads)


def correlation(density: Density, threads: int) -> Array:
    """Return Pearson's correlations, with NaN for a constant."""
    values = reference_draws(density, threads)
    values -= values[0].copy()
    values /= [np.ptp(axis.edges) for axis in density.grid.axes]
    with np.errstate(invalid="ignore"):
        return np.atleast_2d(np.corrcoef(values, rowvar=False))


def mutual_information(density: Density, threads: int) -> Array:
    """Return the information between features, in nats, and each one's entropy on the diagonal."""
    values = reference_draws(density, threads)
    binning = Classes.of(values, density.grid.labelled, _CLASSES)
    classes, joint = binning(values), np.empty((density.n_features,) * 2)
    for j, own in enumerate(classes):
        counts = binning.two_way(own, classes[j:])
        # Miller and Madow's term undoes the bias of an entropy from counts.
        bias = (np.count_nonzero(counts, axis=(1, 2)) - 1) / (2 * len(values))
        joint[j, j:] = joint[j:, j] = entr(counts / len(values)).sum(axis=(1, 2)) + bias
    return np.maximum(np.add.outer(joint.diagonal(), joint.diagonal()) - joint, 0)


def grouped(density: Density) -> Array:
    """Say of each pair of features whether most of the mixture gives them one hidden state."""
    d = density.n_features
    shares = np.zeros((d, d))
    for weight, member in zip(density.mixture.weights, density.mixture.members, strict=True):
        tensor = member.tree if isinstance(member, Truncated) else member
        blocks = tensor.blocks[:d] if isinstance(tensor, BlockTree) else np.arange(d)
        shares += weight * np.equal.outer(blocks, blocks)
    return (shares > 0.5) & ~np.eye(d, dtype=bool)
