"""Translates an imported tutorial into a Python notebook."""
