"""Worker processes, for R and for external engines."""
