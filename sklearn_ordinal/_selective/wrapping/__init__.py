"""Estimators inside others: finding them, fitting them on some rows, and keeping them fixed."""
