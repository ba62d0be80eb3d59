"""How far the graph's numbers may be from Python's, and which steps tolerate that.

On rounded data, many rows lie exactly on a bin's edge or halfway between two values, where a tree
splits. The last bit then decides. So a step that compares is exported only after steps
that the graph repeats bit for bit.
"""

from enum import IntEnum

import numpy as np

from .._utils.types import Array, TableLike
from ._symbol import Symbol


class Error(IntEnum):
    """The difference from Python's value: none, or the rounding of float64 or of float32."""

    NONE, FLOAT64, FLOAT32 = range(3)


def measure_error(found: Array, wanted: Array) -> Error:
    """Classify the difference between a step's values in ONNX and in Python."""
    if np.array_equal(found, wanted, equal_nan=True):
        return Error.NONE
    # About halfway, in digits, between the precision of float64 (2e-16) and of float32 (1e-7).
    close = np.allclose(found, wanted, rtol=1e-11, atol=1e-11, equal_nan=True)
    return Error.FLOAT64 if close else Error.FLOAT32


def dtype_of(X: TableLike) -> np.dtype[np.generic]:
    """Return the dtype of a step's result, which is the one that it computed in."""
    return X.dtype if hasattr(X, "dtype") else np.asarray(X).dtype


def _largest_error(numbers: Symbol) -> tuple[int, str]:
    """Return the error and the step that made it, or no name if no step computed these."""
    errors = numbers.graph.errors
    return max((errors[cell] for cell in numbers.cells.flat if cell in errors), default=(0, ""))


def computed(result: Symbol, source: Symbol, X: TableLike, step: object, error: Error) -> Symbol:
    """Round a step's result as Python does in X, and record its error or that of its source."""
    if dtype_of(X) == np.float32:
        result, error = result.astype(np.float32), Error.FLOAT32 if error else error
    largest = max((error, type(step).__name__), _largest_error(source))
    result.graph.errors |= dict.fromkeys(result.cells.ravel().tolist(), largest)
    return result


def require_exact(numbers: Symbol, name: str, bearable: Error = Error.NONE) -> None:
    """Refuse a part that compares these numbers, if their rounding error exceeds ``bearable``."""
    error, culprit = _largest_error(numbers)
    if error > bearable:
        raise ValueError(
            f"{name} cannot be exported after {culprit}, whose last digits differ in ONNX: a row "
            f"on an edge or a split would go to the other side. Apply {culprit} before the ONNX "
            f"model, or leave it out{'; float64 rows may also do' * bool(bearable)}."
        )
    numbers.graph.precision_decides |= bool(culprit) or not bearable
