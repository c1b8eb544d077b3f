"""Densities with a known form, against which an estimate's error can be measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ._utils.checks import check_count, check_positive, generator
from ._utils.parallel import map_rows
from ._utils.typing import Array
from .theory._spectrum import NLSpectrum, spectrum_of, with_exponents

__all__ = ["MultiviewDensity", "l1_distance", "make_multiview", "make_nl_class"]


@dataclass(frozen=True, eq=False)
class MultiviewDensity:
    """A mixture of products on the unit cube, whose marginals are mixtures of bumps.

    A bump is the Beta(3, 3) density on a part of [0, 1], so it is Lipschitz on the whole line.

    Attributes
    ----------
    weights : ndarray of shape (k,)
        The components' weights.
    shares, starts, widths : ndarray of shape (k, n_features, n_bumps)
        Each bump's share of its marginal, and where it lies.
    """

    weights: Array
    shares: Array
    starts: Array
    widths: Array

    def score_samples(self, X: Any) -> Array:
        """Return the exact log-density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density, which is -inf outside the support.
        """
        X = np.asarray(X, float)
        if X.shape[1:] != self.shares.shape[1:2]:
            raise ValueError(f"X must have shape (n, {self.shares.shape[1]}). Got {X.shape}.")
        heights = 30 * self.shares / self.widths

        def run(rows: slice) -> Array:
            u = np.clip((X[rows, None, :, None] - self.starts) / self.widths, 0, 1)
            with np.errstate(divide="ignore"):
                logs = np.log(np.einsum("nkdm,kdm->nkd", (u * (1 - u)) ** 2, heights))
                return special.logsumexp(logs.sum(axis=2), b=self.weights, axis=1)

        return map_rows(run, len(X), 2**18 // self.shares.size + 1, threads=1)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw points.

        Parameters
        ----------
        n_samples : int, default=1
            How many to draw.
        random_state : int, RandomState or Generator, default=None
            The seed.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The points.
        """
        rng, (k, d, _) = generator(random_state), self.shares.shape
        components = rng.choice(k, check_count(n_samples, "n_samples", 0), p=self.weights)
        thresholds = np.cumsum(self.shares, axis=2)[components, :, :-1]
        bumps = (rng.random((n_samples, d, 1)) > thresholds).sum(axis=2)
        chosen = components[:, None], np.arange(d), bumps
        return self.starts[chosen] + self.widths[chosen] * rng.beta(3, 3, (n_samples, d))

    def bin_probabilities(self, n_bins: int) -> Array:
        """Return each marginal's exact mass in even bins over [0, 1].

        Parameters
        ----------
        n_bins : int
            The bins for each feature.

        Returns
        -------
        ndarray of shape (n_features, n_bins, k)
            With `weights`, these are the CP factors of the binned density.
        """
        edges = np.linspace(0, 1, check_count(n_bins, "n_bins") + 1)[:, None, None, None]
        below = special.betainc(3, 3, np.clip((edges - self.starts) / self.widths, 0, 1))
        return np.einsum("bkdm,kdm->dbk", np.diff(below, axis=0), self.shares)

    @property
    def spectrum(self) -> NLSpectrum:
        """The weights and Lipschitz constants of this mixture.

        A constant is exact where bumps do not overlap, and within 0.001% where they do.
        """
        steepest = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
        probes = np.append(np.linspace(0, 1, 2001 if self.shares.shape[2] > 1 else 0), steepest)
        constants = []
        for shares, starts, widths in zip(self.shares, self.starts, self.widths, strict=True):
            x = starts + widths * probes[:, None, None]
            u = np.clip((x[..., None] - starts[:, None]) / widths[:, None], 0, 1)
            slopes = 60 * u * (1 - u) * (1 - 2 * u) * (shares / widths**2)[:, None]
            constants.append(np.abs(slopes.sum(axis=-1)).max())
        return with_exponents(spectrum_of(self.weights, np.array(constants)))


def make_multiview(
    n_features: int, n_components: int = 5, *, random_state: Any = None
) -> MultiviewDensity:
    """Make a finite multiview model, in which each marginal has two bumps.

    Parameters
    ----------
    n_features : int
        The dimension.
    n_components : int, default=5
        The rank.
    random_state : int, RandomState or Generator, default=None
        The seed of the weights and the bumps.

    Returns
    -------
    MultiviewDensity
        The density.

    Examples
    --------
    >>> from skmultiview.datasets import make_multiview
    >>> make_multiview(4, random_state=0).sample(100, random_state=0).shape
    (100, 4)
    """
    rng = generator(random_state)
    shape = check_count(n_components, "n_components"), check_count(n_features, "n_features"), 2
    widths = rng.uniform(0.35, 0.7, shape)
    return MultiviewDensity(
        weights=rng.dirichlet(np.full(n_components, 5.0)),
        shares=rng.dirichlet([3, 3], shape[:2]),
        starts=rng.random(shape) * (1 - widths),
        widths=widths,
    )


def make_nl_class(
    n_features: int,
    alpha: float,
    beta: float,
    *,
    n_components: int = 1024,
    random_state: Any = None,
) -> MultiviewDensity:
    """Make a density of an NL-class with given exponents.

    The class has ``W_k = (k + 1) ** -alpha`` and ``L_k = L_1 * k ** beta``.
    Each marginal is one bump, placed at random. The first component's have width 0.8, so
    ``L_1 = 10 / (sqrt(3) * 0.8 ** 2)``, about 9.02, and later ones narrow to meet ``L_k``.

    Parameters
    ----------
    n_features : int
        The dimension.
    alpha, beta : float
        How fast the weights fall, and the Lipschitz constants rise.
    n_components : int, default=1024
        Where the series is cut. Its weights are rescaled, which keeps it within the class.
    random_state : int, RandomState or Generator, default=None
        The seed of the bumps' places.

    Returns
    -------
    MultiviewDensity
        The density.
    """
    shape = check_count(n_components, "n_components"), check_count(n_features, "n_features"), 1
    ranks = np.arange(1.0, n_components + 2)
    weights = -np.diff(ranks ** -check_positive(alpha, "alpha"))
    widths = np.ones(shape) * 0.8 * ranks[:-1, None, None] ** (-check_positive(beta, "beta") / 2)
    starts = generator(random_state).random(shape) * (1 - widths)
    return MultiviewDensity(weights / weights.sum(), np.ones(shape), starts, widths)


def l1_distance(model: Any, truth: Any, n_samples: int = 20_000, random_state: Any = 0) -> float:
    """Estimate the L1 distance between a fitted density and a known one.

    It uses ``|p - q|_1 = 2 E_p[max(1 - q / p, 0)]``, whose terms are bounded, so the standard
    error is at most ``1 / sqrt(n_samples)`` in any dimension.

    Parameters
    ----------
    model : object with ``score_samples``
        The estimate, which must integrate to 1.
    truth : object with ``score_samples`` and ``sample``
        The known density.
    n_samples : int, default=20000
        The draws from the truth.
    random_state : int, RandomState or Generator, default=0
        Their seed. It starts a stream of its own, so the training rows' seed may be reused.

    Returns
    -------
    float
        The distance, from 0 to 2.
    """
    seed = int(generator(random_state).integers(2**31))
    X = truth.sample(check_count(n_samples, "n_samples"), random_state=seed)
    log_ratio = model.score_samples(X) - truth.score_samples(X)
    return float(2 * np.mean(1 - np.exp(np.minimum(log_ratio, 0))))
