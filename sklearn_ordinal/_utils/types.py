"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A dense array or a CSR matrix before validation, also any table.
Matrix: TypeAlias = Any
