"""The base classes of exact fits, and a module that registers each kind of model."""
