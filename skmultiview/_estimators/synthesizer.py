"""Synthetic tables from a joint density."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._rules import Domain, RuleSet, find_rules
from .._synthesis import FOLDS, Condition, Encoding, Generator, Identifier, closeness, realism
from .._table import Schema, is_frame, to_array, to_frame
from .._table.events import Event
from .._table.reading import read
from .._table.sources import LocalSource, Part
from .._utils.checks import check_count, generator
from .._utils.typing import Array, Table
from .low_rank import LowRankHistogramDensity
from .wrapper import DensityJob

#: More held-out rows than this hardly change what `evaluate` reports.
_EVALUATED_ROWS = 20_000


class DensitySynthesizer(DensityJob):
    """Draw synthetic rows that keep a table's types, missing cells and rules.

    Draws from a density get the table's ties and patterns of missing cells, are made to keep the
    rules of the training rows, and are thinned by boosted trees that tell them from real rows.

    This is no formal privacy guarantee, and the fitted estimator holds the training rows.

    Parameters
    ----------
    estimator : LowRankHistogramDensity, default=None
        The density. None is ``LowRankHistogramDensity()``. Its ``random_state`` and ``n_jobs``
        serve the synthesizer too.
    identifiers : str, int or a list of them, default=None
        Columns, by name or position, that get fresh placeholders and are not modelled. Text that
        is nearly all distinct is treated so without being named.

    Attributes
    ----------
    rules_ : list of str
        The rules that hold in the training rows beyond chance, and in every synthetic row.
    estimator_ : LowRankHistogramDensity
        The fitted density. After the table's columns it has one for each narrow gap between two
        ordered columns, and one for each pattern of missing cells.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skmultiview import DensitySynthesizer
    >>> rng = np.random.default_rng(0)
    >>> bills = pd.DataFrame(rng.integers(90, size=(200, 2)), columns=["food", "wine"])
    >>> synthesizer = DensitySynthesizer().fit(bills.eval("total = food + wine"))
    >>> synthesizer.rules_
    ['total = food + wine']
    >>> synthesizer.sample(5, random_state=0).shape
    (5, 3)
    """

    estimator_: LowRankHistogramDensity
    rules_: list[str]
    _rules: RuleSet
    _generator: Generator
    _identifiers: dict[int, Identifier]
    _training: Array

    def __init__(self, estimator: Any = None, *, identifiers: Any = None) -> None:
        self.estimator = estimator
        self.identifiers = identifiers

    def fit(self, X: Table, y: None = None) -> Self:
        """Find the rules, fit the density, and learn how its draws differ from the rows.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The rows, in memory.
        y : None
            Ignored.

        Returns
        -------
        DensitySynthesizer
            The estimator itself.
        """
        density = self._density()
        density._parameters()  # Refuse bad parameters before reading any rows.
        schema, identifiers = self._describe(X, density.categorical_features)
        values, threads = np.array(schema.matrix(X), float, order="F"), density._threads()
        values[:, schema.ignored] = np.nan
        schema.refuse_infinity(values)
        if np.isnan(values).all():
            raise ValueError(f"X has {len(values)} sample(s), and no value to model in them.")
        domains = [Domain.of(*pair) for pair in zip(schema.columns, values.T, strict=True)]
        rules = find_rules(values, domains)
        encoding = Encoding.of(values, domains, rules)
        _widen(density, schema, len(encoding.columns))
        rows = Part(encoding.encode(values, np.ones(values.shape, bool)), np.ones(len(values)))
        density._fit(LocalSource(replace(schema, columns=encoding.columns), rows, threads))
        rng = generator(density.random_state)
        self._commit(
            schema,
            estimator_=density,
            rules_=list(map(str, rules.rules)),
            _rules=rules,
            _generator=Generator.fit(density._model, encoding, values, rng, threads),
            _identifiers=identifiers,
            _training=values,
        )
        return self

    def sample(self, n_samples: int = 1, random_state: Any = None, *, given: Any = None) -> Table:
        """Draw synthetic rows.

        Parameters
        ----------
        n_samples : int, default=1
            How many rows to draw. Leave it out if ``given`` has a row for each.
        random_state : int, RandomState or Generator, default=None
            The seed of this call.
        given : str, dict, frame or array-like, default=None
            An event that all rows meet, as in `LowRankHistogramDensity.probability`. Or a row of
            values for each new row: a frame or a dict of columns, which are kept with their
            missing cells, or an array or a list of dicts, whose missing cells are drawn.

        Returns
        -------
        frame or ndarray of shape (n_samples, n_features)
            The kind of table that `fit` was given, with its names and dtypes.
        """
        self._check_fitted()
        n_samples, rng = check_count(n_samples, "n_samples", least=0), generator(random_state)
        condition = self._condition(given)
        if (n_given := len(condition.cells)) != 1:
            if n_samples not in (1, n_given):
                raise ValueError(f"given has {n_given} rows, but n_samples is {n_samples}.")
            n_samples = n_given
        values = self._generator.sample(condition, n_samples, rng, self.estimator_._threads())
        columns = list(self._schema.columns)
        table = read(given) if self._identifiers and is_frame(given) else None
        own = dict(zip(table.names or (), table.columns, strict=True)) if table else {}
        for j, identifier in self._identifiers.items():
            if (raw := own.get(columns[j].name)) is None:
                columns[j], values[:, j] = identifier.fresh(n_samples, rng)
            else:
                columns[j], values[:, j] = identifier.kept(raw)
        if backend := self._schema.backend:
            return to_frame(columns, values, backend)
        return to_array(columns, values)

    def evaluate(self, X: Table, random_state: Any = 0) -> dict[str, float]:
        """Compare synthetic rows with real ones that were held out of `fit`.

        Good figures are no formal privacy guarantee. Identifiers are left out of all of them.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The held-out rows. At most 20,000 are used, with as many synthetic ones.
        random_state : int, RandomState or Generator, default=0
            The seed of the synthetic rows.

        Returns
        -------
        dict
            ``"realism"`` is ``2 * (1 - AUC)`` of boosted trees that tell synthetic rows from X:
            1 if they cannot, and 0 if they always can. ``"closeness"`` is how often a synthetic
            row lies nearer the training rows than a row of X does: 0.5 is ideal, and copying
            gives 1. ``"copies"`` and ``"broken_rules"`` are the shares of synthetic rows that
            equal a training row, and that break a rule. ``"held_out_copies"`` and
            ``"held_out_broken_rules"`` are the same for X.
        """
        real, rng, schema = self._values(X), generator(random_state), self._schema
        if len(real) < FOLDS:
            raise ValueError(f"evaluate needs at least {FOLDS} held-out rows. Got {len(real)}.")
        real = np.where(schema.ignored, np.nan, real[rng.permutation(len(real))[:_EVALUATED_ROWS]])
        schema.refuse_infinity(real)
        synthetic = np.where(schema.ignored, np.nan, self._values(self.sample(len(real), rng)))
        report = {
            "realism": realism(real, synthetic, schema.labelled),
            "closeness": closeness(self._training, real, synthetic, schema.labelled),
        }
        for prefix, rows in (("", synthetic), ("held_out_", real)):
            report[f"{prefix}copies"] = float(self._generator.training.copies(rows).mean())
            report[f"{prefix}broken_rules"] = float(self._rules.broken(rows).any(axis=1).mean())
        return report

    def _default(self) -> LowRankHistogramDensity:
        return LowRankHistogramDensity()

    def _condition(self, given: Any) -> Condition:
        schema, density, encoding = self._schema, self.estimator_._model, self._generator.encoding
        if given is None:
            return Condition.none(density, encoding)
        is_dict = isinstance(given, Mapping)
        if isinstance(given, str) or (is_dict and not any(map(np.ndim, given.values()))):
            event = Event.read(schema, given)
            self._check_given(event.row()[None])
            return Condition.of_event(density, encoding, event)
        self._check_given(values := np.where(schema.ignored, np.nan, schema.rows(given)))
        stated = ~np.isnan(values)
        if is_dict or is_frame(given):
            named = schema.distinct(given) if is_dict else schema.features_of(given)
            stated[:, slice(None) if named is None else named] = True
        return Condition.of_rows(density, encoding, values, stated)

    def _check_given(self, values: Array) -> None:
        self._schema.refuse_infinity(values)
        # A cell that is yet to be drawn is NaN too, so rules on missing cells cannot be judged.
        for rule in self._rules.rules:
            complete = ~np.isnan(values[:, [rule.target, *rule.sources]]).any(axis=1)
            if (broken := rule.broken(values) & complete).any():
                message = (
                    f"Row {broken.argmax()} of given breaks the rule {str(rule)!r}, and is kept."
                )
                warnings.warn(message, stacklevel=4)

    def _describe(self, X: Table, categorical: Any) -> tuple[Schema, dict[int, Identifier]]:
        """Return the schema in which all identifiers are ignored, and their placeholders."""
        seen = Schema.describe(X, categorical, type(self).__name__)
        try:
            given = self.identifiers
            named = [] if given is None or not np.size(given) else seen.positions(given)
        except ValueError as error:
            raise ValueError(f"identifiers: {error}") from None
        columns = (Identifier.hidden(c) if j in named else c for j, c in enumerate(seen.columns))
        schema = replace(seen, columns=tuple(columns)).settled()
        found = [j for j, column in enumerate(schema.columns) if column.identifier]
        raw = read(X).columns if found else []
        return schema, {j: Identifier.of(seen.columns[j], raw[j]) for j in found}


def _widen(density: LowRankHistogramDensity, schema: Schema, n_features: int) -> None:
    """Extend the parameters that have an entry for each feature to the further columns."""
    extra = n_features - len(schema.columns)
    if extra and density.bounds is not None:
        density.bounds = dict(zip(schema.names, density._parameters().pairs(schema), strict=True))
    for name in ("n_components", "n_bins"):
        if np.ndim(sizes := getattr(density, name)):
            setattr(density, name, [*sizes, *[max(sizes)] * extra])
