"""Reading Dask collections for a fit: each worker checks and counts its own rows."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from .._data.dask import PartitionedRows, aligned, blank_row, partitions
from .._data.encoding import Encoding, find_fills
from .._data.features import Features
from .._data.labels import distinct, find_spellings, merge_floats, positions, read_labels
from .._data.matching import parse
from .._data.pairing import PAIRING
from .._data.profile import Profile, Request, encoding_from, profile_table
from .._data.rows import find_centre
from .._data.target import Target
from .._data.weights import check_total_weight, check_weights
from .._selective.rules.limits import Spread, measure_spread
from .._utils.messages import listing
from .._utils.types import Array, Matrix
from .base import Classifier

# One partition's encoded rows, labels, declared levels and weights.
Checked = tuple[Matrix, Array, Array | None, Array | None]

# How pandas' periods and Python's containers are written, which `parse` leaves as text.
_WRITTEN_OBJECT = re.compile(r"\d{4}(-\d\d|Q[1-4])|\[.*\]|\{.*\}|\(.*,.*\)")


class Census(NamedTuple):
    """The summary of one partition that is sent to the client.

    Attributes
    ----------
    labels, declared : its distinct labels, and the levels of y's dtype if that is ordered.
    counts, totals : for each label, the number of rows with a positive weight, and their weight.
    centre : the centre of each column of its design.
    spread : what the checks for unfamiliar rows need; None if all its weights are 0.
    """

    labels: Array
    declared: Array | None
    counts: Array
    totals: Array
    centre: Array
    spread: Spread | None


def _profile(X: Any, request: Request) -> dict[int, Profile]:
    return profile_table(Features(X), request) if X.shape[0] else {}


def _refuse_converted(what: str, values: Iterable[Any], remedy: str) -> None:
    """Raise for text that may have been numbers or other objects before Dask converted it."""
    texts = [value for value in values if isinstance(value, str) and parse(value) is not None]
    if texts and all(parse(text) != text or _WRITTEN_OBJECT.fullmatch(text) for text in texts):
        raise ValueError(
            f"{what} holds the texts {listing(texts, 3)}. Dask turns objects into text, so these "
            f"may be numbers or the like. Give it their dtype, with astype; {remedy}"
        )


def _fit_encoding(estimator: Classifier, X: Any, parts: list[Any], fills: bool) -> Encoding:
    from dask import compute, delayed

    layout = Features(blank_row(X))
    validate_data(estimator, layout.source, skip_check_array=True)
    request = Request.read(layout, estimator.categorical_features)
    dtypes = [X.dtype] if layout.names is None else X.dtypes
    profiles = ()
    if request.listed or any(dtype.kind not in "iuf" for dtype in dtypes):
        shared = delayed(request, traverse=False)
        profiles = compute(*(delayed(_profile)(part, shared) for part in parts))
    encoding = encoding_from(profiles, layout, request, None, fills)
    for j, values in encoding.categories.items() if layout.names else ():
        if j not in request.listed and str(X.dtypes.iloc[j]) != "category":
            # Booleans that Dask has turned into text give the same model, so they may stay.
            others = (value for value in values if value not in ("True", "False"))
            remedy = "or, if they are categories, list it in categorical_features."
            _refuse_converted(f"The column {layout.name(j)!r}", others, remedy)
    if not fills:
        return encoding
    measure = delayed(lambda part: find_fills(encoding.transform(part)) if part.shape[0] else None)
    found = list(filter(None, compute(*map(measure, parts))))
    return encoding.with_fills(found) if found else encoding


def _check(encoding: Encoding, X: Any, y: Any, sample_weight: Any) -> Checked | None:
    if X.shape[0] != len(y):
        raise ValueError(
            f"A partition has {X.shape[0]} rows of X and {len(y)} labels. Take both "
            "from one Dask collection, or repartition them alike."
        )
    indexes = [each.index for each in (X, y, sample_weight) if hasattr(each, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError(
            f"In a partition, X and y or sample_weight have different indexes. {PAIRING}"
        )
    if not len(y):
        return None
    return encoding.transform(X), *read_labels(y), check_weights(sample_weight, len(y))


def _count(encoding: Encoding, part: Checked | None) -> Census | None:
    if part is None:
        return None
    X, y, declared, weights = part
    labels = distinct(y)
    at = positions(y, labels)
    counts = np.bincount(at, None if weights is None else weights > 0)
    kept = X if weights is None else X[np.flatnonzero(weights)]
    spread = measure_spread(encoding, kept) if kept.shape[0] else None
    centre = find_centre(encoding.design(X))
    return Census(labels, declared, counts, np.bincount(at, weights), centre, spread)


def _encode(
    encoding: Encoding, part: Checked, target: Target
) -> tuple[Matrix, Array, Array | None]:
    X, y, _, weights = part
    return target.encode(encoding.design(X), positions(y, target.levels), weights)


def _tidy(labels: Array, counts: Array, dtype: Any, order: Array | None) -> Array:
    """Return the distinct labels of all partitions, as `tidy_labels` leaves them in memory."""
    seen, categorical = distinct(labels), str(dtype) == "category"
    if not isinstance(seen[0], str):
        return seen if getattr(dtype, "ordered", False) else distinct(merge_floats(seen, order))
    if dtype.kind == "O" and not categorical and (order is None or not isinstance(order[0], str)):
        _refuse_converted("y", seen, "or, to keep the texts, use astype('category').")
    totals = np.bincount(positions(labels, seen), counts)
    untidy = find_spellings(
        Counter(dict(zip(seen.tolist(), totals, strict=True))), order, categorical
    )
    return distinct(np.array([untidy.get(label, label) for label in seen.tolist()], dtype=object))


def read_partitions(
    estimator: Classifier, X: Any, y: Any, sample_weight: Any, fills: bool
) -> tuple[PartitionedRows, Encoding, Target, Spread]:
    """Check and count the rows, and return them as the solvers take them."""
    from dask import compute, delayed

    columns = partitions(X), aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
    encoding = _fit_encoding(estimator, X, columns[0], fills)
    # Wrapped once, so that Dask neither takes a record apart nor sends it repeatedly.
    check = delayed(partial(_check, encoding))
    parts = [check(*pieces) for pieces in zip(*columns, strict=True)]
    censuses = compute(*map(delayed(partial(_count, encoding)), parts))
    filled = [(part, c) for part, c in zip(parts, censuses, strict=True) if c is not None]
    check_total_weight(len(filled))
    labels, declared, counts, totals, centres, spreads = zip(*(c for _, c in filled), strict=True)
    if any(not np.array_equal(levels, declared[0]) for levels in declared):
        raise ValueError(
            "The partitions of y declare different categories. Give y one dtype, with "
            "y.astype(pandas.CategoricalDtype(levels, ordered=True))."
        )

    every, n_rows = np.concatenate(labels), np.concatenate(counts)
    seen = _tidy(every, n_rows, y.dtype, estimator._given_order())
    levels, directed = estimator._find_levels(seen, declared[0], int(n_rows.sum()), None)
    weight = np.bincount(positions(every, levels), np.concatenate(totals), len(levels))
    target = estimator._weigh(levels, directed, weight)
    # Rows of a class whose class_weight is 0 are dropped, and so is a partition of only those.
    counted = np.ones(len(levels)) if target.factors is None else target.factors > 0
    sizes = [n @ counted[positions(found, levels)] for found, n in zip(labels, counts, strict=True)]
    shared = delayed(target, traverse=False)
    encode = delayed(partial(_encode, encoding))
    encoded = [encode(part, shared) for (part, _), n in zip(filled, sizes, strict=True) if n]
    shape = int(sum(sizes)), encoding.design_width
    rows = PartitionedRows(encoded, shape, target.totals.sum(), np.median(centres, axis=0))
    return rows, encoding, target, reduce(Spread.merge, filter(None, spreads))
