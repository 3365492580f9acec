"""Generates the standalone scripts and notebooks that reproduce a case or a tutorial."""
