"""Rows set against a fitted density: a check of the fit, or of drift."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._model import Density
from .._model.discrepancy import column_distances, culprits, pair_distances
from .._model.moments import reference_draws
from .._table import Schema, reports
from .._utils.typing import Array, Table


@dataclass(frozen=True, eq=False)
class Comparison:
    """Where some rows disagree with a density. `LowRankHistogramDensity.compare` returns one.

    In both tables, ``distance`` is the total variation distance: the share of the rows that would
    have to move. ``chance`` is its mean where nothing has changed, and ``limit`` is the distance
    past which a row of the table is ``flagged``. The furthest past their limits come first.

    Attributes
    ----------
    columns : frame
        A row for each column. It also has the shares of ``missing`` cells, of those
        ``missing_in_fit`` and of ``new_labels``, and a count of the column's ``flagged_pairs``.
        A column is also flagged if it accounts for several of those.
    pairs : frame
        A row for each pair of columns. Its distance measures only their dependence. A pair is also
        flagged if it is ``weakened``: it has lost over half of the dependence that the model has.
    flagged : list
        The names of the flagged columns.
    """

    columns: Table
    pairs: Table
    flagged: list[Hashable]

    def __repr__(self) -> str:
        return f"Flagged columns: {self.flagged}\n\n{self.columns}\n\n{self.pairs}"


def compare(
    schema: Schema, model: Density, values: Array, features: list[int], threads: int
) -> Comparison:
    """Compare the rows' values of some features with the model."""
    columns, labelled = [schema.columns[j] for j in features], schema.labelled[features]
    names = [column.name for column in columns]
    values, draws = values[:, features].astype(float), reference_draws(model, threads)[:, features]
    new = _never_drawn(values, draws)
    new[:, labelled] = values[:, labelled] == [len(c.labels) for c in columns if c.has_labels]
    rare = np.column_stack([np.isnan(values).mean(axis=0), new.mean(axis=0)])
    values[new] = np.nan
    missing = np.array([column.missing for column in columns])
    unseen = np.where(labelled, [model.grid.axes[j].unseen for j in features], 2 / len(draws))
    usual = np.column_stack([missing, (1 - missing) * unseen])
    own = column_distances(values, draws, labelled, rare, usual, columns[0].n_rows)
    joint, lost = pair_distances(values, draws, labelled, columns[0].n_rows)
    excess = joint.excess + lost

    pairs, excesses = np.triu_indices(len(names), 1), np.zeros((len(names),) * 2)
    excesses[pairs] = excesses[pairs[::-1]] = excess
    flagged = culprits(own.excess > 0, excesses)
    by_column = own._asdict() | {
        "missing": rare[:, 0],
        "missing_in_fit": missing,
        "new_labels": rare[:, 1] * labelled,
        "flagged_pairs": np.count_nonzero(excesses, axis=1),
        "flagged": flagged,
    }

    def sorted_table(order: Array, cells: dict[str, Array], **keys: Array) -> Any:
        index = {key: [names[j] for j in which[order]] for key, which in keys.items()}
        return reports.table(schema, index, {name: cell[order] for name, cell in cells.items()})

    order = np.lexsort((own.limit - own.distance, ~flagged))
    return Comparison(
        sorted_table(order, by_column, column=np.arange(len(names))),
        sorted_table(
            np.lexsort((joint.limit - joint.distance, -excess)),
            joint._asdict() | {"weakened": lost > 0, "flagged": excess > 0},
            first=pairs[0],
            second=pairs[1],
        ),
        [names[j] for j in order if flagged[j]],
    )


def _never_drawn(values: Array, draws: Array) -> Array:
    """Mark the values beyond all draws, which the outer classes would hide, as for a constant."""
    low, high = draws.min(axis=0), draws.max(axis=0)
    # Draws keep to a lattice, whose values can differ a little from those that it was learned on.
    slack = np.finfo(np.float32).eps * np.maximum(-low, high) + 1e-3 * (high - low)
    return (values < low - slack) | (values > high + slack)
