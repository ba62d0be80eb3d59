"""A wrapper's own check of a frame's columns.

Another package's model may read columns by position whatever their names, and take the
number 1 for a category that is new beside the text "1". Either would void a promise.
"""

from collections import UserList
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._data.columns import find_columns
from ..._data.features import Features
from ..._utils.messages import listing
from ..._utils.records import stored_as
from ..._utils.types import Estimator, TableLike
from .nested import first_step, is_formula


@stored_as("schema")
class Schema(NamedTuple):
    """What the frame in fit was like.

    Attributes
    ----------
    names : all its columns; None if the model picks its own by name.
    kinds : by name, the `Column.kind` of each one that the model reads.
    """

    names: list[str] | None
    kinds: dict[str, str]

    def check(self, table: TableLike) -> None:
        """Raise if X is a frame whose columns have other names or types."""
        if not isinstance(table, Features) or table.names is None:
            return
        if self.names not in (None, table.names):
            raise ValueError(
                f"X has the columns {listing(table.names)}, but the feature names in fit "
                f"were {listing(self.names or [])}. Pass the same columns in the same order."
            )
        numeric = {"number", "boolean"}
        for j, name in enumerate(table.names):
            fitted = self.kinds.get(name)
            if fitted is None or (table.numbers[j] and fitted in numeric):
                continue
            found = table.column(j).kind
            if found not in (fitted, "empty") and {found, fitted} != numeric:
                raise ValueError(
                    f"The column {name!r} had {fitted} values in fit, but now it holds {found} "
                    "values, which the estimator may misread. Give it the type that it had in "
                    "fit, for instance with dtype= in pandas.read_csv or schema_overrides= in "
                    "polars.read_csv."
                )


def fit_schema(table: TableLike, model: Estimator) -> Schema | None:
    """Describe a frame that a fitted model reads."""
    if not isinstance(table, Features) or table.names is None:
        return None
    kinds, reader = {}, first_step(model)
    for j in used_columns(table, model):
        with suppress(TypeError):  # cells such as lists are the estimator's own business
            if (kind := table.column(j).kind) != "empty":
                kinds[table.names[j]] = kind
    by_name = hasattr(reader, "transformers_") and hasattr(reader, "feature_names_in_")
    return Schema(None if by_name else table.names, kinds)


def used_columns(table: Features, model: Estimator, unchecked: Sequence[int] = ()) -> list[int]:
    """Return the positions of the columns that a fitted model reads, less the ``unchecked``.

    A Formula or a ColumnTransformer at its start may drop some. Any other step reads all.
    """
    if is_formula(reader := first_step(model)):
        used = reader._locate(table, reader._used + reader._kept)
    else:
        steps = getattr(reader, "transformers_", [("", reader, slice(None))])
        used = [j for _, step, own in steps if step != "drop" for j in _positions(table, own)]
    return sorted(set(used).difference(unchecked))


def _positions(table: Features, columns: object) -> list[int]:
    """Return the positions of the columns that a ColumnTransformer gives to one of its steps."""
    if isinstance(columns, UserList):  # scikit-learn 1.6's remainder, which warns when it is read
        columns = columns.data
    if not isinstance(columns, slice):
        columns = getattr(columns, "array", columns)  # scikit-learn reads a Series by position
        return find_columns("columns", columns, table.shape[1], table.names, words=[None])
    start, stop, names = columns.start, columns.stop, table.names or []
    start = names.index(start) if isinstance(start, str) else start
    stop = names.index(stop) + 1 if isinstance(stop, str) else stop  # a name is included
    return list(range(table.shape[1])[start:stop])
