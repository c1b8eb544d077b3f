"""What new rows are to be given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .._model import Density
from .._model.density import IMPOSSIBLE_CONDITION
from .._table.events import Event
from .._table.value_sets import ValueSet
from .._utils.typing import Array
from .encoding import Encoding


@dataclass(frozen=True, eq=False)
class Condition:
    """Fixed cells, for all new rows alike or for each, and ranges or sets for other columns."""

    cells: Array  #: Encoded rows, with NaN for what is to be drawn.
    fixed: Array  #: The columns and gaps to keep as they are, even where they are missing.
    #: Draws encoded rows, given some of `cells`.
    draw: Callable[[Array, np.random.Generator], Array]
    sets: Mapping[int, ValueSet] = field(default_factory=dict)

    @classmethod
    def of_rows(
        cls, density: Density, encoding: Encoding, values: Array, stated: Array
    ) -> "Condition":
        cells = encoding.encode(values, stated)
        fixed = ~np.isnan(cells[:, : len(encoding.domains)])
        fixed[:, : values.shape[1]] = stated
        return cls(cells, fixed, density.fill_draws)

    @classmethod
    def none(cls, density: Density, encoding: Encoding) -> "Condition":
        cells = np.full((1, density.n_features), np.nan)
        fixed = np.zeros((1, len(encoding.domains)), bool)
        return cls(cells, fixed, lambda cells, rng: density.sample(len(cells), rng))

    @classmethod
    def of_event(cls, density: Density, encoding: Encoding, event: Event) -> "Condition":
        if not event.admits(row := event.row()):
            raise ValueError(IMPOSSIBLE_CONDITION)
        exact = cls.of_rows(density, encoding, row[None], ~np.isnan(row)[None])
        for flag, pattern in enumerate(encoding.patterns, len(encoding.domains)):
            if event.held.keys() & set(pattern):  # A missing cell is in no range.
                exact.cells[0, flag] = 0
        if not (free := np.flatnonzero(np.isnan(exact.cells[0])).tolist()):
            return exact
        sets = {free.index(j): values for j, values in event.held.items()}
        conditional = density.restrict(exact.cells[0], free).truncate(sets)

        def draw(cells: Array, rng: np.random.Generator) -> Array:
            drawn = cells.copy()
            drawn[:, free] = conditional.sample(len(cells), rng)
            return drawn

        return replace(exact, draw=draw, sets=event.held)

    def admits(self, feature: int, cells: Array) -> Array:
        """Return a mask of the cells in a feature's set, which lie past an odd number of cuts."""
        cuts = self.sets[feature].cuts
        before, after = ([cut.value for cut in cuts if cut.after == side] for side in (False, True))
        return (np.searchsorted(before, cells, "right") + np.searchsorted(after, cells)) % 2 == 1

    def take(self, rows: Array | slice) -> "Condition":
        if len(self.cells) == 1:
            return self
        return replace(self, cells=self.cells[rows], fixed=self.fixed[rows])

    def expanded(self, n_rows: int) -> tuple[Array, Array]:
        """Return the cells and their mask, with a row for each draw."""
        cells = np.broadcast_to(self.cells, (n_rows, self.cells.shape[1]))
        return cells, np.broadcast_to(self.fixed, (n_rows, self.fixed.shape[1]))

    def groups(self, n_rows: int) -> Array:
        """Return a number for each row, which those with equal conditions share."""
        if len(self.cells) == 1:
            return np.zeros(n_rows, int)
        keys = np.hstack([np.nan_to_num(self.cells, nan=np.inf), self.fixed])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()
