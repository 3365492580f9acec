"""statsmodels, with R's conventions applied."""
