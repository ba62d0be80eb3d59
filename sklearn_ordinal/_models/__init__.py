"""Fitted models as frozen records of numpy arrays, and the distributions that they give."""
