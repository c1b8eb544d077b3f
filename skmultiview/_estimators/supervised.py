"""What the classifier and the regressor share: a table with its target, and a pool fitted to it."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from .._fit import Survey, learn_grid
from .._fit.candidates import is_cp
from .._fit.supervised import FINAL_PASSES, solve_supervised
from .._grid import Grid
from .._model import Density
from .._model.pool import Pool
from .._table import Schema
from .._table.sources import LocalSource, Part
from .._utils.checks import generator
from .._utils.typing import Array, Table
from .low_rank import LowRankHistogramDensity
from .wrapper import DensityJob, incomplete_features

#: The target's name in the joint table. It is no string, so no feature has it.
_TARGET_NAME = ("y",)


class SupervisedJob(DensityJob):
    """Predicts from a joint table: the target, the features, then indicators of missing cells."""

    _pool: Pool
    _joint: LowRankHistogramDensity  #: Of the target and all features.
    _indicated: Array  #: The features that have an indicator.

    def _joint_values(self, X: Table) -> Array:
        values = self._values(X)
        self._schema.refuse_infinity(values)
        return _joined(np.full(len(values), np.nan), values, self._indicated)


def is_automatic(density: Any) -> bool:
    """Whether a density leaves its structure and rank to be chosen."""
    if not isinstance(density, LowRankHistogramDensity):
        return False
    given = density._parameters()
    free_rank = isinstance(given.n_components, str) and given.n_components == "auto"
    free_kind = given.decomposition == "auto" and given.bandwidth is None
    return free_rank and free_kind and given.solver != "tensorly"


def check_target(y: Any, source: LocalSource, dtype: Any) -> Array:
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
    check_consistent_length(source.rows.weights, y)
    if not source.rows.weights.any():
        raise ValueError("There is nothing to fit: every sample_weight is zero.")
    return y


def joint_table(source: LocalSource, y: Array, indicated: Array, *, labels: bool) -> LocalSource:
    """Put the target before the features, and indicators of some features' gaps after them."""
    schema, weights = source.schema, source.rows.weights
    [target] = Schema.describe(y[:, None], [labels], schema.owner, weights).settled().columns
    [flag] = Schema.describe(np.array([[False], [True]]), None, schema.owner).settled().columns
    flags = (replace(flag, name=("missing", schema.names[j])) for j in indicated)
    columns = replace(target, name=_TARGET_NAME), *schema.columns, *flags
    values = _joined(target.to_numbers(y), source.rows.values[:], indicated)
    return replace(source, schema=replace(schema, columns=columns), rows=Part(values, weights))


def joint_density(density: Any, schema: Schema, n_indicators: int) -> LowRankHistogramDensity:
    """Return a density whose parameters for each feature also cover the joint table's columns."""
    joint, d = clone(density), len(schema.columns)
    for name in ("n_components", "n_bins"):
        if np.ndim(sizes := getattr(density, name)):
            if len(sizes) != d:
                raise ValueError(f"{name} has {len(sizes)} entries, but X has {d} features.")
            setattr(joint, name, [max(sizes), *sizes, *[2] * n_indicators])
    if density.bounds is not None:
        joint.bounds = [None, *density._parameters().pairs(schema), *[None] * n_indicators]
    return joint


def fit_pool(
    density: LowRankHistogramDensity, source: LocalSource, y: Array, groups: Any, *, labels: bool
) -> dict[str, Any]:
    """Run the supervised search. Return a job's fitted state."""
    indicated = incomplete_features(source)
    table = joint_table(source, y, indicated, labels=labels)
    joint = joint_density(density, source.schema, len(indicated))
    rng = generator(joint.random_state)
    with joint._progress() as tick:
        survey = Survey.of(table, rng, groups)
        spec = joint._parameters().resolve(table.schema, survey)
        target, *others = learn_grid(spec, table.schema, survey, table.threads).axes
        grid = Grid([replace(target, unseen=0), *others])  # No new class is ever predicted.
        pool = solve_supervised(spec, table, survey, grid, len(indicated), rng, tick)
    features, mixture = pool.experts[0]
    joint = joint_density(density, source.schema, len(features) - len(source.schema.columns) - 1)
    joint._publish(
        table.schema.select(features),
        Density(grid.select(features), mixture),
        "cp" if is_cp(mixture.members[0]) else "blocks",
        _stream=None,
        smoothing_=np.nan,
        bandwidth_=None,
        solver_="em",
        n_iter_=FINAL_PASSES,
        converged_=True,
    )
    return {"_pool": pool, "_joint": joint, "_indicated": indicated}


def _joined(target: Array, values: Array, indicated: Array) -> Array:
    return np.column_stack([target, values, np.isnan(values[:, indicated])])
