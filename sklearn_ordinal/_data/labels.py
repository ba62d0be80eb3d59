"""From the user's labels to ranks: reading them, and finding their order."""

from collections import Counter
from collections.abc import Hashable
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_consistent_length, column_or_1d

from .._utils.checks import refuse_masked
from .._utils.messages import listing
from .._utils.types import Array, Order, VectorLike
from .cells import declared_categories, is_missing, read_cells, read_series
from .codes import may_be_codes, order_codes
from .features import as_frame
from .matching import KnownValues, merge_spellings
from .weights import row_weights

# More distinct fractional values than this look like measurements, not grades. A convention, which
# admits half points from 0 to 10 (21 values).
MAX_FRACTIONAL_LEVELS = 25
# Relative differences between float labels. Up to the first they are one label: subtracting numbers
# a thousand times larger leaves such a rounding error. Up to the second they may be rounding errors
# of float32 or distinct labels, and are refused as ambiguous.
SAME_FLOAT, NEAR_FLOAT = 1e-12, 1e-3
GIVE_ORDER = (
    "Pass order=[...] with the labels from lowest to highest, or make y an ordered Categorical."
)


def read_labels(y: Any, name: str = "y", *, keys: bool = False) -> tuple[Array, Array | None]:
    """Return y as a 1-D array, and the levels that an ordered dtype declares.

    ``keys`` name groups. They are never predicted, so they may be of any one type, such as UUIDs.
    """
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    refuse_masked(y, name)
    plain = isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in "biuf"
    if plain and (values := np.asarray(y)).ndim == 1:
        return _native(values, name), None  # asking each library would slow a small fit
    declared = None
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(y, pyarrow.Array):
        y = pyarrow.chunked_array([y])
    elif hasattr(getattr(y, "dtype", None), "pyarrow_dtype"):
        y = nw.dependencies.get_pandas().Series(y)
    column = nw.from_native(as_frame(y), allow_series=True, eager_only=True, pass_through=True)
    if isinstance(column, nw.DataFrame) and column.shape[1] == 1:
        column_or_1d(np.empty((1, 1)), warn=True)  # scikit-learn's usual warning
        column = column[:, 0]
    if isinstance(column, nw.Series):
        _refuse_missing(column.null_count(), name)
        categories, ordered = declared_categories(column)
        declared = _native(categories, keys=keys) if categories is not None and ordered else None
        y = column.to_numpy()
    elif getattr(getattr(y, "dtype", None), "ordered", False):
        declared = _native(np.asarray(y.dtype.categories), keys=keys)  # a bare Categorical
    elif isinstance(y, list | tuple):
        # numpy would turn a NaN among strings into the label "nan".
        y = np.asarray(y, dtype=object)
    values = np.asarray(y)
    if values.ndim != 1 or values.dtype.kind == "c":
        values = column_or_1d(values, warn=True)
    return _native(values, name, keys), declared


def _native(values: Array, name: str = "y", keys: bool = False) -> Array:
    """Check that labels are present and of one kind; unbox those that are numbers."""
    if values.dtype.kind in "OT":
        values = values.astype(object, copy=False)
        kinds = set(map(type, values))
        if all(issubclass(kind, str) for kind in kinds) or _are_intervals(kinds):
            return values
        _refuse_missing(sum(map(is_missing, values)), name)
        if not all(issubclass(kind, Real | np.bool_) for kind in kinds):
            if keys and len(kinds) == 1:
                return values
            names = sorted(kind.__name__ for kind in kinds)
            raise ValueError(
                f"Unknown label type: the values of {name} are of the types {names}. Make them "
                "all numbers or all strings; y.cat.rename_categories(str) does so for a "
                "Categorical, and keeps its order."
            )
        values = np.array(values.tolist())
    if values.dtype.kind in "Mm":
        _refuse_missing(np.count_nonzero(np.isnat(values)), name)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        _refuse_missing(np.count_nonzero(np.isnan(values)), name)
        raise ValueError(f"{name} contains infinity. Drop those rows or give them a label.")
    return values


def _are_intervals(kinds: set[type]) -> bool:
    """Tell whether the labels are those of ``pandas.cut``, which sort by their ends."""
    pandas = nw.dependencies.get_pandas()
    return pandas is not None and kinds == {pandas.Interval}


def _refuse_missing(count: Any, name: str) -> None:
    if count:
        raise ValueError(
            f"{name} has {count} missing labels (NaN or None). Drop those rows or give "
            "them a label."
        )


def _is_compact(values: Array) -> bool:
    """Tell whether integer labels are small enough to index a table."""
    return bool(
        values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < 2**20
    )


def distinct(values: Array) -> Array:
    """Return the sorted distinct labels; `np.unique` is slow on the usual ones."""
    if values.dtype.kind == "O":
        return np.array(sorted(set(values)), dtype=object)
    if _is_compact(values):
        counts = np.bincount(values.astype(np.intp, copy=False))
        return np.flatnonzero(counts).astype(values.dtype)
    return np.unique(values)


def _is_text(values: Array) -> bool:
    return bool(len(values)) and isinstance(values[0], str)


def _respellings(values: Array, levels: Array) -> dict[str, str]:
    """Map each label that is another spelling of one of the levels to that level."""
    if not (_is_text(values) and _is_text(levels)):
        return {}
    known = KnownValues("y", levels.tolist())
    codes = {text: known.code(text) for text in set(values.tolist()).difference(known.values)}
    return {text: str(levels[code]) for text, code in codes.items() if code >= 0}


def find_spellings(
    counts: Counter[Hashable], known: Order | None, declared: bool
) -> dict[str, str]:
    """Map each untidy label to its spelling in ``known``, or else to its commonest spelling."""
    labels = np.array(list(counts), dtype=object)
    levels = np.array([] if known is None else list(known), dtype=object)
    changes = _respellings(labels, levels)
    settled = {*changes, *levels.tolist()}
    others = Counter({label: n for label, n in counts.items() if label not in settled})
    if any(str(label).strip() == "" for label in others):
        raise ValueError(
            "y has missing labels, as blank text. Drop those rows or give them a label."
        )
    merged = np.array(list(merge_spellings("y", others, declared=declared)), dtype=object)
    return changes | _respellings(np.array(list(others), dtype=object), merged)


def merge_floats(values: Array, known: Order | None = None) -> Array:
    """Give floats that differ only by rounding one value; return them as they are if none do.

    The merged value is the one in ``known`` if there is one, or else the nearby short decimal.
    Entries of ``known`` are never merged with each other.
    """
    if values.dtype.kind != "f" or (values == np.rint(values)).all():
        return values
    listed = np.array([v for v in ([] if known is None else known) if isinstance(v, Real)])
    every = np.unique(np.append(values, listed := listed.astype(values.dtype)))
    gaps, is_listed = np.diff(every), np.isin(every, listed)
    free = ~(is_listed[1:] & is_listed[:-1])
    same = free & (gaps <= (error := SAME_FLOAT * np.abs(every).max()))
    near = free & (gaps <= NEAR_FLOAT * np.minimum(np.abs(every[1:]), np.ptp(every)))
    if (near & ~same).any() and np.count_nonzero(~(same | near)) < MAX_FRACTIONAL_LEVELS:
        raise ValueError(
            f"The labels {listing(every[(near & ~same).argmax() :][:2])} may differ only by "
            "rounding. If they are one level, round the labels; otherwise pass them as text."
        )
    if not same.any():
        return values
    group = np.append(0, np.cumsum(~same))
    decimal = every.round(6) + 0.0  # the sum has no negative zero
    tidy = np.where(~is_listed & (np.abs(decimal - every) <= error), decimal, every)
    chosen = tidy[np.lexsort((~is_listed, group))[np.searchsorted(group, group)]]
    return np.where(is_listed, every, chosen)[np.searchsorted(every, values)]


def tidy_labels(y: VectorLike, known: Order | None = None) -> VectorLike:
    """Return y with one spelling for each label; y itself, if it has that already.

    The spelling is that in ``known``, such as ``order`` or ``classes_``, or else the commonest.
    """
    if getattr(getattr(y, "dtype", None), "kind", "O") in "biu":
        return y
    labels, declared = read_labels(y)
    if not _is_text(labels):
        merged = labels if declared is not None else merge_floats(labels, known)
        return y if merged is labels else merged
    categorical = declared is not None or str(getattr(y, "dtype", "")) == "category"
    changes = find_spellings(Counter(labels.tolist()), known, categorical)
    if not changes:
        return y
    return np.array([changes.get(label, label) for label in labels.tolist()], dtype=object)


def positions(values: Array, levels: Array, name: str = "order", remedy: str = "") -> Array:
    """Return where each label stands among the levels, which need not be sorted."""
    if _is_compact(values) and _is_compact(levels):
        table = np.full(int(max(values.max(), levels.max())) + 1, -1, dtype=np.int32)
        table[levels] = np.arange(len(levels))
        found: Array = table[values]
    elif values.dtype.kind in "biuf" and levels.dtype.kind in "biuf":
        if values.dtype == np.float32:  # so that float32(0.1) is the level 0.1
            levels = levels.astype(np.float32)
        sorter = np.argsort(levels)
        at = np.searchsorted(levels, values, sorter=sorter)
        found = sorter[np.minimum(at, len(levels) - 1)]
        found[levels[found] != values] = -1
        if (found < 0).any() and (merged := merge_floats(values, levels)) is not values:
            return positions(merged, levels, name, remedy)
    else:
        index = {level: i for i, level in enumerate(levels.tolist())}
        index |= {text: index[level] for text, level in _respellings(values, levels).items()}
        found = np.array([index.get(v, -1) for v in values.tolist()], dtype=np.intp)
    if len(found) and found.min() < 0:
        raise ValueError(
            f"The labels {listing(distinct(values[found < 0]))} are not in {name}, "
            f"which has {listing(levels)}. {remedy or f'Correct them, or add them to {name}.'}"
        )
    return found


def check_order(order: Order) -> Array:
    """Return the parameter ``order`` as an array of distinct labels."""
    if isinstance(order, str) or np.ndim(order) != 1:
        raise ValueError(
            f"order must be None or a list of the labels from lowest to highest; got {order!r}."
        )
    levels = _native(np.array(list(order), dtype=object), "order")
    dtype: Any = getattr(order, "dtype", None)
    if getattr(dtype, "ordered", False):
        steps = np.diff(positions(levels, np.asarray(dtype.categories)))
        if (steps < 0).any():
            raise ValueError(
                f"order is {listing(levels)}, but its own dtype orders them otherwise, as in "
                "y.unique(). Leave order out to follow y's dtype, or pass a list."
            )
    repeated = [level for level, n in Counter(levels.tolist()).items() if n > 1]
    if repeated:
        raise ValueError(f"order has duplicates: {listing(repeated)}. List each label once.")
    return _refuse_rounding(levels, "order")


def _refuse_rounding(levels: Array, name: str) -> Array:
    """Return listed levels, unless some of them are one number but for rounding."""
    if levels.dtype.kind == "f":
        # Among a million measurements a few are this close by chance, but never a tenth.
        close = np.diff(rising := np.sort(levels)) <= SAME_FLOAT * np.abs(rising[1:])
        if 10 * close.sum() > len(levels):
            raise ValueError(
                f"{name} lists labels that differ only by rounding. Round them, and y."
            )
    return levels


def ordered_levels(seen: Array, declared: Array | None, order: Order | None) -> Array:
    """Return the levels from lowest to highest.

    ``seen`` holds the sorted distinct labels, ``declared`` the levels of their dtype.
    """
    if order is not None:
        levels = check_order(order)
        if not set(seen.tolist()) <= set(levels.tolist()) and may_be_codes(seen, levels):
            return order_codes(seen, levels)
        positions(seen, levels)
        return _like(levels, seen)
    found = own_order(seen) if declared is None else _refuse_rounding(declared, "y's dtype")
    if found is None and len(seen) > 2:
        raise ValueError(f"The labels {listing(seen)} have no order of their own. {GIVE_ORDER}")
    return seen if found is None else found


def own_order(seen: Array) -> Array | None:
    """Return sorted distinct labels in the order of their values, or None if they are words."""
    if seen.dtype.kind not in "OUS" or _are_intervals(set(map(type, seen))):
        return seen
    numbers = as_numbers(seen)
    return None if numbers is None else seen[np.argsort(numbers)]


def as_numbers(levels: Array) -> Array | None:
    """Return distinct labels as floats, or None unless each is, or spells, a number of its own."""
    try:
        numbers = levels.astype(float)
    except (TypeError, ValueError):
        return None
    different = np.isfinite(numbers).all() and len(np.unique(numbers)) == len(levels)
    return numbers if different else None


def level_values(levels: Array) -> Array:
    """Return what each level counts for in a mean: its number, or else its rank from 0."""
    numbers = as_numbers(levels)
    return np.arange(len(levels), dtype=float) if numbers is None else numbers


def _like(levels: Array, seen: Array) -> Array:
    """Give declared levels the labels' own dtype, where that loses nothing."""
    if levels.dtype.kind in "biuf":
        cast = levels.astype(seen.dtype)
        return cast if seen.dtype.kind == "f" or (cast == levels).all() else levels
    return levels.astype(str if seen.dtype.kind == "U" else seen.dtype)


def refuse_continuous(seen: Array, n_rows: int, remedy: str) -> None:
    """Raise if the labels look like measurements; half stars and grades do not."""
    if seen.dtype.kind != "f" or (seen % 1 == 0).all():
        return
    repeat = 2 * len(seen) <= n_rows or (seen % 0.5 == 0).all()
    if len(seen) > MAX_FRACTIONAL_LEVELS or not repeat:
        raise ValueError(
            f"Unknown label type: continuous. y has {len(seen):,} distinct values in "
            f"{n_rows:,} rows, some of them fractional. {remedy}"
        )


def read_pair(
    y_true: VectorLike, y_pred: VectorLike, sample_weight: VectorLike | None
) -> tuple[Array, Array, Array]:
    """Return true labels, predicted labels and weights that can be compared."""
    y_true, y_pred = read_labels(y_true)[0], read_labels(y_pred)[0]
    check_consistent_length(y_true, y_pred)
    kinds = {
        (y.dtype.kind in "OUS", _are_intervals(set(map(type, y[:1])))) for y in (y_true, y_pred)
    }
    if len(kinds) > 1:
        raise ValueError(
            f"True labels such as {listing(y_true[:1])} cannot be compared with "
            f"predictions such as {listing(y_pred[:1])}. Make both strings or both "
            "numbers."
        )
    if y_true.dtype.kind == y_pred.dtype.kind == "f" and y_true.dtype != y_pred.dtype:
        y_true, y_pred = y_true.astype(np.float32), y_pred.astype(np.float32)
    if _is_text(y_true):
        y_true = np.asarray(tidy_labels(y_true, distinct(y_pred)))
    elif "f" in (y_true.dtype.kind, y_pred.dtype.kind):
        y_true, y_pred = np.split(merge_floats(np.append(y_true, y_pred)), 2)
    return y_true, y_pred, row_weights(sample_weight, len(y_true))


def accuracy(y_true: VectorLike, y_pred: VectorLike, sample_weight: VectorLike | None) -> float:
    """Return the share of equal labels; scikit-learn's refuses fractional ones."""
    y_true, y_pred, weights = read_pair(y_true, y_pred, sample_weight)
    return float(np.average(y_true == y_pred, weights=weights))


def read_partial_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the labels that are not missing, and the mask of their rows."""
    if getattr(y, "ndim", 1) == 2 or nw.dependencies.is_into_dataframe(y):
        y = column_or_1d(np.asarray(y, dtype=object))
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(y, pyarrow.Array):
        y = pyarrow.chunked_array([y])
    if len(y) != n_rows:
        raise ValueError(
            f"y has {len(y):,} entries for {n_rows:,} rows. Pass one for each row, with "
            "None or NaN where there is no label."
        )
    if nw.dependencies.is_into_series(y):
        series = nw.from_native(y, series_only=True)
        known = read_series(series, "y").index >= 0
        return read_labels(series[np.flatnonzero(known)].to_native())[0], known
    values = np.array(y, dtype=object if isinstance(y, list | tuple) else None)
    known = (read_cells(values, "y").index >= 0) & ~np.ravel(np.ma.getmask(y))
    return read_labels(values[known])[0], known
