"""Growing regions and charting them, with members that each leave out a fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._fit import divide, pool
from .._grid import Axis
from .._utils.parallel import thread_map
from .._utils.typing import Array
from .atlas import Atlas, Rows
from .regions import Regions

#: The regions of all members together, and the floats in their frames, set scoring's cost.
_MAX_REGIONS = 1024
_MAX_FLOATS = 2**19
_MEMBERS = 4
MAX_FEATURES = int((_MAX_FLOATS / _MEMBERS) ** 0.5)
#: More regions, or another member of the blend, must add this many nats a row to earn their time.
WORTHWHILE = 0.02


class Group(NamedTuple):
    """Members with equally many regions, and how far their histograms reach."""

    members: list[Regions]
    reach: int
    kept: int  #: The most members that go into the model.


@dataclass(eq=False)
class Committee:
    """Members that each leave out one fold, as those of the axis-aligned search do."""

    rows: Rows
    shares: Array
    upright_axes: list[Axis]
    threads: int
    tick: Callable[[], object]

    def __post_init__(self) -> None:
        parts = divide(self.rows.weights, self.shares, *self.rows[:-1])
        self.folds = [(Rows(*training), Rows(*held)) for training, held in parts]
        self.held_weights = np.concatenate([held.weights for _, held in self.folds], dtype=float)

    def groups(self, rng: np.random.Generator) -> list[Group]:
        """Grow the regions, and return the groups worth trying."""
        levels, n_folds = self._grow(rng), len(self.folds)
        # Coarser atlases reach further, for the rows that fall between or beyond the fine ones.
        groups = [Group(levels[0][:n_folds], 12, 1)]
        groups += [Group(level[:n_folds], 6, 1) for level in levels[1:-3][-1:]]
        # Scoring takes time for every region, so a small table's finest level keeps fewer members.
        kept = int(np.clip(self.rows.weights.sum() / 24 / len(levels[-1][0]), 2, _MEMBERS))
        return groups + [Group(level[: max(kept, n_folds)], 4, kept) for level in levels[1:][-1:]]

    def _grow(self, rng: np.random.Generator) -> list[list[Regions]]:
        """Return the members at 1, 2, 4, ... regions, for as long as doubling pays."""
        d, n_rotated = self.rows.placed.shape[1], self.rows.warped.shape[1]
        limit = min(_MAX_REGIONS, _MAX_FLOATS / d**2) / _MEMBERS
        limit = min(limit, self.rows.weights.sum() / (d + 4))
        members, levels = [Regions.whole(d, n_rotated)] * _MEMBERS, []
        merits: list[float] = []
        while True:
            results = thread_map(self._refine, list(enumerate(members)), self.threads)
            levels.append([regions for regions, _ in results])
            scores = pool([scores for _, scores in results], len(self.folds))
            # The blend's tails will be heavier than a Gaussian's, so outliers are capped.
            capped = np.maximum(scores, np.quantile(scores, 0.01))
            merits.append(np.average(capped, weights=self.held_weights) - WORTHWHILE * len(merits))
            self.tick()
            best = int(np.argmax(merits))
            if 2 * len(members[0]) > limit or len(levels) - best > 2:
                return levels[: best + 1]
            members = [regions.split(rng) for regions in levels[-1]]

    def score(self, group: Group) -> Array:
        """Return the held-out rows' log-densities under a group's atlases."""

        def run(member: int) -> Array:
            training, held = self.folds[member % len(self.folds)]
            atlas = Atlas.fit(group.members[member], training, self.upright_axes, group.reach)
            self.tick()
            return atlas.log_density(held.warped, held.upright)

        return pool(thread_map(run, range(len(group.members)), self.threads), len(self.folds))

    def finish(self, regions: Regions, reach: int) -> Atlas:
        """Refit a member on all rows."""
        regions = regions.refined(self.rows.placed, self.rows.weights, 3)
        self.tick()
        return Atlas.fit(regions, self.rows, self.upright_axes, reach)

    def _refine(self, task: tuple[int, Regions]) -> tuple[Regions, Array]:
        member, regions = task
        training, held = self.folds[member % len(self.folds)]
        regions = regions.refined(training.placed, training.weights, 6 if len(regions) > 1 else 1)
        return regions, regions.log_density(held.placed)
