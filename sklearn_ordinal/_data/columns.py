"""Reading the parameters that name columns of X."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.messages import listing


def find_columns(
    parameter: str,
    given: object,
    n_features: int,
    names: Sequence[str] | None,
    *,
    words: Sequence[str | None] = (),
) -> list[int]:
    """Return the positions of some `Columns`, each once, in the order given.

    ``words`` lists the special values that the parameter accepts. None selects no column and "all"
    selects every one; the caller handles any others. An empty selection is an error unless None is
    among them.
    """
    if (given is None or isinstance(given, str)) and given in words:
        return list(range(n_features if given == "all" else 0))
    several = np.iterable(given) and not isinstance(given, str)
    items: list[Any] = list(given) if several else [given]  # type: ignore[call-overload]
    if several and len(items) == n_features and all(map(_is_boolean, items)):
        items = np.flatnonzero(in_column_order(given, items, names)).tolist()
    index: dict[object, int] = {j: j % n_features for j in range(-n_features, n_features)}
    index.update((name, j) for j, name in enumerate(() if names is None else names))
    found = [_positions(item, index) for item in items]
    if all(found) and (found or None in words):
        return list(dict.fromkeys(j for positions in found for j in positions))
    known = "X has no column names; in a Pipeline, set_output(transform='pandas') keeps them"
    raise ValueError(
        f"{parameter} must be {''.join(f'{word!r}, ' for word in words)}a name or position "
        f"among the {n_features} feature(s) of X, a list of those, or one boolean for each; got "
        f"{given!r:.200}, and {known if names is None else f'the names are {listing(names, 30)}'}."
    )


def in_column_order(given: Any, values: list[Any], names: Sequence[str] | None) -> list[Any]:
    """Reorder the values of a pandas Series whose index is a permutation of X's columns.

    Anything else is read by position, and so is a Series with the default index.
    """
    if not nw.dependencies.is_pandas_series(given):
        return values
    labels, numbers = [str(label) for label in given.index], [str(j) for j in range(len(given))]
    columns = numbers if names is None else list(names)
    if labels in (numbers, columns) or sorted(labels) != sorted(columns):
        return values
    return [values[labels.index(column)] for column in columns]


def _is_boolean(item: object) -> bool:
    return isinstance(item, bool | np.bool_)


def _positions(item: object, index: dict[object, int]) -> list[int]:
    if _is_boolean(item) or not isinstance(item, str | Real):
        return []
    if item in index:
        return [index[item]]
    # The columns that a formula made of one factor: town[T.Bath], town[T.Cork].
    own = re.compile(re.escape(str(item)) + r"\[(?!.*\]:).*\]")
    return [j for name, j in index.items() if isinstance(name, str) and own.fullmatch(name)]
