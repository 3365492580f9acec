"""Searches for an example on which engines disagree, and shrinks it."""
