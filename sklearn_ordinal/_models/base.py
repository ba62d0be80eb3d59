"""What every fitted model has, and what it gives for a block of rows."""

from dataclasses import dataclass
from typing import Protocol

from .._data.encoding import Encoding
from .._data.target import Target
from .._utils.types import Array, Matrix


class Distribution(Protocol):
    """One distribution over the modelled levels for each row of a block."""

    def log_proba(self) -> Array:
        """Return log-probabilities of shape (n_rows, n_modelled)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """All that a fit has learnt. It holds numpy arrays and builtins, and no rows.

    Attributes
    ----------
    encoding : from the user's columns to numbers.
    target : the labels, and which of them the model has.
    kappa_cuts : the mean ranks between the modelled levels, if fitted with ``decision="kappa"``.
    """

    encoding: Encoding
    target: Target
    kappa_cuts: Array | None = None

    @property
    def row_size(self) -> int:
        """Estimate the numbers that `distribution` holds for each row, to size blocks."""
        return min(self.encoding.design_width, 200)

    def distribution(self, block: Matrix) -> Distribution:
        """Evaluate some rows of ``encoding.transform(X)``.

        `export` runs this, and the distribution's methods, on a symbolic row. So they do not
        branch on a row's values, and they create arrays and lookup tables with ``like=``.
        """
        raise NotImplementedError
