"""Steering a threshold so that the error among the answers stays at a promised rate."""
