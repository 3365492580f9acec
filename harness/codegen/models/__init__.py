"""A module for each kind of model that can be exported. Each registers its code generator."""
