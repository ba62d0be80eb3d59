"""Fits an `Encoding`: counts the values of each column, in one table or in many partitions, and
decides whether it holds numbers, dates, categories, IDs or free text.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from .._utils.blocks import dense
from .._utils.messages import listing, warn
from .._utils.types import Columns, Label, Matrix, TableLike
from ..exceptions import FeatureWarning
from .cells import Column, all_zoned, as_builtins
from .columns import find_columns
from .encoding import Encoding
from .features import Features
from .matching import REMEDIES, merge_spellings, odd_value, parse
from .words import UNSPACED, fit_words

# These thresholds are conventions. Where they misjudge a column's kind, the user can name it in
# categorical_features or text_features.

# With at most this number of distinct values, a column is neither an ID nor free text.
FEW_VALUES = 20
# Free text has at least 2.5 words per value, which names of towns and countries do not reach; and
# at least 250 words in all its distinct values, which a list of 50 occupations does not reach.
MIN_WORDS, MIN_TOTAL_WORDS = 2.5, 250
# Values that average this number of words are sentences, and not names.
SENTENCE_WORDS = 8
# A value in under 10 rows can single a person out; statistical offices suppress such cells too.
RARE_ROWS = 10
# More than this number of rare values that contain digits are IDs, and are hashed. Fewer may be
# shops or wards, whose names users want to see.
MANY_CODES = 100
# A net drops a column in which this share of the rows has categories too rare to keep. The few
# values that repeat are then more likely to be duplicated IDs than categories.
MOSTLY_POOLED = 0.95
# A text column holds measurements if it has more distinct numbers than this, bare or with a unit.
# Months and grades stay below.
MAX_NUMERALS, MAX_WITH_UNITS = 12, 30
# A column's form is judged by at most this many distinct values, to bound the time.
SAMPLE = 5000

# A word, for the detection of free text: letters without digits between spaces, or two letters of a
# script that has no spaces.
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?<!\S)(?=\S{{0,3}}[^\W\d_])[^\s\d]+(?!\S)")
# As spreadsheets format numbers: 1,200 or (5.50) or $5 or 12%.
_NUMBER = re.compile(r"[^\w<>]*\d[\d\s.,'\u2019]*(e[-+]?\d+)?\W*", re.IGNORECASE)
# As laboratories, catalogues and banks write them: <0.5 or 12 kg or 90 km/h or EUR 12.50.
# Without its decimals, the last would be a code, such as the course MAT 101.
_PREFIX = r"[<>]|[A-Z]{1,3}(?=\W{1,2}\d+[.,]\d\d)"
_WITH_UNIT = re.compile(rf"({_PREFIX})?{_NUMBER.pattern}([^\W\d]{{1,8}}[./]?\w{{0,2}})?")
# What spreadsheets and people write where a number is missing.
_NO_VALUE = re.compile(r"#.+|\W+|n[/.]?a\.?|nan|null|none|missing|-?inf", re.IGNORECASE)
_DAY, _YEAR = r"[0-3]?\d", r"(1[89]|2[01])\d\d"
_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
# Dates in any usual spelling. With dots, short numbers are a version, such as 1.2.10.
_DATE_FORMS = (
    rf"{_YEAR}[-/.年]{_DAY}[-/.月]{_DAY}日?|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"([a-z]+\W+)?({_DAY}[a-z]{{0,2}}\W*{_MONTH}|{_MONTH}\W+{_DAY}[a-z]{{0,2}}\b)\W*(\d\d|{_YEAR})",
    rf"{_YEAR}\W+{_MONTH}\W+{_DAY}|{_DAY} de \w+ de {_YEAR}",
)
_DATE = re.compile(rf"(?:{'|'.join(_DATE_FORMS)})([T ,:]+(at )?\d.*)?", re.IGNORECASE)


class Pooling(NamedTuple):
    """Which categories and words a net keeps. The other categories share the code of unseen values.

    Attributes
    ----------
    min_rows, max_categories : a category's least count, and the most categories in a column.
    online : whether the rows are only a first batch, which may lack some categories and words.
    max_terms : the most words and pairs of words that are kept of a column of free text.
    """

    min_rows: int
    max_categories: int
    online: bool = False
    max_terms: int = 0


class Profile(NamedTuple):
    """A summary of one column in one partition.

    Attributes
    ----------
    kind, zoned, declared : as in `Column`.
    by_dtype : whether its dtype makes it categorical.
    counts : the number of rows of each value. It is empty if the column cannot be categorical.
    """

    kind: str
    zoned: bool
    n_missing: int
    by_dtype: bool
    declared: list[Label] | None
    counts: Counter[Hashable]


class Request(NamedTuple):
    """What the user has said of the columns, by position.

    Attributes
    ----------
    from_dtype : whether a categorical dtype makes a column categorical.
    listed, groups, texts : ``categorical_features``, a mixed model's groups, ``text_features``.
    finds_prose : whether to detect columns of free text besides ``texts``.
    named : other columns that the user has named, whose values are therefore not hashed.
    """

    from_dtype: bool
    listed: frozenset[int]
    groups: frozenset[int]
    finds_prose: bool
    texts: frozenset[int]
    named: frozenset[int] = frozenset()

    def gives_kind(self, j: int) -> bool:
        """Tell whether the user has said what a column holds."""
        return j in self.listed or j in self.groups or j in self.texts

    @classmethod
    def read(
        cls,
        table: Features,
        categorical_features: object,
        groups: Iterable[int] = (),
        text_features: Columns | None = None,
    ) -> Self:
        def read(name: str, given: object, default: str) -> tuple[bool, frozenset[int]]:
            is_default = isinstance(given, str) and given == default
            if is_default or given is None:
                return is_default, frozenset()
            words = default, None, "all"
            found = find_columns(name, given, table.shape[1], table.names, words=words)
            if found and len(table.shape) > 2:
                raise ValueError(f"{name} needs a 2-D X. Leave it at {default!r}.")
            return False, frozenset(found)

        from_dtype, listed = read("categorical_features", categorical_features, "from_dtype")
        finds_prose, texts = read("text_features", text_features, "auto")
        if both := [table.name(j) for j in sorted(listed & texts)]:
            raise ValueError(
                f"The columns {listing(both)} are in both categorical_features and text_features. "
                "List each in one of them."
            )
        return cls(from_dtype, listed, frozenset(map(int, groups)), finds_prose, texts)


def profile_table(table: Features, request: Request) -> dict[int, Profile]:
    """Profile each column that may be other than a plain number."""
    chosen = {*request.listed, *request.groups, *request.texts, *table.booleans}
    chosen.update(np.flatnonzero(~table.numbers).tolist())
    return {j: _profile(table.column(j), request.gives_kind(j), request.from_dtype) for j in chosen}


def _profile(column: Column, kind_given: bool, from_dtype: bool) -> Profile:
    by_dtype, counts = from_dtype and column.categorical, Counter[Hashable]()
    if kind_given or by_dtype or column.kind in ("text", "boolean", "empty"):
        values, index = column.distinct()
        found = np.bincount(index + 1, minlength=len(values) + 1)[1:]
        for value, n in zip(values, found.tolist(), strict=True):
            # Among text, as in a spreadsheet, the number 2 and "2" are one value.
            counts[str(value) if column.kind == "text" else value] += n
    declared = None if column.declared is None else as_builtins(column.declared)
    n_missing = int(np.count_nonzero(column.index < 0))
    return Profile(column.kind, column.zoned, n_missing, by_dtype, declared, counts)


def _merge(name: Hashable, profiles: Sequence[Profile], if_empty: str) -> Profile:
    kinds = sorted({profile.kind for profile in profiles} - {"empty"}) or [if_empty]
    if len(kinds) > 1:
        raise ValueError(
            f"The column {name!r} holds {' and '.join(kinds)} values in different partitions. "
            "Give it one dtype, with astype or pandas.to_numeric."
        )
    counts: Counter[Hashable] = Counter()
    for profile in profiles:
        counts.update(profile.counts)
    declared = profiles[0].declared
    return Profile(
        kinds[0],
        all_zoned(name, (profile.zoned for profile in profiles if profile.kind == "time")),
        sum(profile.n_missing for profile in profiles),
        any(profile.by_dtype for profile in profiles),
        declared if all(profile.declared == declared for profile in profiles) else None,
        counts,
    )


def encoding_from(
    profiles: Sequence[dict[int, Profile]],
    layout: Features,
    request: Request,
    pooling: Pooling | None,
    fills: bool = False,
) -> Encoding:
    """Decide each column's kind from the partitions' profiles.

    ``pooling`` is None for a linear model, which keeps every category and refuses missing numbers,
    unless ``fills`` says that `Encoding.with_fills` will supply values for them.
    """
    special, categories, words, zoned, private, stand_ins = {}, {}, {}, [], [], {}
    for j in sorted(set().union(*profiles)):
        name = layout.name(j)
        parts = [profile[j] for profile in profiles if j in profile]
        # A fold may get only the missing values of a text column. Plain numbers have no profile.
        found = _merge(name, parts, "text" if len(parts) == len(profiles) else "number")
        guessed = found.kind == "text" and not (request.gives_kind(j) or found.by_dtype)
        if guessed:
            found = _read_dates(name, found)
        if (kind := _choose_kind(j, found, request, reads_words=bool(pooling))) == "number":
            continue
        special[j] = kind
        if kind == "time" and found.zoned:
            zoned.append(j)
        elif kind == "text" and pooling:
            words[j] = fit_words(found.counts, pooling.max_terms, online=pooling.online)
        elif kind == "group":
            categories[j] = np.array(_in_order(found, _merge_spellings(name, found)), dtype=object)
        elif kind == "category":
            if guessed:
                _refuse_measurements(name, found.counts)
            counts, listed = _merge_spellings(name, found), j in request.listed
            is_secret = found.kind == "text" and not listed and is_private(counts, counts.values())
            if is_secret and j not in request.named:
                private.append(j)
            values = []
            if pooling or listed or not _leave_out(name, found, counts, is_secret):
                kept = _frequent(counts, found.declared or [], pooling) if pooling else counts
                values = _in_order(found, kept) + [None] * bool(found.n_missing)
            categories[j] = np.array(values, dtype=object)
            if values and not pooling and 1 in counts.values():
                # Singletons predict that new values will come. Those count as the commonest
                # category, since the reference category may itself rest on a single row.
                stand_ins[j] = int(np.argmax([counts[value] for value in values]))
    shape = tuple(layout.shape[1:])
    encoding = Encoding(
        layout.names,
        shape,
        special,
        categories,
        tuple(zoned),
        strict=pooling is None,
        words=words,
        fills=np.zeros(shape) if fills else None,
        stand_ins=stand_ins,
    )
    return encoding.hashed(private)


def _choose_kind(j: int, found: Profile, request: Request, *, reads_words: bool) -> str:
    """Return a column's kind, as in `Encoding.kinds`. There, "text" means free text alone."""
    if j in request.groups:
        return "group"
    if reads_words and j in request.texts:
        return "text"
    # A boolean column without missing values is its own indicator, and keeps its name.
    if j in request.listed or found.by_dtype or (found.kind == "boolean" and found.n_missing):
        return "category"
    if found.kind != "text":
        return found.kind
    return "text" if reads_words and request.finds_prose and is_prose(found.counts) else "category"


def _sample(values: Collection[Hashable]) -> list[str]:
    """Return at most 1,000 evenly spaced values, as text."""
    return list(map(str, islice(values, 0, None, 1 + len(values) // 1000)))


def _mean_words(texts: list[str]) -> float:
    return sum(len(_WORD.findall(text)) for text in texts) / max(len(texts), 1)


def is_prose(values: Collection[Hashable], n_values: int | None = None) -> bool:
    """Tell free text from categories and IDs by its distinct values, however often they occur.

    ``n_values`` counts those, if only some are given.
    """
    n_values = n_values or len(values)
    needed = max(MIN_WORDS, MIN_TOTAL_WORDS / max(n_values, 1))
    return n_values > FEW_VALUES and _mean_words(_sample(values)) >= needed


def is_private(values: Collection[Hashable], counts: Collection[float]) -> bool:
    """Tell whether a column's texts look like IDs or free text, which a model must not store.

    ``counts`` has the number of rows of every distinct value; ``values`` may be some of those.
    """
    if len(counts) <= FEW_VALUES:
        return False
    texts, rare = _sample(values), np.median(list(counts)) < RARE_ROWS

    def most_have(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, text)) for text in texts) > len(texts)

    return bool(
        sum(counts) < 1.5 * len(counts)  # most rows have a value of their own, as with names
        or most_have(r"\S@\S")
        or (rare and len(counts) > MANY_CODES and most_have(r"\d"))
        or (is_prose(values, len(counts)) and (rare or _mean_words(texts) >= SENTENCE_WORDS))
    )


def look_like_dates(texts: list[Hashable]) -> bool:
    """Tell whether most of the first texts are dates, in any spelling."""
    sample = [text for text in texts[:SAMPLE] if parse(text) is not None]
    return 2 * sum(bool(_DATE.fullmatch(str(text).strip())) for text in sample) > len(sample)


def _read_dates(name: Hashable, found: Profile) -> Profile:
    """Take text that is all ISO dates for a column of times. Raise for any other dates."""
    texts = list(found.counts)
    if not look_like_dates(texts):
        return found
    times = [time for time in map(parse, texts) if time is not None]
    if not all(isinstance(time, dt.datetime) for time in times):
        raise ValueError(
            f"The column {name!r} has dates as text, but {odd_value(texts)!r} is no ISO date such "
            f"as '2024-01-31'. Other spellings can be ambiguous. {REMEDIES['time']} If its values "
            "are categories, list it in categorical_features."
        )
    zones = (getattr(time, "tzinfo", None) for time in times)
    return found._replace(kind="time", zoned=all_zoned(name, zones))


def _refuse_measurements(name: Hashable, counts: Counter[Hashable]) -> None:
    """Raise for numbers that were loaded as text, and would each become a category."""
    texts = [str(value).strip() for value in islice(counts, SAMPLE)]
    others = [text for text in texts if not _NUMBER.fullmatch(text)]
    n_numerals = len(texts) - len(others)
    n_with_units = n_numerals + sum(bool(_WITH_UNIT.fullmatch(text)) for text in others)
    many = n_numerals > MAX_NUMERALS or n_with_units > MAX_WITH_UNITS
    seldom_repeat = n_numerals >= 5 and 2 * n_numerals > counts.total()
    missing_as_text = n_numerals >= 2 and others and all(map(_NO_VALUE.fullmatch, others))
    if missing_as_text or ((many or seldom_repeat) and 2 * n_with_units > len(texts)):
        example = odd_value([*filter(_NO_VALUE.fullmatch, others), *counts])
        raise ValueError(
            f"The column {name!r} looks like numbers, but it holds text, such as {example!r}. "
            f"{REMEDIES['number']} If its values are "
            "categories, as postcodes are, list it in categorical_features."
        )


def _merge_spellings(name: Hashable, found: Profile) -> Counter[Hashable]:
    declared = found.declared is not None
    return merge_spellings(f"the column {name!r}", found.counts, declared=declared)


def _frequent(counts: Counter[Hashable], declared: list[Label], pooling: Pooling) -> list[Hashable]:
    """Return the categories that a net keeps."""
    kept = {value for value, count in counts.items() if count >= pooling.min_rows}
    if pooling.online:
        kept.update(declared)
    elif sum(counts[value] for value in kept) < (1 - MOSTLY_POOLED) * counts.total():
        return []
    # Ties go by value, so that the order of the rows does not matter.
    return sorted(kept, key=lambda value: (-counts[value], str(value)))[: pooling.max_categories]


def _leave_out(name: Hashable, found: Profile, counts: Counter[Hashable], private: bool) -> bool:
    """Tell, with a warning, whether a linear model does without a column of text or IDs."""
    if private and not found.by_dtype and is_prose(counts):
        cause = "holds free text, which this model cannot read as words, so it was left out"
        remedy = "Put TfidfVectorizer before the model in a ColumnTransformer, or use a net;"
    elif len(counts) > max(FEW_VALUES, counts.total() / 2):  # too few rows for a coefficient each
        cause = f"has {len(counts):,} values in {counts.total():,} rows, so it looks like an ID"
        cause, remedy = f"{cause} and was left out of the model", "Drop it,"
    else:
        return False
    warn(
        f"The column {name!r} {cause}. {remedy} or list it in categorical_features to give each "
        "value a coefficient.",
        FeatureWarning,
    )
    return True


def _in_order(found: Profile, values: Iterable[Hashable]) -> list[Hashable]:
    """Return the values in the order of the dtype's categories, or else sorted."""
    places = {str(value): i for i, value in enumerate(found.declared or [])}
    return sorted(values, key=lambda value: (places.get(str(value), 0), value))


def fit_encoding(
    X: TableLike | Features,
    categorical_features: Columns | None = "from_dtype",
    *,
    groups: Iterable[int] = (),
    text_features: Columns | None = None,
    pooling: Pooling | None = None,
    fills: bool = False,
    named: Iterable[int] = (),
) -> tuple[Encoding, Matrix]:
    """Return the encoding of a table, and the table encoded. See `Request` for the columns."""
    table = X if isinstance(X, Features) else Features(X)
    request = Request.read(table, categorical_features, groups, text_features)
    request = request._replace(named=frozenset(named))
    encoding = encoding_from([profile_table(table, request)], table, request, pooling, fills)
    matrix = encoding.transform(table)
    if pooling is not None and matrix.ndim == 2:
        blank = np.flatnonzero(np.isnan(dense(matrix[:1])[0])).tolist()
        empty = tuple(j for j in blank if np.isnan(dense(matrix[:, [j]])).all())
        encoding = replace(encoding, empty=empty)
    return encoding, matrix
