"""Exact and extended-precision linear algebra, with bounds on rounding."""
