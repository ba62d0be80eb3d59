"""Losses and their derivatives, on raw scores. Nothing here sees X."""
