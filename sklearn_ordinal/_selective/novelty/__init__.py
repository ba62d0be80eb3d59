"""Novelty detection: scoring how much a row is like the training rows."""
