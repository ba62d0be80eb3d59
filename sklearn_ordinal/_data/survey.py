"""Fitting the encoding: what each column holds, counted in one table or in many partitions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import warn
from .._utils.types import Array, Matrix
from ..exceptions import FeatureWarning
from .cells import Column, as_builtins
from .columns import find_columns
from .encoding import Encoding
from .features import Features
from .text import check_text, lookalikes, warn_of_lookalike_values

# With more values than this, and under two rows for each, a column is taken for an ID.
MIN_ID_VALUES = 20


class Pooling(NamedTuple):
    """Which categories a net keeps. The others share the code of unseen values."""

    min_rows: int
    max_categories: int
    keep_declared: bool = False


class Survey(NamedTuple):
    """What some rows show of one column. ``counts`` is None unless it may be a category."""

    kind: str
    zoned: bool
    n_missing: int
    by_dtype: bool
    declared: list[Any] | None
    counts: Counter[Any] | None


class Request(NamedTuple):
    """What the user has said of the columns, by position."""

    from_dtype: bool
    listed: frozenset[int]
    groups: frozenset[int]

    @classmethod
    def read(cls, table: Features, categorical_features: Any, groups: Any = ()) -> "Request":
        from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
        words = "from_dtype", None, "all"
        listed = find_columns(
            "categorical_features", categorical_features, table.shape[1], table.names, words=words
        )
        if listed and len(table.shape) > 2:
            raise ValueError("categorical_features needs a 2-D X. Leave it at 'from_dtype'.")
        return cls(from_dtype, frozenset(listed), frozenset(map(int, groups)))


def survey_table(table: Features, request: Request) -> dict[int, Survey]:
    """Survey each column that may be other than a plain number."""
    named = request.listed | request.groups
    chosen = named.union(table.booleans, np.flatnonzero(~table.numbers).tolist())
    return {j: _survey(table.column(j), j in named, request.from_dtype) for j in chosen}


def _survey(column: Column, named: bool, from_dtype: bool) -> Survey:
    by_dtype, counts = from_dtype and column.categorical, None
    if named or by_dtype or column.kind in ("text", "boolean", "empty"):
        values, index = column.distinct()
        counts, found = Counter[Any](), np.bincount(index + 1, minlength=len(values) + 1)[1:]
        for value, n in zip(values, found.tolist(), strict=True):
            # Among text, as in a spreadsheet, the number 2 and "2" are one value.
            counts[str(value) if column.kind == "text" else value] += n
    declared = None if column.declared is None else as_builtins(column.declared)
    n_missing = int(np.count_nonzero(column.index < 0))
    return Survey(column.kind, column.zoned, n_missing, by_dtype, declared, counts)


def _merge(name: Any, surveys: Sequence[Survey], if_empty: str) -> Survey:
    kinds = sorted({survey.kind for survey in surveys} - {"empty"}) or [if_empty]
    if len(kinds) > 1:
        raise ValueError(
            f"The column {name!r} holds {' and '.join(kinds)} values in different partitions. "
            "Give it one dtype, with astype or pandas.to_numeric."
        )
    counts: Counter[Any] = Counter()
    for survey in surveys:
        counts.update(survey.counts or {})
    declared = surveys[0].declared
    return Survey(
        kinds[0],
        any(survey.zoned for survey in surveys),
        sum(survey.n_missing for survey in surveys),
        any(survey.by_dtype for survey in surveys),
        declared if all(survey.declared == declared for survey in surveys) else None,
        counts,
    )


def encoding_from(
    surveys: Sequence[dict[int, Survey]],
    layout: Features,
    request: Request,
    pooling: Pooling | None,
) -> Encoding:
    """Decide each column's kind from the partitions' surveys. Without pooling, it is strict."""
    special, categories, zoned = {}, {}, []
    for j in sorted(set().union(*surveys)):
        name = layout.name(j)
        parts = [survey[j] for survey in surveys if j in survey]
        # A fold may get only the missing values of a text column. Plain numbers have no survey.
        found = _merge(name, parts, "text" if len(parts) == len(surveys) else "number")
        counts, listed = found.counts or Counter(), j in request.listed
        # A complete boolean column is its own indicator, and keeps its name.
        three_valued = found.kind == "boolean" and found.n_missing
        if j in request.groups:
            special[j], categories[j] = "group", np.array(_in_order(found, counts), dtype=object)
        elif listed or found.by_dtype or found.kind == "text" or three_valued:
            if not (listed or found.by_dtype):
                check_text(name, list(counts), counts.total())
            special[j], categories[j] = "category", _categories(name, found, listed, pooling)
        elif found.kind != "number":
            special[j] = found.kind
            zoned += [j] * found.zoned
    return Encoding(
        layout.names, tuple(layout.shape[1:]), special, categories, tuple(zoned), pooling is None
    )


def _categories(name: Any, found: Survey, listed: bool, pooling: Pooling | None) -> Array:
    counts = found.counts or Counter()
    kept = list(counts)
    if pooling is not None:
        frequent = [value for value in kept if counts[value] >= pooling.min_rows]
        extra = (found.declared or []) if pooling.keep_declared else []
        # Ties go by value, so that the order of the rows does not matter.
        kept = sorted({*frequent, *extra}, key=lambda value: (-counts[value], str(value)))
        kept = kept[: pooling.max_categories]
    elif not listed and len(kept) > max(MIN_ID_VALUES, counts.total() / 2):
        warn(
            f"The column {name!r} has {len(kept):,} values in {counts.total():,} rows, so it "
            "looks like an ID and was left out of the model. Drop it, or list it in "
            "categorical_features to give each value a coefficient.",
            FeatureWarning,
        )
        return np.array([], dtype=object)
    warn_of_lookalike_values(name, lookalikes(kept))
    return np.array(_in_order(found, kept) + [None] * bool(found.n_missing), dtype=object)


def _in_order(found: Survey, values: Any) -> list[Any]:
    """Return the values in the order of the dtype's categories, or else sorted."""
    places = {str(value): i for i, value in enumerate(found.declared or [])}
    return sorted(values, key=lambda value: (places.get(str(value), 0), value))


def fit_encoding(
    X: Any,
    categorical_features: Any = "from_dtype",
    *,
    groups: Any = (),
    pooling: Pooling | None = None,
) -> tuple[Encoding, Matrix]:
    """Return the encoding of a table, and the table encoded. ``groups`` are positions."""
    table = X if isinstance(X, Features) else Features(X)
    request = Request.read(table, categorical_features, groups)
    encoding = encoding_from([survey_table(table, request)], table, request, pooling)
    matrix = encoding.transform(table)
    if pooling is not None and isinstance(matrix, np.ndarray) and matrix.ndim == 2:
        blank = np.flatnonzero(np.isnan(matrix[0])).tolist()
        encoding = replace(encoding, empty=tuple(j for j in blank if np.isnan(matrix[:, j]).all()))
    return encoding, matrix
