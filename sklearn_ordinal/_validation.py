"""Checks of features, weights, parameters and sizes."""

import os
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, check_random_state, validate_data

Array: TypeAlias = NDArray[Any]
# A dense array or a CSR matrix before validation, also any table.
Matrix: TypeAlias = Any

_ENCODE = (
    "Encode text and categories first, for instance with "
    "sklearn.preprocessing.OneHotEncoder in a ColumnTransformer."
)


def check_option(name: str, value: object, options: Collection[Any]) -> None:
    """Raise unless the parameter is one of the options."""
    if not (np.isscalar(value) and value in options):
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = np.inf,
    *,
    closed: Literal["both", "left", "right", "neither"] = "both",
    integer: bool = False,
    word: str | None = None,
) -> None:
    """Raise unless the parameter is a finite number in the range, or the one word.

    scikit-learn's ``check_scalar`` lets NaN through, and leaves the value out of
    its message about types.
    """
    if isinstance(value, str) and value == word:
        return
    left = closed in ("both", "left")
    right = closed in ("both", "right") and high < np.inf
    number: Any = value
    if not (
        isinstance(value, Integral if integer else Real)
        and (low <= number if left else low < number)
        and (number <= high if right else number < high)
    ):
        kind = (f"{word!r} or " if word else "") + ("an integer" if integer else "a number")
        span = f"{'[' if left else '('}{low:g}, {high:g}{']' if right else ')'}"
        raise ValueError(f"{name} must be {kind} in {span}; got {value!r}.")


def check_seed(random_state: Any) -> np.random.RandomState:
    """Return scikit-learn's generator for the parameter ``random_state``."""
    try:
        return check_random_state(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, an integer from 0, or a numpy RandomState; "
            f"got {random_state!r}."
        ) from None


def check_size(n_numbers: float, what: str, remedy: str) -> None:
    """Refuse work whose float64 arrays would exceed the machine's memory."""
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows refuses the allocation itself.
        return
    if 8 * n_numbers > memory:
        raise MemoryError(
            f"{what} would take {8 * n_numbers / 2**30:,.0f} GiB, and this machine "
            f"has {memory / 2**30:,.0f} GiB. {remedy}"
        )


def check_features(estimator: Any, X: Matrix, *, reset: bool, allow_nd: bool = False) -> Matrix:
    """Return `clean_features`, having stored or checked the columns' names and number."""
    columns = [str(name) for name in X.columns] if hasattr(X, "columns") else None
    if columns is not None and not reset:
        # Wrong names explain more than the faults that they cause.
        validate_data(estimator, X, reset=False, skip_check_array=True)
        _check_names(estimator._columns, columns)
        return clean_features(X, estimator, allow_nd=allow_nd)
    clean = clean_features(X, estimator, allow_nd=allow_nd)
    validate_data(estimator, clean if columns is None else X, reset=reset, skip_check_array=True)
    if reset:
        estimator._columns = columns
    return clean


def _check_names(fitted: list[str] | None, columns: list[str]) -> None:
    """Catch what scikit-learn misses: integer names, and frames newer than itself."""
    if fitted not in (None, columns):
        raise ValueError(
            f"X has the columns {listing(columns)}, but the model was fitted on "
            f"{listing(fitted or [])}. Pass the same columns in the same order."
        )


def clean_features(X: Matrix, estimator: Any = None, *, allow_nd: bool = False) -> Matrix:
    """Return X as a finite float array or CSR array."""
    refuse_masked(X, "X")
    _refuse_non_numbers(X)
    X = check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        allow_nd=allow_nd,
        estimator=estimator,
        input_name="X",
    )
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64)
        if not X.has_canonical_format:
            # Column statistics read the stored entries, so each must stand once.
            X = X.copy()
            X.sum_duplicates()
    return X


def refuse_masked(values: Any, name: str) -> None:
    """Raise for masked entries, which conversion would silently unmask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has {np.ma.count_masked(values)} masked, that is missing, values. "
            "Drop those rows or fill them in."
        )


def _refuse_non_numbers(X: Matrix) -> None:
    """Name the columns that hold text or dates, where numpy would name a single cell."""
    if sparse.issparse(X):
        return
    if nw.dependencies.is_pandas_dataframe(X):
        columns = {
            name: X.iloc[:, j]
            for j, (name, dtype) in enumerate(X.dtypes.items())
            if dtype.kind not in "biufc"
        }
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        columns = {
            name: frame[name].to_numpy()
            for name, dtype in frame.schema.items()
            if not dtype.is_numeric()
        }
    else:
        array = np.asarray(X)
        suspect = array.ndim == 2 and array.dtype.kind in "OUSMm"
        columns = dict(enumerate(array.T)) if suspect else {}
    text = [name for name, values in columns.items() if _holds_text(values)]
    if text:
        raise ValueError(f"X has text in the columns {listing(text)}. {_ENCODE}")
    # numpy would read a missing date as a huge negative number.
    if dates := [name for name, values in columns.items() if _holds_dates(values)]:
        raise ValueError(
            f"X has dates or durations in the columns {listing(dates)}. Convert them to "
            "numbers, such as seconds since some date."
        )


def _holds_dates(values: Any) -> bool:
    return getattr(values.dtype, "kind", None) in ("M", "m")


def _holds_text(values: Any) -> bool:
    return any(isinstance(value, str | bytes) for value in np.asarray(values))


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return the row weights as finite, non-negative floats."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    refuse_masked(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected ({n_rows},), "
            "one weight for each row."
        )
    if negative := np.count_nonzero(weights < 0):
        raise ValueError(
            f"sample_weight has {negative} negative values. A weight counts how "
            "often a row occurs: use 0 to leave a row out."
        )
    return weights


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return weights that a mean can be taken with; ones if none are given."""
    weights = check_weights(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    check_total_weight(weights.sum())
    return weights


def check_total_weight(total: float) -> None:
    """Raise if no row has any weight."""
    if not total > 0:
        raise ValueError(
            "All weights are zero, so no rows are left. Give at least one row a non-zero weight."
        )


def check_columns(name: str, columns: Any, n_features: int, names: Array | None) -> Array:
    """Return the sorted positions of columns given by name, position or mask."""
    if columns is None:
        return np.arange(0)
    if isinstance(columns, str) and columns == "all":
        return np.arange(n_features)
    given: list[Any] = list(columns) if np.ndim(columns) == 1 else [None]
    if given and all(isinstance(c, bool | np.bool_) for c in given):
        given = list(np.flatnonzero(given)) if len(given) == n_features else [None]
    index: dict[Any, int] = {j: j % n_features for j in range(-n_features, n_features)}
    index.update({} if names is None else {n: j for j, n in enumerate(names)})
    if not all(column in index for column in given):
        known = (
            "X has no column names; in a Pipeline, set_output(transform='pandas') keeps them"
            if names is None
            else f"the names are {listing(names)}"
        )
        raise ValueError(
            f"{name} must be None, 'all', or a list of column names, of positions below "
            f"{n_features}, or of one boolean for each column; got {columns!r}, and {known}."
        )
    return np.unique([index[column] for column in given]).astype(np.intp)


def listing(values: Collection[Any], most: int = 10) -> str:
    """Show values in a message as a Python list, cut short if long."""
    head = [v.item() if isinstance(v, np.generic) else v for v in list(values)[:most]]
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return f"{head!r}{more}"
