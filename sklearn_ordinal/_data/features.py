"""A user's X, whatever holds it: as a matrix of floats, or column by column."""

import copy
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_array

from .._utils.blocks import MAX_BLOCK_ROWS, stack_blocks, threads_if_large
from .._utils.checks import refuse_masked
from .._utils.types import Array, Matrix
from .cells import Column, read_cells, read_pandas, read_series

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_NOT_IN_NUMPY = nw.Decimal, nw.Int128, nw.UInt128


def is_dask(data: object) -> bool:
    """Tell whether this is a Dask array, DataFrame or Series. An xarray has their methods too."""
    return type(data).__module__.partition(".")[0] == "dask"


def refuse_dask(what: str, **arguments: object) -> None:
    """Raise for lazy arguments, which computed one by one could lose their rows' pairing."""
    if lazy := [name for name, value in arguments.items() if is_dask(value)]:
        raise TypeError(
            f"{what} needs its rows in memory, but got a Dask collection for {' and '.join(lazy)}. "
            "Compute the frame that holds them all, and take its columns afterwards."
        )


def as_frame(X: Any) -> Any:
    """Return an Arrow record batch as a table, which narwhals reads, and all else as it is."""
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([X])
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame, whose rows are not known yet. Pass X.collect().")
    return X


class Features:
    """A pandas, polars or pyarrow frame, an array of any dtype, or a sparse matrix.

    A public method wraps X in this once, and passes it on in place of X. Wrapping it again costs
    nothing. Each column is parsed at most once, also for the subsets that `take` returns.

    Attributes
    ----------
    given : X as the user passed it, for another package's estimator.
    source : X, as an array unless it is a frame.
    names : a frame's column names as text, or None.
    numbers : for each column, whether its dtype converts to floats as it is.
    booleans : the positions of a frame's boolean columns.
    """

    shape: tuple[int, ...]

    def __init__(self, X: Any, *, allow_nd: bool = False) -> None:
        if isinstance(X, Features) and (allow_nd or len(X.shape) == 2):
            vars(self).update(vars(X))
            return
        self.given = X = as_given(X)
        self._whole: tuple[Features, Array] | None = None
        self.names: list[str] | None = None
        self.booleans: list[int] = []
        self._frame: Any = None
        self._columns: dict[int, Column] = {}
        is_array = isinstance(X, np.ndarray)
        X = X if is_array else as_frame(X)
        if not is_array and nw.dependencies.is_pandas_dataframe(X):
            # Without narwhals, which is slower than a small fit and refuses repeated names.
            self._dtypes = dtypes = X.dtypes.tolist()
            self.names = [str(name) for name in X.columns.tolist()]
            self.booleans = [j for j, dtype in enumerate(dtypes) if dtype.kind == "b"]
            numbers: list[bool] | Array = [dtype.kind in "biuf" for dtype in dtypes]
        elif not is_array and nw.dependencies.is_into_dataframe(X):
            self._frame = nw.from_native(X, eager_only=True)
            self.names, dtypes = self._frame.columns, self._frame.schema.dtypes()
            self.booleans = [j for j, dtype in enumerate(dtypes) if dtype == nw.Boolean]
            numbers = [dtype.is_numeric() and dtype not in _NOT_IN_NUMPY for dtype in dtypes]
        else:
            X = _as_array(X, allow_nd)
            numbers = np.full(X.shape[1], X.dtype.kind in "biuf")
        self.source, self.shape, self.numbers = X, X.shape, np.asarray(numbers, dtype=bool)
        if not self.shape[0]:
            check_array(np.empty(self.shape))  # raises scikit-learn's usual error

    def take(self, rows: Array) -> Self:
        """Return the rows at these positions."""
        part = copy.copy(self)
        part.given = part.source = take(self.given, rows)
        if self.source is not self.given:
            part.source = take(self.source, rows)
        if self._frame is not None:
            part._frame = nw.from_native(part.source, eager_only=True)
        part.shape, part._columns, part._whole = part.source.shape, {}, (self, rows)
        return part

    def select(self, columns: list[int]) -> Self:
        """Return the columns at these positions."""
        if columns == list(range(self.shape[1])):
            return self
        X = self.source if self._frame is None else self._frame
        X = X.iloc[:, columns] if hasattr(X, "iloc") else X[:, columns]
        part = type(self)(X if self._frame is None else X.to_native())
        part._columns = {i: self._columns[j] for i, j in enumerate(columns) if j in self._columns}
        return part

    def name(self, j: int) -> str | int:
        """Return what messages call a column."""
        return j if self.names is None else self.names[j]

    def matrix(self, columns: Array | None = None) -> Matrix:
        """Return columns of numbers as a float array or a CSR array, with no needless copy."""
        X = self.source if self._frame is None else self._frame
        if columns is not None:
            X = X.take(columns, axis=1) if hasattr(X, "iloc") else X[:, columns.tolist()]
        if not X.shape[1]:
            return np.empty((self.shape[0], 0))
        if len(self.shape) > 2:
            return X  # images, which a net converts batch by batch
        X = X if self._frame is None else X.to_numpy()
        if hasattr(X, "iloc"):
            dtypes = set(self._dtypes if columns is None else (self._dtypes[j] for j in columns))
            if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
                # What check_array would return, which takes a third as long as a small fit.
                X = X.to_numpy(np.float32 if np.result_type(*dtypes) == np.float32 else np.float64)
        if type(X) is not np.ndarray or X.dtype not in _FLOATS:
            options = {"accept_sparse": "csr", "ensure_all_finite": False, "allow_nd": True}
            X = check_array(X, dtype=list(_FLOATS), input_name="X", **options)
        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=np.float64)
            if not X.has_canonical_format:
                # Column statistics read the stored entries, so each must stand once.
                X = X.copy()
                X.sum_duplicates()
        return X

    def column(self, j: int) -> Column:
        """Read one column. A fit needs it twice, so it is kept."""
        if j not in self._columns:
            X, name = self.source, self.name(j)
            if self._whole is not None:
                found = _take_cells(self._whole[0].column(j), self._whole[1])
            elif self._frame is not None:
                found = read_series(self._frame.get_column(name), name)
            elif self.names is not None:
                found = read_pandas(X[X.columns[j]] if X.columns.is_unique else X.iloc[:, j], name)
            else:
                found = read_cells(
                    X[:, [j]].toarray()[:, 0] if sparse.issparse(X) else X[:, j], name
                )
            self._columns[j] = found
        return self._columns[j]


def read_if_table(X: Any) -> Any:
    """Read X if it is a frame or a matrix. Documents, images and the like stay as they are."""
    matrix = (type(X) is np.ndarray or sparse.issparse(X)) and X.ndim == 2 and min(X.shape) > 0
    return Features(X) if matrix or nw.dependencies.is_into_dataframe(as_frame(X)) else X


def as_given(X: Any) -> Any:
    """Return the user's own object, whether or not it has been read."""
    return X.given if isinstance(X, Features) else X


def count_rows(X: Any) -> int:
    """Return the number of rows of any container, without reading it."""
    return X.shape[0] if sparse.issparse(X) else len(X)


def take(data: Any, rows: Array) -> Any:
    """Return the rows at some positions of any container, in a container of the same kind."""
    if type(data) is np.ndarray and data.ndim == 2 and len(rows) > MAX_BLOCK_ROWS:
        with threads_if_large(len(rows) * data.shape[1]):
            return stack_blocks(lambda at: [data[at]], np.asarray(rows), 4 * data.shape[1])[0]
    # scikit-learn indexes neither Arrow's own containers nor pandas' arrays of them.
    unknown = type(data).__module__.startswith(("pyarrow", "pandas.arrays", "pandas.core.arrays"))
    return data.take(rows) if unknown or isinstance(data, Features) else _safe_indexing(data, rows)


def _take_cells(column: Column, rows: Array) -> Column:
    """Return some rows of a column, without the values that only other rows have."""
    index = column.index[rows]
    used = np.bincount(index + 1, minlength=len(column.cells) + 1)[1:] > 0
    places = np.append(np.cumsum(used, dtype=index.dtype) - 1, -1)
    return column._replace(cells=column.cells[used], index=places[index])


def _as_array(X: Any, allow_nd: bool) -> Matrix:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return X  # scikit-learn's checks would take as long as predicting a row does
    refuse_masked(X, "X")
    if isinstance(X, list | tuple):
        # numpy would turn the numbers beside some text into text, each as long as the longest.
        objects = np.array(X, dtype=object)
        if any(issubclass(kind, str | bytes) for kind in set(map(type, objects.flat))):
            X = objects
    X = check_array(
        X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        allow_nd=allow_nd,
        input_name="X",
    )
    return X if X.ndim == 2 or X.dtype.kind in "biuf" else X.astype(float)
