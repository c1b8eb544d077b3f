"""Plots of one-feature and two-feature marginals."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap, to_rgba
from matplotlib.patches import Patch

from .._utils.checks import check_levels
from .._utils.typing import Array, Table
from ._scale import Scale, positions


class MarginalDisplay:
    """The exact marginal of one or two features, shaded by its highest-density regions.

    Create one with `from_estimator`.

    Attributes
    ----------
    density : ndarray
        The density in each bin, with an axis for each feature.
    masses, levels : ndarray
        The mass of each region, largest first, and the density at its border.
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self, scales: list[Scale], density: Array, masses: Array, rows: Array | None
    ) -> None:
        self._scales, self._rows, self.density, self.masses = scales, rows, density, masses
        volumes = np.prod(np.meshgrid(*(np.diff(s.edges) for s in scales), indexing="ij"), axis=0)
        order = np.argsort(-density, axis=None)
        inside = np.searchsorted(np.cumsum((density * volumes).ravel()[order]), masses)
        self.levels = density.ravel()[order[np.minimum(inside, len(order) - 1)]]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        features: Any = None,
        *,
        X: Table = None,
        masses: Any = (0.5, 0.8, 0.95),
        ax: Any = None,
        color: Any = "C0",
        legend: bool = True,
    ) -> Self:
        """Plot a fitted density's marginal.

        Parameters
        ----------
        estimator : LowRankHistogramDensity
            The fitted density.
        features : str, int or a list of one or two, default=None
            By name or position. None takes the first two.
        X : frame or array-like, default=None
            Rows to mark, with all the estimator's columns. At most 2,000 are drawn.
        masses : array-like of floats in [0, 1], default=(0.5, 0.8, 0.95)
            The masses of the regions.
        ax, color, legend
            As in `plot`.

        Returns
        -------
        MarginalDisplay
            The display.
        """
        chosen = positions(estimator, features, most=2)
        if len(chosen) > 2:
            raise ValueError("A marginal plot takes one or two features. Use PairDisplay.")
        scales = [Scale.of(estimator, j) for j in chosen]
        mesh = np.stack(np.meshgrid(*(scale.centers for scale in scales), indexing="ij"), axis=-1)
        scores = estimator.marginal([s.column.name for s in scales])._log_density(
            mesh.reshape(-1, len(chosen))
        )
        rows = None if X is None else estimator._values(X)[:: len(X) // 2001 + 1, chosen]
        masses = np.unique(check_levels(masses, "masses"))[::-1]
        display = cls(scales, np.exp(scores).reshape(mesh.shape[:-1]), masses, rows)
        return display.plot(ax, color=color, legend=legend)

    def plot(self, ax: Any = None, *, color: Any = "C0", legend: bool = True) -> Self:
        """Draw the marginal.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        color : color, default="C0"
            The colour of the curve and the regions.
        legend : bool, default=True
            Whether to name the regions.

        Returns
        -------
        MarginalDisplay
            The display itself.
        """
        ax = ax or plt.subplots(layout="constrained")[1]
        shades = _shades(len(self.levels), color)
        (self._plot_line if len(self._scales) == 1 else self._plot_plane)(ax, color, shades)
        for scale, side in zip(self._scales, "xy", strict=False):
            scale.dress(ax, side)
        if legend:
            ax.legend(handles=_swatches(self.masses, color), title="mass")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _plot_line(self, ax: Any, color: Any, shades: list[Any]) -> None:
        [scale] = self._scales
        edges, widths = scale.place(scale.edges), np.diff(scale.edges)
        region = np.searchsorted(self.levels, self.density, "right")
        if scale.column.has_labels:
            ax.bar(
                scale.centers, self.density, 0.8 * widths, color=np.array(shades)[region], ec=color
            )
            ax.set_ylabel("probability")
            return
        # A narrow point mass would dwarf the curve, so it is marked with its probability.
        spikes = ~np.isnan(scale.points) & (widths < np.ptp(scale.limits) / 50)
        heights = np.where(spikes, 0, self.density)
        for i, shade in enumerate(shades):
            ax.stairs(heights * (region == i), edges, fill=True, color=shade, lw=0)
        ax.stairs(heights, edges, color=color, baseline=None)
        for point, mass in zip(
            scale.place(scale.points)[spikes], (self.density * widths)[spikes], strict=True
        ):
            ax.axvline(
                point, ymax=0.9 if mass > 0.01 else 0.05, color=color, lw=2, clip_on=mass <= 0.01
            )
            if mass > 0.01:
                ax.text(point, 0.91, f"{mass:.0%}", ha="center", transform=ax.get_xaxis_transform())
        if self._rows is not None:
            marks = scale.place(self._rows[:, 0])
            ax.plot(marks, np.zeros(len(marks)), "|", color="0.2", alpha=0.4)
        ax.set(ylabel="density", ylim=(0, 1.05 * heights.max() or 1))

    def _plot_plane(self, ax: Any, color: Any, shades: list[Any]) -> None:
        x, y = self._scales
        # Tied levels would leave a region no width, and contours need them to rise.
        borders = np.append(self.levels, 2 * self.density.max()) * (
            1 + 1e-9 * np.arange(-len(shades), 0)
        )
        if x.is_coarse or y.is_coarse:
            norm = BoundaryNorm([-1, *borders], len(shades))
            ax.pcolormesh(
                x.place(x.edges),
                y.place(y.edges),
                self.density.T,
                norm=norm,
                cmap=ListedColormap(shades),
            )
        else:
            mesh = x.place(x.centers), y.place(y.centers), self.density.T
            ax.contourf(*mesh, borders, colors=shades[1:])
            ax.contour(*mesh, borders[:-1], colors=[color], linewidths=0.6)
        if self._rows is not None:
            ax.scatter(
                x.place(self._rows[:, 0]), y.place(self._rows[:, 1]), 3, "0.2", alpha=0.5, lw=0
            )


class PairDisplay:
    """Every feature's marginal, and every pair's below them.

    Create one with `from_estimator`.

    Attributes
    ----------
    displays_ : dict of MarginalDisplay
        The panels, by (row, column).
    axes_ : ndarray of matplotlib Axes
        The square of axes. Those above the diagonal are hidden.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, displays: dict[tuple[int, int], MarginalDisplay], axes: Array) -> None:
        self.displays_, self.axes_, self.figure_ = displays, axes, axes[0, 0].figure

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        features: Any = None,
        *,
        X: Table = None,
        masses: Any = (0.5, 0.8, 0.95),
        figure: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot a fitted density's marginals, pair by pair.

        Parameters
        ----------
        estimator : LowRankHistogramDensity
            The fitted density.
        features : list of str or int, default=None
            By name or position. None takes the first six.
        X, masses, color
            As in `MarginalDisplay.from_estimator`.
        figure : matplotlib Figure, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PairDisplay
            The display.
        """
        names = [estimator._schema.names[j] for j in positions(estimator, features, most=6)]
        size = len(names)
        figure = figure or plt.figure(figsize=(2.1 * size + 0.6,) * 2, layout="constrained")
        axes, displays = figure.subplots(size, size, squeeze=False), {}
        for (row, column), ax in np.ndenumerate(axes):
            if column > row:
                ax.set_visible(False)
                continue
            pair = list(dict.fromkeys([names[column], names[row]]))
            displays[row, column] = MarginalDisplay.from_estimator(
                estimator, pair, X=X, masses=masses, ax=ax, color=color, legend=False
            )
            ax.label_outer()
        figure.legend(
            handles=_swatches(displays[0, 0].masses, color), title="mass", loc="upper right"
        )
        return cls(displays, axes)


def _shades(count: int, color: Any) -> list[Any]:
    """Return a clear shade for the outside, then a deeper one for each region."""
    return [to_rgba(color, alpha) for alpha in np.linspace(0, 0.75, count + 1)]


def _swatches(masses: Array, color: Any) -> list[Patch]:
    named = zip(_shades(len(masses), color)[:0:-1], masses[::-1], strict=True)
    return [Patch(fc=shade, label=f"{100 * mass:g}%") for shade, mass in named]
