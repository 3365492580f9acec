"""Compares a Python value with the value of an R expression."""
