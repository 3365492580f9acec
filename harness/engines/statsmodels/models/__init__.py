"""A module for each kind of model, which registers its handler in `STATSMODELS_HANDLERS`."""
