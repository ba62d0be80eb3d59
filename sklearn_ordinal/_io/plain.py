"""An estimator's attributes to and from builtins and arrays.

A stored file then names no private class, and holds nothing that skops would spoil: it loses
the boolean keys of a dict, and cannot load pandas' containers, or crashes on them.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

from narwhals.stable.v2.dependencies import get_pandas

from .._utils.extras import require
from .._utils.records import NAMES, RECORDS

KIND = "__record__"


def to_plain(value: Any) -> Any:
    """Replace each record or pandas object, at any depth, by a dict of its kind and its parts."""
    if type(value) in NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {KIND: NAMES[type(value)], **{n: to_plain(getattr(value, n)) for n in names}}
    if type(value) is dict:
        if any(type(key) not in (str, int) for key in value):
            return {KIND: "dict", "items": to_plain(list(value.items()))}
        return {key: to_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    if type(value).__module__.startswith("pandas") and (parts := _pandas_parts(value)):
        return to_plain(parts)
    return value


def from_plain(value: Any) -> Any:
    """Invert `to_plain`. A field that the dict lacks gets its default."""
    if type(value) is dict:
        items = {key: from_plain(item) for key, item in value.items()}
        return _maker(items.pop(KIND))(**items) if KIND in items else items
    return type(value)(map(from_plain, value)) if type(value) in (list, tuple) else value


def _pandas_parts(value: Any) -> dict[str, object] | None:
    """Return the name of a constructor in pandas, and the arguments that make this value."""
    pd = get_pandas()
    if value is pd.NA:
        return {KIND: "pandas.NA"}
    if isinstance(value, pd.DataFrame):
        axes = {"index": value.index, "columns": value.columns}
        return {KIND: "pandas.DataFrame", "data": value.to_numpy(), **axes}
    if isinstance(value, pd.Categorical):
        levels = {"categories": value.categories, "ordered": value.ordered}
        return {KIND: "pandas.Categorical", "values": value.tolist(), **levels}
    if isinstance(value, pd.Series):
        return {
            KIND: "pandas.Series",
            "data": value.values,
            "index": value.index,
            "name": value.name,
        }
    if isinstance(value, pd.Index):
        data = value.tolist() if value.nlevels > 1 else value.values
        return {KIND: "pandas.Index", "data": data, "name": value.name}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return {KIND: "pandas.array", "data": value.tolist(), "dtype": str(value.dtype)}
    return None


def _maker(kind: str) -> Callable[..., object]:
    if kind in RECORDS:
        return RECORDS[kind]
    if kind == "dict":
        return lambda items: dict(items)
    pd = require("pandas", "pandas")
    # No other name, since a file for skops must not be able to call any function.
    makers = {
        each.__name__: each
        for each in (pd.array, pd.Categorical, pd.DataFrame, pd.Index, pd.Series)
    }
    return (makers | {"NA": lambda: pd.NA})[kind.removeprefix("pandas.")]
