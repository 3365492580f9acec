"""A module for each kind of model. Every module here is imported, and registers its spec."""
