"""A module for each kind of model that can be imported. Each registers its importer."""
