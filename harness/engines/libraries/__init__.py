"""Adapters that call Python libraries as users typically do, without R's conventions."""
