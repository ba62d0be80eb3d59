"""Type aliases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

from narwhals.stable.v2.typing import IntoDataFrame, IntoSeries
from numpy.random import RandomState
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse, sparray, spmatrix
from sklearn.base import BaseEstimator

Array: TypeAlias = NDArray[Any]
# Rows that have been read, as numbers.
Matrix: TypeAlias = Array | csr_array

# What users pass.
TableLike: TypeAlias = ArrayLike | IntoDataFrame | sparray | spmatrix
VectorLike: TypeAlias = ArrayLike | IntoSeries
Estimator: TypeAlias = BaseEstimator
Label: TypeAlias = str | int | float | bool
Order: TypeAlias = Sequence[Label] | Array
ClassWeight: TypeAlias = str | Mapping[Any, float]
Costs: TypeAlias = ArrayLike | IntoDataFrame
# By column, the mask of the rows that have a level which a formula has not seen.
Unseen: TypeAlias = dict[str, Array]
Seed: TypeAlias = int | RandomState | None
# A name, a position, several of those, or one boolean for each column.
Columns: TypeAlias = str | int | Iterable[str | int | bool]

# scipy's test, with a type that mypy follows.
is_sparse: Callable[[object], TypeGuard[csr_array]] = issparse
