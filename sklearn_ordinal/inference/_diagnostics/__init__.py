"""Checks of whether a model fits its rows."""
