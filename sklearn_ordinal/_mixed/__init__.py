"""Fitting the cumulative-link model with random intercepts and slopes."""
