"""From centres to a grid and a CP tensor, each of whose factors is convolved with the kernel."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ..._grid import LEAST_MASS, Axis, Grid, empty_axis, label_axis
from ..._model import BlockTree, Density, Leaves, Mixture, normalized
from ..._table import Schema
from ..._table.sources import Part, Source
from ..._utils.parallel import thread_map
from ..._utils.typing import Array
from ..binning import check_bounds, unseen_share
from ..survey import Totals
from . import sphere
from .bins import kernel_axis, roughness
from .centers import Centers, count_rows
from .kernels import RULES, Kernel
from .states import Nodes, memberships

#: The most floats in all factors, which then take 128 MB, and the most states.
_MAX_CELLS, _MAX_STATES = 2**25, 4096
#: Wide tables give up states to keep the first. Codes have 16 bits, which sets the second.
_LEAST_BINS, _MAX_BINS = 128, 60_000
#: A factor of up to this many floats and bins costs next to nothing, so it is no coarser.
_FREE_CELLS, _FREE_BINS = 2**18, 4096
#: Fewer rows can afford a finer step than the kernel needs, down to this share of it.
_MANY_ROWS, _LEAST_STEP = 2**14, 1 / 8
#: For clustering, neighbouring labels are this many bandwidths apart.
_LABEL_DISTANCE = 4
#: The most draws that stand in for incomplete rows, beyond one for each centre.
_IMPUTATIONS = 2**15


@dataclass(frozen=True, eq=False)
class KernelSpecification:
    """The kernel estimate to fit. None leaves a limit to the budget."""

    bandwidth: float | str
    kernel: str
    spherical: bool
    bounds: list[tuple[float, float]]
    max_states: int | None
    max_bins: Array | None  #: For each feature.


def kernel_estimate(
    spec: KernelSpecification,
    source: Source,
    earlier: Centers | None,
    rng: np.random.Generator,
    threads: int,
) -> tuple[Density, Centers, float]:
    """Fit a source's rows and any earlier centres. Also return all centres, and the bandwidth."""
    schema, earlier = source.schema, earlier or Centers.none(source)
    n_rows = earlier.n_rows + sum(source.map(count_rows))
    if not n_rows:
        raise ValueError("There is nothing to fit: X has no rows, or every sample_weight is zero.")
    d, bandwidth = max(int(np.sum(~schema.labelled & ~schema.ignored)), 1), spec.bandwidth
    if isinstance(bandwidth, str):
        bandwidth = RULES[bandwidth](n_rows, d)
    kernel = Kernel.of(spec.kernel, d)
    if np.isfinite(spec.bounds).any():  # A centroid can hide a row that is out of bounds.
        for totals in source.map(Totals.of):
            check_bounds(spec.bounds, schema, totals)
    builder = _Builder(spec, schema, kernel, bandwidth, n_rows, threads)
    centers = earlier.including(source, n_rows, builder.steps)
    schema.refuse_infinity(centers.points.values)
    values = np.where(schema.ignored, np.nan, centers.points.values)
    values[:, schema.labelled] = np.rint(values[:, schema.labelled])
    if spec.spherical:
        builder = replace(builder, spec=replace(spec, bounds=sphere.bounds(values, schema)))
    points = builder.completed(Part(values, normalized(centers.points.weights)), rng)
    return builder.density(points), centers, float(bandwidth)


@dataclass(frozen=True, eq=False)
class _Builder:
    """Turns centres, whose weights sum to 1, into a density."""

    spec: KernelSpecification
    schema: Schema
    kernel: Kernel
    bandwidth: float
    n_rows: int
    threads: int

    @property
    def steps(self) -> Array:
        """For each feature, the distance within which values are merged."""
        share = np.clip(np.sqrt(self.n_rows / _MANY_ROWS), _LEAST_STEP, 1)
        return np.where(self.schema.labelled, 0.5, share * self.kernel.step * self.bandwidth)

    def completed(self, points: Part, rng: np.random.Generator) -> Part:
        """Replace each incomplete centre by draws of its missing values, given its others."""
        missing = np.isnan(points.values)
        if not missing.any() or missing.all():
            return points
        informative = ~missing.all(axis=1)
        values, weights = points.values[informative], normalized(points.weights[informative])
        unknown = missing.all(axis=0)
        missing = missing[informative] & ~unknown
        if not (incomplete := missing.sum(axis=1) > 0).any():
            return Part(values, weights)
        # The pilot follows the most complete rows. Its Gaussian kernel makes every row possible.
        guesses = values.copy()
        for j in np.flatnonzero(missing.any(axis=0)):
            known, count = ~missing[:, j], missing[:, j].sum()
            guesses[~known, j] = rng.choice(values[known, j], count, p=normalized(weights[known]))
        gaussian, bandwidth = Kernel.of("gaussian", 1), self.bandwidth * self.kernel.deviation
        trust = normalized(weights / (1 + 100 * missing.sum(axis=1)))
        pilot = replace(self, kernel=gaussian, bandwidth=bandwidth).density(Part(guesses, trust))
        copies = np.where(incomplete, np.ceil(weights * min(4 * self.n_rows, _IMPUTATIONS)), 1)
        rows = np.repeat(np.arange(len(values)), copies.astype(int))
        values, drawn = values[rows], incomplete[rows]
        values[drawn] = np.where(
            unknown, np.nan, pilot.fill_draws(values[drawn], rng, self.threads)
        )
        return Part(values, (weights / copies)[rows])

    def density(self, points: Part) -> Density:
        """Return the estimate for centres whose columns are each complete or wholly missing."""
        known = np.flatnonzero(~np.isnan(points.values[0]))
        values, weights, d = points.values[:, known], points.weights, max(len(known), 1)
        labelled = self.schema.labelled[known]
        nodes = list(map(Nodes.covering, values.T, self.steps[known]))
        bins = d * _LEAST_BINS if self.spec.max_bins is None else self.spec.max_bins.sum()
        most = min(self.spec.max_states or _MAX_STATES, max(_MAX_CELLS // bins, 1))
        scales = np.where(labelled, 1 / _LABEL_DISTANCE, self.bandwidth)
        shares = memberships(values, weights, nodes, min(most, len(values)), scales)
        # Each state's centres, with weights that sum to 1.
        state_weights, masses = weights @ shares, weights.repeat(np.diff(shares.indptr))
        given_state = shares.data * masses / np.maximum(state_weights, 1e-300)[shares.indices]
        members = csr_array((given_state, shares.indices, shares.indptr), shape=shares.shape)
        slope = roughness(Part(values, weights), scales * self.kernel.deviation)
        rank = len(state_weights)

        def factor(j: int) -> tuple[Axis, Array]:
            if j not in known:
                return empty_axis(), np.ones((1, rank))
            positions, own = nodes[known.searchsorted(j)]
            histograms = own.T.tocsr() @ members
            if self.schema.labelled[j]:
                return self._label_factor(j, positions, histograms, state_weights)
            bandwidths = np.full(rank, self.bandwidth)
            if self.spec.spherical and j == sphere.LONGITUDE:
                bandwidths = sphere.longitude_bandwidths(self.bandwidth, values[:, 0] @ members)
            most = min(_MAX_CELLS // (d * rank), _MAX_BINS)
            n_bins = min(_FREE_CELLS // rank, _FREE_BINS), max(most, _LEAST_BINS)
            if self.spec.max_bins is not None:
                n_bins = (self.spec.max_bins[j],) * 2
            images = self._images(j, positions)
            marginal = np.tile(histograms @ state_weights, len(images))
            axis = kernel_axis(
                np.concatenate(images),
                marginal,
                self.kernel,
                bandwidths,
                self.spec.bounds[j],
                slope,
                n_bins,
            )
            masses = self.kernel.convolve(histograms, images, bandwidths, axis.edges)
            if self.spec.spherical and j == sphere.LATITUDE:
                masses *= sphere.latitude_weights(axis.edges)
            return axis, masses.T

        axes, factors = zip(
            *thread_map(factor, range(len(self.schema.columns)), self.threads), strict=True
        )
        return self._assembled(axes, factors, state_weights)

    def _images(self, feature: int, nodes: Array) -> list[Array]:
        """Return the nodes, and their copies that bring back the mass beyond a bound."""
        if self.spec.spherical:
            return sphere.images(nodes) if feature == sphere.LONGITUDE else [nodes]
        return [nodes, *(2 * end - nodes for end in self.spec.bounds[feature] if np.isfinite(end))]

    def _label_factor(
        self, feature: int, labels: Array, histograms: csr_array, state_weights: Array
    ) -> tuple[Axis, Array]:
        """Labels are not smoothed, but one pseudo-row makes every combination possible."""
        column = self.schema.columns[feature]
        counts = np.bincount(labels.astype(int), histograms @ state_weights, len(column.labels))
        axis = label_axis(counts * self.n_rows, column.ordered, unseen_share(column, 1))
        masses = np.outer(axis.reference[1:-1] / self.n_rows, np.ones(len(state_weights), "f4"))
        entries = histograms.tocoo()
        np.add.at(masses, (axis.bins_of(labels[entries.row]), entries.col), entries.data)
        return axis, masses

    def _assembled(
        self, axes: tuple[Axis, ...], factors: tuple[Array, ...], state_weights: Array
    ) -> Density:
        """Normalise the bins' masses, and add the tails."""
        # The model multiplies up to five masses at a time, which must not underflow.
        floor = max(LEAST_MASS ** (5 / min(len(axes), 5)), 1e-36) * bool(self.kernel.power)
        complete, weighed = [], []
        for axis, masses in zip(axes, factors, strict=True):
            own = np.empty((len(masses) + 2, len(state_weights)), np.float32, order="F")
            totals = np.maximum(masses.sum(axis=0), 1e-30) / (1 - axis.unseen)
            least = floor if axis.gaps else 0
            np.maximum(masses, least * totals, out=own[1:-1])
            own[1:-1] /= totals
            own[0], own[-1] = least, max(least, axis.unseen)
            complete.append(own)
            reference = np.einsum("cs,s->c", own, state_weights)
            weighed.append(replace(axis, reference=normalized(reference)))
        tensor = BlockTree.cp(normalized(state_weights), Leaves.stack(complete))
        return Density(Grid(weighed), Mixture.of([tensor]))
