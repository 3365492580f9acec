"""Lessons, the marking of answers, and generated exercises."""
