"""Decides the outcome of each value, under expectations, tolerances and baselines."""
