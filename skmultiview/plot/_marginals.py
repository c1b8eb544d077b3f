"""Plots of one-feature and two-feature marginals."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap, to_rgba
from matplotlib.patches import Patch

from .._utils.checks import check_levels, check_option, check_positive
from .._utils.typing import Array, Table
from ._raster import Raster, region_levels
from ._scale import Scale, positions


class MarginalDisplay:
    """The exact marginal of one or two features, shaded by its highest-density regions.

    A label against a number is drawn as a violin for each label, shaded by the regions of the
    number given that label. Create one with `from_estimator`.

    Attributes
    ----------
    density : ndarray
        The density in each bin, with an axis for each feature.
    masses, levels : ndarray
        The mass of each region, largest first, and the density at its border, before any blur.
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self, scales: list[Scale], density: Array, masses: Array, rows: Array | None, blur: Any
    ) -> None:
        self._scales, self._rows, self.density, self.masses = scales, rows, density, masses
        volumes = np.prod(np.meshgrid(*(np.diff(s.edges) for s in scales), indexing="ij"), axis=0)
        self._blur, self._bin_masses = blur, density * volumes
        self.levels = region_levels(density, volumes, masses)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        features: Any = None,
        *,
        X: Table = None,
        masses: Any = (0.5, 0.8, 0.95),
        blur: float | str = "auto",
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
        blur : float or "auto", default="auto"
            The deviation of a Gaussian blur of contours and violins, as a share of each axis. At
            0 they are the model's own. ``"auto"`` takes 0.008 to 0.025, to leave few specks and
            move little mass, or 0 if the estimator has a bandwidth.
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
        if isinstance(blur, str):
            check_option(blur, "blur", ("auto",))
            blur = blur if estimator.bandwidth_ is None else 0
        else:
            check_positive(blur, "blur", or_zero=True)
        scales = [Scale.of(estimator, j) for j in chosen]
        mesh = np.stack(np.meshgrid(*(scale.centers for scale in scales), indexing="ij"), axis=-1)
        scores = estimator.marginal([s.column.name for s in scales])._log_density(
            mesh.reshape(-1, len(chosen))
        )
        rows = None if X is None else estimator._values(X)[:: len(X) // 2001 + 1, chosen]
        masses = np.unique(check_levels(masses, "masses"))[::-1]
        display = cls(scales, np.exp(scores).reshape(mesh.shape[:-1]), masses, rows, blur)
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
        if len(self._scales) == 1:
            self._plot_line(ax, color, shades)
        elif sum(scale.column.has_labels for scale in self._scales) == 1:
            self._plot_violins(ax, color, shades)
        else:
            self._plot_plane(ax, color, shades)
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
        if scale.is_coarse or spikes.all():
            for i, shade in enumerate(shades):
                ax.stairs(heights * (region == i), edges, fill=True, color=shade, lw=0)
            ax.stairs(heights, edges, color=color, baseline=None)
        else:
            x = np.union1d(scale.centers[~spikes], np.linspace(*scale.limits, 1000))
            curve = np.interp(x, scale.centers[~spikes], heights[~spikes])
            _shade(ax.fill_between, scale.place(x), 0, curve, curve, self.levels, shades)
            ax.plot(scale.place(x), curve, color=color)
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

    def _plot_violins(self, ax: Any, color: Any, shades: list[Any]) -> None:
        raster = Raster.of(self._scales, self._bin_masses)
        number = raster.numeric.index(True)
        image = self._blurred(raster)
        fill, scale = ax.fill_betweenx if number else ax.fill_between, self._scales[number]
        x, shown = scale.place(raster.centers[number]), self._scales[1 - number].limits[1]
        for label, masses in zip(
            raster.centers[1 - number], np.moveaxis(image, number, 1), strict=True
        ):
            if label < shown and masses.any():
                levels = region_levels(masses, 1 / masses.sum(), self.masses)
                half = 0.42 * masses / masses.max()
                _shade(fill, x, label - half, label + half, masses, levels, shades)
                fill(x, label - half, label + half, where=half > 0.004, fc="none", ec=color, lw=0.8)
        if self._rows is not None:
            jitter = np.random.default_rng(0).uniform(-0.08, 0.08, (len(self._rows), 1))
            self._mark(ax, self._rows + jitter * np.logical_not(raster.numeric))

    def _plot_plane(self, ax: Any, color: Any, shades: list[Any]) -> None:
        x, y = self._scales
        if x.is_coarse or y.is_coarse:
            ax.pcolormesh(
                x.place(x.edges),
                y.place(y.edges),
                self.density.T,
                norm=BoundaryNorm([-1, *_borders(self.levels, self.density)], len(shades)),
                cmap=ListedColormap(shades),
            )
        else:
            centers, image, levels = [x.centers, y.centers], self.density, self.levels
            if self._blur:
                raster = Raster.of(self._scales, self._bin_masses)
                centers, image = raster.centers, self._blurred(raster)
                levels = region_levels(image, 1, self.masses)
            mesh, borders = (
                (x.place(centers[0]), y.place(centers[1]), image.T),
                _borders(levels, image),
            )
            ax.contourf(*mesh, borders, colors=shades[1:])
            ax.contour(*mesh, borders[:-1], colors=[color], linewidths=0.6)
        if self._rows is not None:
            self._mark(ax, self._rows)

    def _blurred(self, raster: Raster) -> Array:
        return raster.blurred(
            raster.clean_blur(self.masses) if self._blur == "auto" else self._blur
        )

    def _mark(self, ax: Any, rows: Array) -> None:
        x, y = self._scales
        ax.scatter(x.place(rows[:, 0]), y.place(rows[:, 1]), 3, "0.2", alpha=0.5, lw=0)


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
        blur: float | str = "auto",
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
        X, masses, blur, color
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
                estimator, pair, X=X, masses=masses, blur=blur, ax=ax, color=color, legend=False
            )
            ax.label_outer()
        figure.legend(
            handles=_swatches(displays[0, 0].masses, color), title="mass", loc="upper right"
        )
        return cls(displays, axes)


def _borders(levels: Array, density: Array) -> Array:
    """Close the levels above. Tied ones would leave a region no width, so they are parted."""
    return np.append(levels, 2 * density.max()) * (1 + 1e-9 * np.arange(-len(levels) - 1, 0))


def _shade(
    fill: Any, x: Array, low: Any, high: Array, density: Array, levels: Array, shades: list[Any]
) -> None:
    """Fill between two curves, in the shade of the region that each stretch is in."""
    regions = np.searchsorted(levels, density, "right")
    for i, shade in enumerate(shades[1:], 1):
        inside = regions == i
        fill(x, low, high, where=inside | np.append(False, inside[:-1]), color=shade, lw=0)


def _shades(count: int, color: Any) -> list[Any]:
    """Return a clear shade for the outside, then a deeper one for each region."""
    return [to_rgba(color, alpha) for alpha in np.linspace(0, 0.75, count + 1)]


def _swatches(masses: Array, color: Any) -> list[Patch]:
    named = zip(_shades(len(masses), color)[:0:-1], masses[::-1], strict=True)
    return [Patch(fc=shade, label=f"{100 * mass:g}%") for shade, mass in named]
