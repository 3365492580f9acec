"""Reads case files into `Case` objects, and writes them."""
