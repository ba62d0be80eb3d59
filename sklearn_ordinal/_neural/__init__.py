"""Nets: the only package that imports torch. Estimators import it when they need it.

Tensors are shaped (members, rows, ...) inside a net: an ensemble is one computation.
"""
