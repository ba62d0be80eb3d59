"""Solvers: functions from an objective and a start to a solution."""
