"""Finds the cause of a wrong value by computing the values that each known mistake produces."""

lazy from harness.diagnosis.causes import RerunFunction, diagnose_differences

__all__ = ["RerunFunction", "diagnose_differences"]
