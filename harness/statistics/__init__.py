"""The catalogue of statistics, their values, and the rule by which two values agree."""
