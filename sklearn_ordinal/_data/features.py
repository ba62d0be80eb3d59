"""Checks of features."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._utils.checks import refuse_masked
from .._utils.messages import listing
from .._utils.types import Array, Matrix

_ENCODE = (
    "Encode text and categories first, for instance with "
    "sklearn.preprocessing.OneHotEncoder in a ColumnTransformer."
)


def column_names(X: Any) -> list[str] | None:
    """Return the names of a frame's columns as text."""
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def clean_features(X: Matrix, *, allow_nd: bool = False) -> Matrix:
    """Return X as a finite float array or CSR array."""
    refuse_masked(X, "X")
    _refuse_non_numbers(X)
    X = check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        allow_nd=allow_nd,
        input_name="X",
    )
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64)
        if not X.has_canonical_format:
            # Column statistics read the stored entries, so each must stand once.
            X = X.copy()
            X.sum_duplicates()
    return X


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
