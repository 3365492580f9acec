"""Detects rows of totals, means and other statistics, which must not be fitted as observations."""
