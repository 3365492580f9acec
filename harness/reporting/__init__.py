"""Renders run results, lessons and import results in each output format."""
