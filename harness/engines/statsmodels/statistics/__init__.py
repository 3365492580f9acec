"""The calculators by topic. Each computes one group of statistics from a fit."""
