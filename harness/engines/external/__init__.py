"""Loads, runs and validates the engines that users supply."""
