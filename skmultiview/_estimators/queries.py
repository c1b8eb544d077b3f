"""The exact queries of a fitted low-rank histogram, in the user's names and types."""

from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, Self

import numpy as np

from .._model import Density
from .._model.density import IMPOSSIBLE_CONDITION
from .._table import fill
from .._table.events import Event
from .._table.reading import is_named_series, is_records
from .._table.writing import fill_records
from .._utils.checks import check_levels, check_option, generator_for_rows
from .._utils.typing import Array, Table
from .summaries import Summaries


class Queries(Summaries):
    """Marginals, conditionals, events, boxes, quantiles and imputation."""

    def marginal(self, features: Hashable | Sequence[Hashable]) -> Self:
        """Return the density of some features, with the others integrated out.

        Parameters
        ----------
        features : str, int or a list of them
            The features to keep, by name or position, in the order wanted.

        Returns
        -------
        LowRankHistogramDensity
            A fitted estimator over those features.
        """
        self._check_fitted()
        keep = self._schema.positions(features)
        return self._derived(
            self._model.restrict(np.full(self._model.n_features, np.nan), keep), keep
        )

    def conditional(self, event: Any = None, *, given: Any = None) -> Self:
        """Return the density given an event.

        Parameters
        ----------
        event : str or dict
            As in `probability`. A feature that is fixed at a value drops out, and one that is held
            to a range or a set stays. In a dict, a missing value integrates its feature out.
        given : str or dict, default=None
            Another name for ``event``.

        Returns
        -------
        LowRankHistogramDensity
            A fitted estimator over the features that stay, in their order.

        Raises
        ------
        ValueError
            If the event has probability zero.
        """
        self._check_fitted()
        if event is not None and given is not None:
            raise TypeError("Pass one event. To join two conditions, write 'and' between them.")
        condition = Event.read(self._schema, given if event is None else event)
        keep = [j for j in range(self._model.n_features) if j not in condition.fixed]
        if not keep:
            raise ValueError("The event fixes every feature, so none remains. Use score_samples.")
        return self._derived(self._given(condition, keep), keep)

    def cdf(self, X: Table) -> Array:
        """Return the probability that every feature is at most the row's value.

        Parameters
        ----------
        X : frame, dict or array-like of shape (n_samples, n_features)
            The upper corners. A missing value, or a feature absent from a dict, sets no limit.
            An unordered category must equal its label.

        Returns
        -------
        ndarray of shape (n_samples,)
            The joint CDF.
        """
        self._check_fitted()
        high = self._schema.rows(X)
        return self._box_mass(np.broadcast_to(np.nan, high.shape), high)

    def probability(
        self, event: Any = None, high: Table = None, *, given: Any = None, low: Table = None
    ) -> Any:
        """Return the probability of an event, or the mass of boxes.

        Call it as ``probability(event, given=None)`` or as ``probability(low, high)``.

        Parameters
        ----------
        event : str or dict
            A string in the syntax of ``DataFrame.query``, such as ``"0 < delay <= 30 and carrier
            in ['UA', 'AA']"``. Or a dict with a value, a set of values or a slice for each of some
            features, by name or position. A slice includes both its ends.
        high : frame, dict or array-like of shape (n_boxes, n_features) or (n_features,)
            The upper corners of boxes, which include their ends. A single corner serves every box.
            An infinite or missing value, or an absent feature, leaves that side open. An unordered
            category takes one label, or none. A box whose low exceeds its high is empty.
        given : str or dict, default=None
            An event to condition on, as in `conditional`.
        low : frame, dict or array-like of shape (n_boxes, n_features) or (n_features,)
            The lower corners. They may be passed first, in the place of ``event``.

        Returns
        -------
        float or ndarray of shape (n_boxes,)
            The probability of the event, or of each box.
        """
        self._check_fitted()
        if given is None and (_is_no_corner(event) or _is_no_corner(high)):
            given, high = high, None
        if low is None and high is None:
            return self._event_mass(event, {} if given is None else given)
        if given is not None or high is None or (event is None) == (low is None):
            raise TypeError("Call probability(event, given=None), or probability(low, high).")
        lows, highs = self._schema.rows(event if low is None else low), self._schema.rows(high)
        if len(lows) != len(highs):
            if 1 not in (len(lows), len(highs)):
                raise ValueError(f"low has {len(lows)} rows, but high has {len(highs)}.")
            lows, highs = np.broadcast_arrays(lows, highs)
        return self._box_mass(lows, highs)

    def label_probabilities(self, X: Table, target: Hashable) -> Array:
        """Return the probability of each label of one feature, given each row's other values.

        Parameters
        ----------
        X : frame, array-like of shape (n_samples, n_features), dict or list of dicts
            The rows, as in `quantiles`.
        target : str or int
            The feature, by name or position.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            In the order of the feature's `categories_`. Each row sums to 1.
        """
        self._check_fitted()
        j = self._schema.position(target)
        if not self._schema.labelled[j]:
            raise ValueError(
                f"Column {self._schema.names[j]!r} has no labels. Use quantiles or probability, or "
                "name it in categorical_features."
            )
        found = self._model.label_probabilities(self._partial(X, j), j, self._threads())
        return found[:, : len(self._schema.columns[j].labels)]

    def quantiles(self, X: Table, target: Hashable, q: Any) -> Array:
        """Return quantiles of one feature, given each row's other known values.

        Parameters
        ----------
        X : frame, array-like of shape (n_samples, n_features), dict or list of dicts
            The rows. Frames and dicts may have only some features, in any order. The target's own
            values are ignored.
        target : str or int
            The feature, by name or position.
        q : float or array-like of floats in [0, 1]
            The levels.

        Returns
        -------
        ndarray of shape (n_samples, len(q))
            Floats, or the labels of an ordered category, or datetime64 values in UTC.
        """
        self._check_fitted()
        j, levels = self._schema.position(target), check_levels(q, "q")
        column = self._schema.columns[j]
        if column.has_labels and not column.ordered:
            raise ValueError(
                f"Column {column.name!r} is an unordered category: it has no quantiles."
            )
        found = self._model.quantiles(self._partial(X, j), j, levels, self._threads())
        found = np.full_like(found, np.nan) if column.ignored else found
        return (
            column.representable(found) if column.kind == "numbers" else column.from_numbers(found)
        )

    def impute(self, X: Table, method: str = "mean", random_state: Any = None) -> Table:
        """Fill the missing cells, given each row's known ones.

        Parameters
        ----------
        X : frame, array-like of shape (n_samples, n_features), dict or list of dicts
            The rows, which are left unchanged. A frame may have only some features, in any order.
        method : {"mean", "sample"}, default="mean"
            ``"mean"`` fills in the conditional mean, rounded where the dtype is an integer, and
            the mode for a category. ``"sample"`` makes one joint draw a row.
        random_state : int, RandomState or Generator, default=None
            The seed for ``"sample"``.

        Returns
        -------
        frame, ndarray, dict or list of dicts
            A filled copy, in the kind of container that X is. Dicts gain the features they lack.
        """
        values = self._partial(X)
        if check_option(method, "method", ("mean", "sample")) == "mean":
            filled = self._model.fill_means(values, self._threads())
        else:
            rng = generator_for_rows(random_state, values)
            filled = self._model.fill_draws(values, rng, self._threads())
        columns, missing = self._schema.columns, np.isnan(values)
        if is_records(X):
            new = fill_records(columns, missing, filled)
            return [{**record, **cells} for record, cells in zip(X, new, strict=True)]
        if isinstance(X, Mapping) or is_named_series(X):
            if any(map(np.ndim, dict(X).values())):
                raise ValueError("impute takes a dict as one row. For more, pass a list of dicts.")
            return {**X, **fill_records(columns, missing, filled)[0]}
        if (own := self._schema.features_of(X)) is not None:
            return fill([columns[j] for j in own], X, missing[:, own], filled[:, own])
        return fill(columns, X, missing, filled)

    def _derived(self, model: Density, keep: list[int]) -> Self:
        raise NotImplementedError

    def _given(self, condition: Event, keep: list[int]) -> Density:
        """Return the density of some features, among them all the held ones, given an event."""
        self._check_values((row := condition.row())[None])
        if not condition.admits(row):
            raise ValueError(IMPOSSIBLE_CONDITION)
        sets = {keep.index(j): values for j, values in condition.held.items()}
        return self._model.restrict(row, keep).truncate(sets)

    def _event_mass(self, event: Any, given: Any) -> float:
        asked, condition = Event.read(self._schema, event), Event.read(self._schema, given)
        row = condition.row()
        keep = sorted(j for j in asked.sets | condition.sets if np.isnan(row[j]))
        if not keep and not condition.sets:
            return 1.0
        # Where all that is asked about is fixed, any feature serves to check the condition.
        model = self._given(condition, keep or [0])
        sets = {i: asked.sets[j] for i, j in enumerate(keep) if j in asked.sets}
        return model.mass(sets) * asked.admits(row)

    def _box_mass(self, low: Array, high: Array) -> Array:
        if self._schema.labelled.any():
            low, high = low.astype(float), high.astype(float)
        for j in np.flatnonzero(self._schema.labelled):
            column = self._schema.columns[j]
            if column.ordered:
                if len(column.labels) in low[:, j] or len(column.labels) in high[:, j]:
                    raise ValueError(
                        f"Column {column.name!r} got a label that is not in its order."
                    )
                continue
            ends = [np.where(np.isinf(side[:, j]), np.nan, side[:, j]) for side in (low, high)]
            if (abs(ends[0] - ends[1]) > 0).any():
                raise ValueError(
                    f"Column {column.name!r} is an unordered category, so it takes one label or a "
                    "missing value, and no range."
                )
            low[:, j] = high[:, j] = np.fmax(*ends)
        return self._model.probability(low, high, self._threads())


def _is_no_corner(argument: Any) -> bool:
    """Say whether an argument can only be an event. A dict of values could be a box's corner."""
    if isinstance(argument, Mapping):
        return any(isinstance(wanted, Set | slice) for wanted in argument.values())
    return isinstance(argument, str)
