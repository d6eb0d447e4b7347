"""A file per recipe, named in `resolve.ENSEMBLE_RECIPES`."""
