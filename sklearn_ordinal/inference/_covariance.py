"""The name that `plots` imports."""

from ._fit.covariance import DIVERGES

__all__ = ["DIVERGES"]
