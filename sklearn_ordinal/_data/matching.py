"""Matching categories that are equal but were typed or loaded differently.

People vary case and spaces: "Oslo", "OSLO ". A CSV reader guesses types batch by batch: "TRUE"
and True, "01" and 1, an ISO date and that date, "NA" and a missing value. All of these match.
Where a column's type has changed since the fit and its values do not match, it is an error.
"""

import datetime as dt
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from .._utils.messages import listing, warn
from .._utils.types import Array
from ..exceptions import LabelWarning
from .cells import Column, read_cells

# The position of each value by some key, or -1 where several values share the key.
Lookup = dict[Hashable, int]

# Some readers load these as missing values, and others as text.
MISSING_SPELLINGS = frozenset(
    ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None")
)
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_DATE = re.compile(r"([0-9]{4})([-/])([0-9]{1,2})\2([0-9]{1,2})([T ].+)?")
_DURATION = re.compile(r"(?:(-?\d{1,6}) days?,? \+?)?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?")
REMEDIES = {
    "number": "Convert it with pandas.to_numeric, where errors='coerce' makes NaN of other cells.",
    "boolean": "Convert it to True and False.",
    "time": "Convert it with pandas.to_datetime, and give its format.",
    "duration": "Convert it with pandas.to_timedelta.",
}

# Genotypes and credit ratings, such as Aa, AaBb and Aaa.
_REPEATED_LETTERS = re.compile(r"(?:([a-z])\1+(?!\1))+", re.IGNORECASE)
# In a text's `_shape`: capitals that neither start a word nor fill it, as in mW or aBXq.
_ODD_CAPITALS = re.compile(r"aA(?!aa)|AAa")
# Single letters that stand for words.
_INITIALS = ({"f", "m"}, {"n", "y"}, {"f", "t"})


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
    if found := _DATE.fullmatch(text):
        year, _, month, day, time = found.groups("")
        try:
            padded = f"{year}-{month:0>2}-{day:0>2}{time.replace(' UTC', 'Z')}"
            return dt.datetime.fromisoformat(padded)
        except ValueError:
            return value
    return _BOOLEANS.get(text.lower(), value)


def parse_column(name: Hashable, column: Column) -> Column:
    """Return a column of text as the numbers, booleans or times that its cells spell."""
    return read_cells(np.fromiter(map(parse, column.cells), object), name).take(column.index)


def holds_dates(column: Column) -> bool:
    """Tell whether most distinct values of a column of text are ISO dates."""
    sample = column.cells[:: 1 + len(column.cells) // 100]
    return 2 * sum(isinstance(parse(text), dt.datetime) for text in sample) > len(sample)


def convert(name: Hashable, column: Column, fitted: str) -> Column:
    """Return a column that is no category as the kind that it had in fit, or raise."""
    found = parse_column(name, column) if column.kind == "text" else column
    kinds = fitted, found.kind
    if found.kind in (fitted, "empty") or kinds == ("number", "boolean"):
        return found
    # A share may stand for a boolean, as an imputed mean does.
    if kinds == ("boolean", "number") and found.cells.min() >= 0 and found.cells.max() <= 1:
        return found
    if fitted == "empty":
        if found.kind in ("number", "boolean"):
            return found
        raise ValueError(
            f"The column {name!r} was empty in fit, and now holds {column.kind} values. Drop it "
            "from both tables, or fit on rows that have such values."
        )
    values = column.distinct()[0]
    example = odd_value(values if column.kind == "text" else values[::-1])
    raise ValueError(
        f"The column {name!r} had {fitted} values in fit, but now it holds {column.kind} values, "
        f"such as {example!r}. {REMEDIES[fitted]}"
    )


def lost_integers(name: Hashable) -> ValueError:
    """Return the error for a column of long integer codes that has been loaded as floats."""
    return ValueError(
        f"The column {name!r} had integers in fit that floats cannot tell apart, but now holds "
        "floats. Load it as text or as the dtype 'Int64'."
    )


def odd_value(values: Sequence[Hashable]) -> Hashable:
    """Return an example for a message: text that `parse` cannot read, or else the first value."""
    return next((value for value in values if isinstance(parse(value), str)), values[0])


def _trim(value: Hashable) -> Hashable:
    """Return text in one Unicode form, with single spaces and no outer ones."""
    is_text = isinstance(value, str)
    return " ".join(unicodedata.normalize("NFKC", str(value)).split()) if is_text else value


def _fold(value: Hashable) -> Hashable:
    """Return text trimmed, and without case."""
    # By way of capitals, in which the Turkish dotless i is an ordinary I.
    return str(_trim(value)).upper().casefold() if isinstance(value, str) else value


def spelling(value: Hashable, ignores_case: bool) -> Hashable:
    """Return the form in which text is compared."""
    return _fold(value) if ignores_case else _trim(value)


def lookup(keys: Iterable[Hashable]) -> Lookup:
    """Return each key's position, or -1 for a key that repeats."""
    codes: Lookup = {}
    for code, key in enumerate(keys):
        codes[key] = -1 if key in codes else code
    return codes


def _group(
    values: Iterable[Hashable], key: Callable[[Hashable], Hashable]
) -> dict[Hashable, list[Hashable]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups


def _shape(text: Hashable) -> str:
    """Return "A" for each capital, "a" for each small letter, and a space for the rest."""
    return "".join("A" if c.isupper() else "a" if c.islower() else " " for c in str(text))


def _is_code(text: Hashable) -> bool:
    """Tell whether a text's case seems to carry meaning, as in "Aa" or "mW"."""
    return bool(_REPEATED_LETTERS.fullmatch(str(_trim(text))) or _ODD_CAPITALS.search(_shape(text)))


def _is_word(text: Hashable) -> bool:
    """Tell whether a text has three letters in a row, and is no code."""
    return "aaa" in _shape(text).lower() and not _is_code(text)


def _share(test: Callable[[Hashable], bool], values: Sequence[Hashable]) -> float:
    """Return the share of the texts with upper- or lowercase letters that pass the test."""
    cased = [text for text in values[:1000] if isinstance(text, str) and _shape(text).strip()]
    return sum(map(test, cased)) / max(len(cased), 1)


def _are_words(groups: dict[Hashable, list[Hashable]]) -> bool:
    """Tell whether a column's case carries no meaning, given its spellings grouped by `_fold`."""
    commonest = [group[0] for group in groups.values()]
    varied = [
        text for group in groups.values() if len(set(map(_trim, group))) > 1 for text in group
    ]
    if _share(_is_code, commonest) > 0.5 or any(_is_code(_fold(text)) for text in varied):
        return False
    return (
        all(map(_is_word, varied)) or _share(_is_word, commonest) >= 0.5 or {*groups} in _INITIALS
    )


def merge_spellings(what: str, counts: Counter[Hashable], *, declared: bool) -> Counter[Hashable]:
    """Return the counts with the spellings of each value added up under the commonest one.

    Values that differ only in outer spaces or Unicode form are always merged. Values that differ in
    case are merged only if they look like words, and not like codes such as "Aa" and "AA". The
    ``declared`` levels of a categorical dtype are never merged.
    """
    if len(set(map(_fold, counts))) == len(counts):
        return counts
    # Ties go to the tidier spelling, so that the order of the rows does not matter.
    spellings = sorted(counts, key=lambda text: (-counts[text], text != _trim(text), str(text)))
    groups = _group(spellings, _fold)
    are_words = _are_words(groups)
    if are_words == declared:
        remedy = "Make it plain text" if declared else "Clean it with .str.lower()"
        warn(
            f"Some values of {what} differ only by case or spaces: "
            f"{listing([group for group in groups.values() if group[1:]])}. They were kept apart, "
            f"since {'its dtype lists each' if declared else 'they look like codes'}. {remedy} if "
            f"they are the same{'' if declared else ', and otherwise make it a Categorical'}.",
            LabelWarning,
        )
    if declared:
        return counts
    merged = groups if are_words else _group(spellings, _trim)
    return Counter({group[0]: sum(counts[text] for text in group) for group in merged.values()})


class KnownValues:
    """The values that fit saw in one column of categories, segments or groups.

    ``values`` are builtins, as `Column.distinct` gives them, with None for the missing value.
    Unless ``exact``, other spellings of a value match it too.
    """

    def __init__(self, name: Hashable, values: Iterable[Hashable], exact: bool = False) -> None:
        self.name, self.values, self.exact = name, list(values), exact
        self._codes: Lookup = {value: code for code, value in enumerate(self.values)}

    @cached_property
    def kind(self) -> str:
        """Return "text", "boolean", "number" or "empty". Times are kept as text."""
        types = set(map(type, self.values)) - {type(None)}
        if str in types:
            return "text"
        return "boolean" if types == {bool} else "number" if types else "empty"

    @cached_property
    def ignores_case(self) -> bool:
        """Tell whether to ignore case: not for codes, nor if two values differ only by it."""
        distinct = len(set(map(_fold, self.values))) == len(self.values)
        return distinct and _share(_is_code, self.values) <= 0.5

    @cached_property
    def _lookups(self) -> tuple[Lookup, Lookup]:
        spellings = (spelling(value, self.ignores_case) for value in self.values)
        return lookup(spellings), lookup(map(meaning, self.values))

    def _get(self, codes: Lookup, key: Hashable) -> int:
        """Return a key's code, or -1. `HashedValues` hashes the key first."""
        return codes.get(key, -1)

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
        codes = [self.code(value, column.kind) for value in values]
        unseen: list[Hashable] = [
            value for value, code in zip(values, codes, strict=True) if code < 0
        ]
        self._check_type(column, [value for value in unseen if parse(value) is not None])
        if self.missing_code < 0 and index.min() < 0:
            unseen.append(None)
        return np.array([*codes, self.missing_code])[index], unseen

    def code(self, value: Hashable, kind: str = "text") -> int:
        """Return the position of a value from a column of that kind, or -1.

        It is matched as it is, then by its `spelling`, and then by its `meaning`.
        """
        if (code := self._get(self._codes, value)) >= 0 or self.exact:
            return code
        by_spelling, by_meaning = self._lookups
        if (code := self._get(by_spelling, spelling(value, self.ignores_case))) >= 0:
            return code
        if (parsed := meaning(value)) is None:
            return self._codes.get(None, -1)
        # As text, "1.10" may be the version after "1.9", and no other spelling of "1.1".
        if kind == "text" == self.kind and isinstance(parsed, float) and not parsed.is_integer():
            return -1
        return self._get(by_meaning, parsed)

    def _is_later_time(self, value: Hashable) -> bool:
        """Tell whether a new time or duration is of the known values' type, and so expected."""
        return type(meaning(value)) in map(type, self._lookups[1])

    def _check_type(self, column: Column, unseen: list[Hashable]) -> None:
        if column.cells.dtype.kind == "f" and self._needs_integers:
            raise lost_integers(self.name)
        if not unseen or self.kind in (column.kind, "empty"):
            return
        if column.kind in ("time", "duration") and self._is_later_time(unseen[0]):
            return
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


def meaning(value: Hashable) -> Hashable:
    """Return what a value stands for, whatever its type: as `parse`, with times in UTC."""
    if isinstance(value, str) and value.startswith("b'") and value.endswith("'"):
        value = value[2:-1]  # bytes, as the readers of SAS and ARFF files give
    found = parse(value)
    if isinstance(found, dt.datetime) and found.tzinfo:
        return found.astimezone(dt.UTC).replace(tzinfo=None)
    return found
