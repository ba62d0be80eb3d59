"""Columns whose type has changed since the fit, as a CSV reader's guess does from batch to batch.

Values that plainly spell the same thing match: "TRUE" and True, "01" and 1, an ISO date and
that date, "NA" and a missing value. Where the type has changed and they do not, it is an error.
"""

import datetime as dt
import re
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from .._utils.messages import listing
from .._utils.types import Array
from .cells import Column, read_cells
from .text import text_remedy

# Some readers load these as missing values, and others as text.
MISSING_SPELLINGS = frozenset(
    ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None")
)
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_DATE = re.compile(r"[0-9]{4}([-/])[0-9]{2}\1[0-9]{2}([T ].+)?")
_DURATION = re.compile(r"(?:(-?\d{1,6}) days?,? \+?)?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?")
_CONVERTERS = {"time": "with pandas.to_datetime", "duration": "with pandas.to_timedelta"}


def parse(value: Hashable) -> Hashable:
    """Return the boolean, number, time, duration or None that text spells, or else the value."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text in MISSING_SPELLINGS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, found.groups("0"))
        return dt.timedelta(days, seconds, minutes=minutes, hours=hours)
    if _DATE.fullmatch(text):
        try:
            return dt.datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
        except ValueError:
            return value
    return _BOOLEANS.get(text.lower(), value)


def convert(name: Hashable, column: Column, fitted: str) -> Column:
    """Return a column that is no category as the kind that it had in fit, or raise."""
    found = column
    if column.kind == "text":
        parsed = read_cells(np.fromiter(map(parse, column.cells), object), name)
        found = parsed._replace(index=np.append(parsed.index, -1)[column.index])
    kinds = fitted, found.kind
    if found.kind in (fitted, "empty") or kinds == ("number", "boolean"):
        return found
    # A share may stand for a boolean, as an imputed mean does.
    if kinds == ("boolean", "number") and found.cells.min() >= 0 and found.cells.max() <= 1:
        return found
    how = _CONVERTERS.get(fitted, "as for the fit")
    now = f"it holds {column.kind} values, such as {_oddest(column)!r}. Convert it {how}."
    if fitted == "empty":
        if found.kind in ("number", "boolean"):
            return found
        raise ValueError(
            f"The column {name!r} was empty in fit, and now holds {column.kind} values. Drop it "
            "from both tables, or fit on rows that have such values."
        )
    if (fitted, column.kind) == ("number", "text"):
        now = text_remedy([cell for cell in column.cells if parse(cell) is not None])
    raise ValueError(f"The column {name!r} had {fitted} values in fit, but now {now}")


def _oddest(column: Column) -> Hashable:
    """Return text that spells nothing else, or failing that the largest value."""
    values = column.distinct()[0]
    return next((value for value in values if isinstance(parse(value), str)), values[-1])


class KnownValues:
    """The values that fit saw in one column of categories, segments or groups.

    ``values`` are builtins, as `Column.distinct` gives them, with None for the missing value.
    Unless ``exact``, other spellings of a value match it too.
    """

    def __init__(self, name: Hashable, values: Iterable[Hashable], exact: bool = False) -> None:
        self.name, self.values, self.exact = name, list(values), exact
        self._codes = {value: code for code, value in enumerate(self.values)}

    @cached_property
    def kind(self) -> str:
        """Return "text", "boolean", "number" or "empty". Times are kept as text."""
        types = set(map(type, self.values)) - {type(None)}
        if str in types:
            return "text"
        return "boolean" if types == {bool} else "number" if types else "empty"

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[int]]:
        codes: dict[Hashable, list[int]] = {}
        for code, value in enumerate(self.values):
            codes.setdefault(_meaning(value), []).append(code)
        return codes

    @cached_property
    def missing_code(self) -> int:
        """Return the code of a missing value: its own, that of its one spelling, or -1."""
        spelt = [code for value, code in self._codes.items() if value in MISSING_SPELLINGS]
        return self._codes.get(None, spelt[0] if len(spelt) == 1 else -1)

    def find(self, column: Column) -> tuple[Array, list[Hashable]]:
        """Return each row's position among the values or -1, and the values that got -1.

        Raise if there are such values and the column's type has changed.
        """
        values, index = column.distinct()
        if column.kind == "text" == self.kind:
            # Among text, as in a spreadsheet, the number 2 and "2" are one value.
            values = [value if value in self._codes else str(value) for value in values]
        codes = [self._code(value, column.kind) for value in values]
        unseen: list[Hashable] = [
            value for value, code in zip(values, codes, strict=True) if code < 0
        ]
        self._check_type(column, [value for value in unseen if parse(value) is not None])
        if self.missing_code < 0 and index.min() < 0:
            unseen.append(None)
        return np.array([*codes, self.missing_code])[index], unseen

    def _code(self, value: Hashable, kind: str) -> int:
        if value in self._codes:
            return self._codes[value]
        if self.exact:
            return -1
        if (meaning := _meaning(value)) is None:
            return self._codes.get(None, -1)
        # As text, "1.10" may be the version after "1.9", and no other spelling of "1.1".
        if kind == "text" == self.kind and isinstance(meaning, float) and not meaning.is_integer():
            return -1
        codes = self._by_meaning.get(meaning, [])
        return codes[0] if len(codes) == 1 else -1

    def _check_type(self, column: Column, unseen: list[Hashable]) -> None:
        if column.cells.dtype.kind == "f" and self._needs_integers:
            raise ValueError(
                f"The column {self.name!r} had integers in fit that floats cannot tell apart, "
                "but now holds floats. Load it as text or as the dtype 'Int64'."
            )
        if not unseen or self.kind in (column.kind, "empty"):
            return
        if column.kind in _CONVERTERS and type(_meaning(unseen[0])) in map(type, self._by_meaning):
            return  # later dates are to be expected
        known = [value for value in self.values if value is not None]
        raise ValueError(
            f"The column {self.name!r} had {self.kind} values in fit, {listing(known, 5)}, but "
            f"now it holds {column.kind} values, and {listing(unseen, 5)} match no single one of "
            "those. Give it the type that it had in fit, for instance with dtype= in "
            "pandas.read_csv or schema_overrides= in polars.read_csv."
        )

    @cached_property
    def _needs_integers(self) -> bool:
        return any(type(value) is int and float(value) != value for value in self.values)


def _meaning(value: Hashable) -> Hashable:
    if isinstance(value, str) and value.startswith("b'") and value.endswith("'"):
        value = value[2:-1]  # bytes, as the readers of SAS and ARFF files give
    found = parse(value)
    if isinstance(found, dt.datetime) and found.tzinfo:
        return found.astimezone(dt.UTC).replace(tzinfo=None)
    return found
