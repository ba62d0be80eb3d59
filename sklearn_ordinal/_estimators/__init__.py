"""The estimators: they validate, call the numerical code, and store its results."""
