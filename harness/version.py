"""The version of r-parity."""

__version__ = "0.3.0"
