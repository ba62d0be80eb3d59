"""Turning away rows unlike the training rows."""
