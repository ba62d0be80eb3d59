"""`Encoding` and `Segments` in a graph. They read Python objects, and so cannot be traced."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._data.encoding import Encoding
from .._data.hashed import HashedValues
from .._data.matching import MISSING_SPELLINGS, KnownValues
from .._data.profile import is_private
from .._selective.rules.segments import Segments
from .._utils.messages import listing
from ._inputs import SymbolicTable, needs_text, read_table
from ._operations import where
from ._symbol import Symbol


class SymbolicEncoding(Encoding):
    """An encoding of symbolic rows, whose design is never sparse."""

    @classmethod
    def of(cls, encoding: Encoding) -> "SymbolicEncoding":
        return cls(**{field.name: getattr(encoding, field.name) for field in fields(encoding)})

    def transform(self, X: SymbolicTable, *, quiet: bool = True) -> Symbol:
        """Encode a symbolic row. Where Python would raise, the graph rejects it."""
        if prose := [self.name(j) for j in self.words]:
            raise ValueError(
                f"The columns {listing(prose)} are read as words, which cannot be exported. Fit "
                "with text_features=None, or put a TfidfVectorizer for them in a ColumnTransformer."
            )
        matrix = self.cells(X)
        may_lack = (self.kinds == "boolean") | (not self.strict or self.fills is not None)
        usable = np.isfinite(matrix) | (np.isnan(matrix) & may_lack)
        matrix.graph.conditions.append(usable.all(axis=1))
        return matrix

    def cells(self, table: Any, lengths: object = None) -> Any:
        if unread := [self.name(j) for j in table.texts if j not in self.categories]:
            raise ValueError(f"The columns {listing(unread)} hold text, but had numbers in fit.")
        matrix = table.numbers.copy()
        for j, known in self.known.items():
            values = _reveal(known, table, j) if isinstance(known, HashedValues) else known.values
            matrix[:, [j]] = find_codes(table.column(j), values, self.name(j), self.exact)
        return matrix

    def select(self, X: SymbolicTable, columns: list[int] | None) -> SymbolicTable:
        names = (sample := read_table(X.X)).names
        columns = [names.index(name) for name in self.names] if names and self.names else columns
        return X if columns is None else X.select(sample.select(columns).given, columns)

    def mark_missing(self, table: SymbolicTable, matrix: Any, columns: list[int]) -> Any:
        matrix = matrix.copy()
        for j in columns:
            missing = find_codes(table.column(j), [None], self.name(j), exact=True) == 0
            matrix[:, [j]] = where(missing, np.nan, matrix[:, [j]])
        return matrix

    def design(self, matrix: Any) -> Symbol:
        sources = self.design_sources
        codes = 1.0 + np.arange(len(sources)) - np.searchsorted(sources, sources)
        filled = where(np.isnan(matrix), 0.0 if self.fills is None else self.fills, matrix)
        for j, code in self.stand_ins.items():
            filled[:, [j]] = where(filled[:, [j]] < 0, float(code), filled[:, [j]])
        design, indicators = filled[:, sources], self.kinds[sources] == "category"
        design[:, indicators] = design[:, indicators] == codes[indicators]
        marks = ~indicators & (codes == 2)
        design[:, marks] = np.isnan(matrix[:, sources[marks]])
        return design


def _reveal(known: HashedValues, table: SymbolicTable, j: int) -> list[Hashable]:
    """Return hashed categories as text, since ONNX cannot hash.

    The candidates are the texts that the graph already looks up, and those of the sample rows
    unless they look like IDs or free text.
    """
    texts, index = read_table(table.X).column(j).distinct()
    public = [] if is_private(texts, np.bincount(index + 1)[1:]) else map(str, texts)
    values = known.reveal({*table.numbers.graph.texts, *public})
    if hidden := set(values) & set(known.values) - {None}:
        raise ValueError(
            f"{len(hidden):,} values of the column {known.name!r} are known only by their hashes, "
            "and ONNX would need their text. If they are IDs or free text, fit without the column, "
            "or list it in categorical_features to store them. If a wrapper checks a column that "
            "its model does not encode, give to_onnx a few rows that have all its values."
        )
    return values


def find_segments(table: SymbolicTable, segments: Segments) -> Any:
    """Return the row's place among the segments, or -1."""
    sample, fits = read_table(table.X), np.ones(len(segments.values), dtype=bool)
    rows = [value if len(segments.columns) > 1 else (value,) for value in segments.values]
    for j, wanted in zip(segments.positions(sample), zip(*rows, strict=True), strict=True):
        column, kind = sample.name(j), sample.column(j).kind
        if kind in ("time", "duration") and j not in table.texts:
            raise ValueError(
                f"The segments of by={column!r} are {kind} values, which cannot be exported. "
                "Convert that column to text, and fit again."
            )
        values = {value: code for code, value in enumerate(dict.fromkeys(wanted))}
        codes = find_codes(table.column(j), list(values), column)
        fits = fits & (codes == np.array([values[value] for value in wanted]))
    return (fits * np.arange(1, len(rows) + 1)).sum(axis=1) - 1


def find_codes(
    column: Symbol, values: Sequence[Any], name: Hashable, exact: bool = False
) -> Symbol:
    """Return the place of a (1, 1) symbol among the values, or -1. None is the missing value.

    Unless ``exact``, float32(0.1) is the category 0.1, as it is to our models.
    """
    missing = values.index(None) if None in values else -1
    if not exact:
        column.graph.categories.setdefault(column.cells.item(), []).extend(values)
    known = {value: code for code, value in enumerate(values) if value is not None}
    if column.dtype == object:
        codes = dict.fromkeys(
            column.graph.missing_texts if exact else sorted(MISSING_SPELLINGS), missing
        )
        spelt = {str(value): code for value, code in known.items()}
        found = look_up(column, codes | ({} if exact else _respellings(name, values)) | spelt)
        blank = matches(column, r"[\s\p{Z}\v]*")
        return where(blank, KnownValues(name, values).missing_code, found)
    if inexact := [value for value in known if needs_text(value)]:
        raise ValueError(
            f"The column {name!r} reaches the model as numbers, but had values in fit that no "
            f"float can stand for: {listing(inexact)}. Convert it to text, and fit again."
        )
    numbers = {float(value): code for value, code in known.items()}
    if not exact:
        numbers = {float(np.float32(v)): c for v, c in numbers.items() if v % 1} | numbers
    return where(np.isnan(column), missing, look_up(column, {np.inf: -1} | numbers))


def _respellings(name: Hashable, values: Sequence[Any]) -> dict[str, int]:
    """Return the usual other ways of typing these categories that Python would match."""
    known, texts = KnownValues(name, values), [value for value in values if isinstance(value, str)]
    forms = (unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD"))
    cases = (case(text) for text in forms for case in (str, str.lower, str.upper, str.title))
    typed = {padded for text in cases for padded in (text, f" {text}", f"{text} ")}
    return {text: code for text in sorted(typed) if (code := known.code(text)) >= 0}


def look_up(column: Symbol, codes: Mapping[str, int] | Mapping[float, int]) -> Symbol:
    """Return the code of a (1, 1) symbol's value, or -1."""
    column.graph.texts.update(key for key in codes if isinstance(key, str))
    as_tensor = column.graph.onnx.numpy_helper.from_array
    return _apply(
        "LabelEncoder",
        column,
        np.int64,
        domain="ai.onnx.ml",
        keys_tensor=as_tensor(np.array(list(codes), dtype=column.dtype)),
        values_tensor=as_tensor(np.array(list(codes.values()), dtype=np.int64)),
        default_tensor=as_tensor(np.array([-1], dtype=np.int64)),
    )


def _apply(operator: str, column: Symbol, gives: DTypeLike, **attributes: object) -> Symbol:
    """Apply an operator that numpy has no name for to a (1, 1) symbol."""
    name = column.graph.node(operator, column.tensor((1,)), **attributes)
    return Symbol.row(column.graph, name, 1, gives)


def matches(column: Symbol, pattern: str) -> Symbol:
    """Tell whether the whole of a text matches a regular expression, in RE2's syntax."""
    return _apply("RegexFullMatch", column, bool, pattern=pattern)
