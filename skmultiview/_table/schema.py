"""A table's columns: learned once, then used to read every later table the same way."""

import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from .._utils.checks import check_weights
from .._utils.typing import Array, Table
from .cells import Dtype, RawColumn, known_rows, objects
from .column import Column
from .reading import (
    as_array,
    column_names,
    is_frame,
    is_named_series,
    is_records,
    numeric_view,
    read,
)
from .text import is_unsplit


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]
    backend: str | None  #: The frame's library. An array's columns are named by position.
    owner: str  #: The estimator that messages name.
    weight_range: tuple[float, float] = (np.inf, 0)  #: The lightest row's, and the heaviest's.

    @classmethod
    def describe(
        cls, X: Table, categorical_features: Any, owner: str, sample_weight: Any = None
    ) -> "Schema":
        """Describe a table's rows of positive weight."""
        table = read(X)
        if not table.columns:
            shape = np.shape(X)
            raise ValueError(
                f"Found 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        weights = check_weights(sample_weight, len(table.columns[0]))
        rows = None if weights.all() else weights > 0
        weights = weights if rows is None else weights[rows]
        names = table.names or list(range(len(table.columns)))
        marked = _marked(categorical_features, names)
        columns = tuple(
            Column.describe(
                name, raw if rows is None else raw.take(rows), weights, categorical=j in marked
            )
            for j, (name, raw) in enumerate(zip(names, table.columns, strict=True))
        )
        weight_range = weights.min(initial=np.inf), weights.max(initial=0)
        return cls(columns, table.backend, owner, weight_range)

    def merged(self, other: "Schema") -> "Schema":
        self._check_columns(len(other.columns), other.names if other.backend else None)
        pairs = zip(self.columns, other.columns, strict=True)
        lightest, heaviest = zip(self.weight_range, other.weight_range, strict=True)
        return replace(
            self,
            columns=tuple(mine.merged(theirs) for mine, theirs in pairs),
            weight_range=(min(lightest), max(heaviest)),
        )

    def trimmed(self) -> "Schema":
        """Bound the size of a description that is still to be merged with others."""
        return replace(self, columns=tuple(column.trimmed() for column in self.columns))

    def extended(self, X: Table, sample_weight: Any) -> "Schema":
        """Describe this table together with a batch of more rows.

        Labels keep their indices, but a column may become `Column.ignored`, or cease to be.
        """
        self._numbers(X[:0] if is_frame(X) else as_array(X)[:0])  # Refuse other columns first.
        declared = [column.declared for column in self.columns]
        schema = self.merged(Schema.describe(X, declared, self.owner, sample_weight))
        return schema._settled([len(column.counts) for column in self.columns])

    def settled(self) -> "Schema":
        """Finish the description of all rows: find the identifiers, and order the labels."""
        schema = self._settled([0] * len(self.columns))
        filled = [column for column in schema.columns if column.kind != "nothing"]
        text = [column for column in filled if column.kind == "labels" and not column.declared]
        if text and len(text) == len(filled):
            first = text[0]
            unsplit = len(text) == 1 and is_unsplit(first.name, first.counts)
            if unsplit or all(column.identifier for column in text):
                raise ValueError(
                    f"Column {first.name!r} holds identifiers or whole lines of text, and X has "
                    "nothing else to model. Check the separator that the file was read with, or "
                    "name the column in categorical_features if these are labels."
                )
        return schema

    def select(self, features: Sequence[int]) -> "Schema":
        columns = [self.columns[j] for j in features]
        if self.backend is None:
            columns = [replace(column, name=j) for j, column in enumerate(columns)]
        return replace(self, columns=tuple(columns))

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @cached_property
    def labelled(self) -> Array:
        return np.array([column.has_labels for column in self.columns])

    @cached_property
    def ignored(self) -> Array:
        return np.array([column.ignored for column in self.columns])

    @cached_property
    def numeric(self) -> bool:
        return all(column.kind == "numbers" for column in self.columns)

    def position(self, feature: Hashable) -> int:
        """Find a feature by name or, failing that, by position."""
        return _position(feature, self.names)

    def positions(self, features: Any) -> list[int]:
        """Find one feature, or each of several."""
        several = np.iterable(features) and not isinstance(features, str)
        found = [self.position(feature) for feature in (features if several else [features])]
        if not found or len(set(found)) < len(found):
            raise ValueError(f"Name one or more features, each once. Got {features!r}.")
        return found

    def distinct(self, features: Collection[Hashable]) -> list[int]:
        """Find any number of features, none of which may be given twice."""
        found = [self.position(feature) for feature in features]
        if len(set(found)) < len(found):
            raise ValueError(f"A feature is given twice among {list(features)}.")
        return found

    def matrix(self, X: Table) -> Array:
        """Return the table as numbers. An array of plain numbers is not copied.

        A dict or a list of dicts may lack features, which then count as missing.
        """
        if isinstance(X, Mapping) or is_records(X):
            return self._named_values(X)
        self._warn_of_names(X)
        return self._numbers(X)

    def partial(self, X: Table, target: int | None = None) -> Array:
        """Like `matrix`, but a frame too may have only some features, in any order.

        A single dict or series is a question, so a label that was never seen is refused there.
        A frame that is read by position may lack the target.
        """
        if isinstance(X, Mapping) or is_named_series(X):
            return self._named_values(dict(X), refuse_unseen=True)
        if (features := self.features_of(X, target)) is None:
            return self.matrix(X)
        return self._some_numbers(X, features)

    def features_of(self, X: Table, target: int | None = None) -> list[int] | None:
        """Return the feature in each column of a frame, unless it has them all, in order."""
        if not is_frame(X) or (names := column_names(X)) == self.names:
            return None
        if self.backend is None:
            if len(names) == len(self.names) - 1 and target is not None and _all_text(names):
                return [j for j in range(len(self.names)) if j != target]
            if len(names) >= len(self.names) or not set(names) <= set(self.names):
                return None
        elif not set(names) <= set(self.names):
            raise ValueError(_describe_mismatch([n for n in self.names if n in names], names))
        return self.distinct(names)

    def blockwise(self, X: Table) -> Any:
        """Like `matrix`, but an array, which may be a mapped file, is converted slice by slice."""
        if self.numeric or type(X) not in (np.ndarray, np.memmap):
            return self.matrix(X)
        self.matrix(X[:1] if X.ndim else X)  # Refuse a wrong shape at once.
        return _Slices(self, X)

    def rows(self, X: Table | Mapping[Hashable, Any]) -> Array:
        """Read a query: a table, one row of it, or some features of either, by name.

        A label that was never seen is refused, since it is most likely misspelt.
        """
        if isinstance(X, Mapping):
            for feature, cells in X.items():
                column = self.columns[self.position(feature)]
                if column.identifier and known_rows(_cells(cells)).any():
                    raise ValueError(
                        f"Column {column.name!r} is an identifier, which the model knows nothing "
                        "of. Leave it out of the query."
                    )
        if isinstance(X, Mapping) or is_records(X) or is_named_series(X):
            return self._named_values(X if is_records(X) else dict(X), refuse_unseen=True)
        if (features := self.features_of(X)) is not None:
            return self._some_numbers(X, features, refuse_unseen=True)
        if not is_frame(X) and np.ndim(X) == 1:
            X = X[None] if isinstance(X, np.ndarray) else [list(X)]
        else:
            self._warn_of_names(X)
        return self._numbers(X, refuse_unseen=True)

    def refuse_partial(self, X: Table) -> None:
        """Hold a frame to the fitted columns and their order, as scikit-learn's own methods do."""
        if is_frame(X):
            self._check_columns(len(names := column_names(X)), names)

    def has_gaps(self, X: Table) -> bool:
        """Say whether a cell is missing from a column that is not ignored."""
        return bool((np.isnan(self._numbers(X)) & ~self.ignored).any())

    def refuse_infinity(self, values: Array) -> None:
        if (infinite := np.isinf(values)).any():
            name = self.names[int(infinite.any(axis=0).argmax())]
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")

    def _settled(self, fixed: list[int]) -> "Schema":
        # A table of frequencies has only labels, and each may have one row, weighed by its count.
        frequencies = self.weight_range[0] < self.weight_range[1] and all(
            column.kind in ("labels", "booleans", "nothing") for column in self.columns
        )
        pairs = zip(self.columns, fixed, strict=True)
        columns = tuple(column.settled(n, may_identify=not frequencies) for column, n in pairs)
        return replace(self, columns=columns)

    def _numbers(self, X: Table, *, refuse_unseen: bool = False) -> Array:
        if self.numeric and (view := numeric_view(X)):
            self._check_columns(view[0].shape[1], view[1])
            return view[0]
        table = read(X)
        self._check_columns(len(table.columns), table.names)
        values = np.empty((len(table.columns[0]), len(self.columns)), order="F")
        for j, (column, raw) in enumerate(zip(self.columns, table.columns, strict=True)):
            values[:, j] = column.encode(raw, refuse_unseen=refuse_unseen)
        return values

    def _some_numbers(self, X: Table, features: list[int], *, refuse_unseen: bool = False) -> Array:
        values = np.full((len(X), len(self.columns)), np.nan)
        for j, raw in zip(features, read(X).columns, strict=True):
            values[:, j] = self.columns[j].encode(raw, refuse_unseen=refuse_unseen)
        return values

    def _named_values(self, X: Any, *, refuse_unseen: bool = False) -> Array:
        """Read a list of dicts, or a dict of cells and of equally long lists of cells."""
        if isinstance(X, Mapping):
            given = {feature: _cells(cells) for feature, cells in X.items()}
            lengths = {len(cells) for cells in given.values()} - {1} or {1}
        elif all(isinstance(record, Mapping) for record in X):
            features, lengths = dict.fromkeys(chain.from_iterable(X)), {len(X)}
            given = {name: objects([record.get(name) for record in X]) for name in features}
        else:
            raise ValueError("X mixes dicts with other rows. Make every row a dict.")
        if len(lengths) > 1:
            raise ValueError(f"The lists in the dict differ in length: {sorted(lengths)}.")
        values = np.full((lengths.pop(), len(self.columns)), np.nan)
        for j, cells in zip(self.distinct(given), given.values(), strict=True):
            raw = RawColumn(cells, Dtype(cells.dtype))
            values[:, j] = self.columns[j].encode(raw, refuse_unseen=refuse_unseen)
        return values

    @cached_property
    def _has_names(self) -> bool:
        return _all_text(self.names)

    def _warn_of_names(self, X: Table) -> None:
        """Word it as scikit-learn does, for callers that filter on its message."""
        if self._has_names and not is_frame(X):
            message = "X does not have valid feature names, but {} was fitted with feature names"
        elif self.backend is None and is_frame(X) and _all_text(column_names(X)):
            message = "X has feature names, but {} was fitted without feature names"
        else:
            return
        warnings.warn(message.format(self.owner), UserWarning, stacklevel=2)

    def _check_columns(self, count: int, names: list[Hashable] | None) -> None:
        if self.backend and names is not None and names != self.names:
            raise ValueError(_describe_mismatch(self.names, names))
        if count != len(self.columns):
            raise ValueError(
                f"X has {count} features, but {self.owner} is expecting {len(self.columns)} "
                "features as input."
            )


@dataclass(frozen=True)
class _Slices:
    schema: Schema
    array: Array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice) -> Array:
        return self.schema._numbers(self.array[rows])


def _all_text(names: list[Hashable]) -> bool:
    return all(isinstance(name, str) for name in names)


def _cells(value: Any) -> Array:
    if isinstance(value, np.ndarray | np.datetime64 | np.timedelta64):
        return np.atleast_1d(value)
    if isinstance(value, slice | Set):
        raise ValueError(f"Got {value!r} as a cell. Only an event takes sets and slices.")
    return objects(list(value) if np.ndim(value) else [value])


def _position(feature: Hashable, names: list[Hashable]) -> int:
    if not isinstance(feature, bool | np.bool_):
        if feature in names:
            return names.index(feature)
        if isinstance(feature, Integral) and -len(names) <= int(feature) < len(names):
            return int(feature) % len(names)
    raise ValueError(f"There is no feature {feature!r}. The features are {_listed(names)}.")


def _marked(categorical_features: Any, names: list[Hashable]) -> set[int]:
    if categorical_features is None or (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    ):
        return set()
    if np.ndim(categorical_features) != 1:
        raise ValueError(
            "categorical_features must be 'from_dtype', or a list of names, positions or "
            f"booleans. Got {categorical_features!r}."
        )
    if np.asarray(categorical_features).dtype == bool:
        if len(categorical_features) != len(names):
            raise ValueError(f"categorical_features as a mask needs {len(names)} entries.")
        return set(np.flatnonzero(categorical_features).tolist())
    try:
        return {_position(feature, names) for feature in categorical_features}
    except ValueError as error:
        raise ValueError(f"categorical_features: {error}") from None


def _listed(names: Sequence[Hashable]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


def _describe_mismatch(fitted: list[Hashable], given: list[Hashable]) -> str:
    """Word it as scikit-learn does, for callers that match on its message."""
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "unseen at fit time": set(given) - set(fitted),
        "seen at fit time, yet now missing": set(fitted) - set(given),
    }
    for heading, names in differences.items():
        if names:
            lines = [f"- {name}\n" for name in sorted(names, key=str)[:5]]
            message += f"Feature names {heading}:\n" + "".join(lines)
    if not any(differences.values()):
        message += "Feature names must be in the same order as they were in fit.\n"
    return message
