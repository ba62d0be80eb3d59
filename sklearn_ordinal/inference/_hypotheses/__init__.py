"""Tests of terms, of assumptions, and between models."""
