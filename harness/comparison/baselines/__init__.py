"""A file of the accepted differences, crashes and coverage of external engines."""
