"""Takes cases through the engines, the comparison and the diagnosis."""
