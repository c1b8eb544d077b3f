"""Plots of a CP model's components and of their NL-spectrum."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np

from .._model import as_cp
from .._utils.checks import check_count
from .._utils.typing import Array
from ..theory import NLSpectrum, nl_spectrum
from ._scale import Scale, positions


class ComponentsDisplay:
    """The heaviest components of a CP model: a panel for each feature, a curve for each component.

    Create one with `from_estimator`.

    Attributes
    ----------
    weights : ndarray
        The weights of the components shown.
    axes_ : ndarray of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, weights: Array, axes: Array) -> None:
        self.weights, self.axes_, self.figure_ = weights, axes, axes[0].figure

    @classmethod
    def from_estimator(
        cls, estimator: Any, features: Any = None, *, n_components: int = 8, figure: Any = None
    ) -> Self:
        """Plot each component's histograms.

        Parameters
        ----------
        estimator : LowRankHistogramDensity
            Fitted with ``decomposition="cp"``. A small, given rank is the easiest to read.
        features : list of str or int, default=None
            By name or position. None takes the first six.
        n_components : int, default=8
            The most components to show.
        figure : matplotlib Figure, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ComponentsDisplay
            The display.
        """
        chosen, tensor = positions(estimator, features, most=6), as_cp(estimator._model.mixture)
        if tensor is None:
            raise ValueError("Only plain CP has components to plot. Fit with decomposition='cp'.")
        shown = np.argsort(-tensor.weights)[: check_count(n_components, "n_components")]
        shape = -(-len(chosen) // 3), min(len(chosen), 3)
        figure = figure or plt.figure(
            figsize=(3 * shape[1] + 1.5, 2.6 * shape[0]), layout="constrained"
        )
        axes = np.array([figure.add_subplot(*shape, i + 1) for i in range(len(chosen))])
        for ax, j in zip(axes, chosen, strict=True):
            scale = Scale.of(estimator, j)
            grid = estimator._model.grid.select([j])
            (codes, _), within_cells = grid.encode(scale.centers[:, None])
            heights = tensor.leaves.factor(j)[codes - 1, shown] * np.exp(within_cells)[:, None]
            style = {"marker": "o", "ls": ":"} if scale.column.has_labels else {}
            lines = ax.plot(scale.place(scale.centers), heights, **style)
            ax.set(ylabel="probability" if scale.column.has_labels else "density", ylim=(0, None))
            scale.dress(ax, "x")
        labels = [f"{weight:.1%}" for weight in tensor.weights[shown]]
        figure.legend(lines, labels, title="weight", loc="outside right upper")
        return cls(tensor.weights[shown], axes)


class SpectrumDisplay:
    """An NL-spectrum's envelopes against k, with the power laws fitted to them.

    Parameters
    ----------
    spectrum : NLSpectrum
        The spectrum, of a fitted model or of a known density.

    Attributes
    ----------
    axes_ : ndarray of two matplotlib Axes
        The panels of W and of L.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, spectrum: NLSpectrum) -> None:
        self.spectrum = spectrum

    @classmethod
    def from_estimator(cls, estimator: Any, *, axes: Any = None) -> Self:
        """Plot the spectrum of a fitted CP model.

        Parameters
        ----------
        estimator : LowRankHistogramDensity
            As for `~skmultiview.theory.nl_spectrum`.
        axes : two matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SpectrumDisplay
            The display.
        """
        return cls(nl_spectrum(estimator)).plot(axes)

    def plot(self, axes: Any = None) -> Self:
        """Draw the spectrum.

        Parameters
        ----------
        axes : two matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SpectrumDisplay
            The display itself.
        """
        if axes is None:
            axes = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")[1]
        spectrum = self.spectrum
        ranks, half = np.arange(1.0, len(spectrum.W) + 1), len(spectrum.W) // 2
        fall, rise = spectrum.slopes
        panels = [
            (spectrum.W, fall, "weight past k, $W_k$"),
            (spectrum.L, rise, "Lipschitz constant, $L_k$"),
        ]
        for ax, (envelope, slope, name) in zip(axes, panels, strict=True):
            ax.set(xscale="log", yscale="log", xlabel="components, k", ylabel=name)
            ax.plot(ranks[envelope > 0], envelope[envelope > 0], ".-")
            if np.ptp(envelope) < envelope.max() / 2:  # Do not magnify a flat envelope.
                ax.set_ylim(envelope.max() / 4, envelope.max() * 4)
            if np.isfinite(slope) and envelope[:half].all():
                law = ranks[:half] ** slope
                ax.plot(
                    ranks[:half],
                    law * np.exp(np.log(envelope[:half] / law).mean()),
                    "--",
                    label=f"slope {slope:.2f}",
                )
                ax.legend()
        self.axes_, self.figure_ = np.asarray(axes), axes[0].figure
        return self
