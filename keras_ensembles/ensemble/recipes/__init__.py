"""A file per recipe, named in `resolve.BLUEPRINTS`."""
