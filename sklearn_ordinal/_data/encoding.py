"""The one step from a user's table to numbers, and what it remembers of the columns."""

from dataclasses import dataclass
from typing import Any

from .._utils.messages import listing
from .._utils.records import stored_as
from .._utils.types import Matrix
from .features import clean_features, column_names


@stored_as("encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """How the columns of X become numbers.

    Attributes
    ----------
    names : the columns' names as text, if X was a frame.
    row_shape : ``X.shape[1:]``.
    """

    names: list[str] | None
    row_shape: tuple[int, ...]

    @property
    def design_width(self) -> int:
        """Count the columns that a linear model sees."""
        return self.row_shape[0]

    def transform(self, X: Any) -> Matrix:
        """Return X as floats of shape (n_rows, *row_shape), dense or CSR."""
        names = column_names(X)
        if None not in (names, self.names) and names != self.names:
            raise ValueError(
                f"X has the columns {listing(names or [])}, but the model was fitted on "
                f"{listing(self.names or [])}. Pass the same columns in the same order."
            )
        X = clean_features(X, allow_nd=len(self.row_shape) > 1)
        if X.shape[1:] != self.row_shape:
            raise ValueError(
                f"The rows of X have shape {X.shape[1:]}, but the model was fitted on rows "
                f"of shape {self.row_shape}."
            )
        return X

    def design(self, matrix: Matrix) -> Matrix:
        """Return the (n_rows, design_width) matrix of a linear model."""
        return matrix


def fit_encoding(X: Any, *, allow_nd: bool = False) -> tuple[Encoding, Matrix]:
    """Return the encoding of a table, and the table encoded."""
    matrix = clean_features(X, allow_nd=allow_nd)
    return Encoding(column_names(X), matrix.shape[1:]), matrix
