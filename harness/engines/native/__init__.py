"""The exact engine, whose results are the reference for all others."""
