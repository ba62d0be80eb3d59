"""Moved to `design`."""

from .design import risk_bound

__all__ = ["risk_bound"]
