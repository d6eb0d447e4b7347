"""The named recipes: a file for each, and a line in `resolve.ENSEMBLE_RECIPES`."""
